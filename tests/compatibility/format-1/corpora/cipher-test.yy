B
F
E C
D E A G B
G H F E
H E C
A
H C D
C E B F
A B
C B E
F E H G B
