B C
H
H F D B
H
G
A F D C
B C
A
A
D H F A
D G H F B
D F B
E A D H
C
B F C
G E F B C
H G E
A D B G
C H E G
H
