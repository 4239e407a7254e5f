C H
H F E A G
E H B F
H D F B
C G
G F A H B
A C H G D
G F D H E
F A
C
D C F H
G E D
F E G D B
A G C
C F H E A
E C
B
H A C G
C A H D
B A E F
G
F E C G B
E
B
A
G C
E B F A C
F B D
H G E D
B E G C D
E D
E H C
G
F A D E B
F
F H C E
H A E
A
E F D
F B C
F G
E C D
A
C H E B G
F B
B A E C
D H B
F
H C
B A
D C E B G
B G E
C D H
E D C G F
G A D B
A D
G E F B A
E H C B
E
D
A
D H E A F
B H E C
A E
G A E H C
E G
H G A C B
B E
C
E G
A D
G A C B F
G A D C H
C
B
B
A G F H
H C B G A
G F D
E C G B F
B H E A
B E H A
H E F
G F A E D
F
F D H G
A B G E
B G D
G B
F
E A D
G
F
B G E A D
D G
A E H G
G
A C
A
H
E G A
D
B
A E C G B
D
D H
G C H E D
G A D
D H F B G
H B F D G
B D
H E F B
E G
C E
F B H E C
E B C A
H G D
C E
D C H
G F
D H E F
H
G
H
D F
D
D B C
C E
E
A C
G A
B
E
A C D
F A G C E
G D A B
H D B E C
E
G
H
E A H C F
E F G C
F
B F D E C
E
C F G B E
H A G
C H F E D
E F B D H
C F A
C
G C A H E
A G B H
E B F H
F D G
B C D A H
B F A
B H F G D
C E G B
D E G B
C B H F E
H
G C E F
H E F
H A E
A H
H B
H B G E F
H
E
C D
A
F
D E A H F
F C G
B G
A F H C B
D
D H C A
G
D
G D
B E D H
E A D F
H B D A
F G C
F E D B
D
F B D
D B G A F
G E B A F
C
H B A F
H C D A
D
A D G H
D A
H B G C
B C A E F
E G D
