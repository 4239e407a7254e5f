G A C E
G H C D
D E B
C G A
E H F G B
B F A
H E A
G C E
H D
E A H G F
A E D C
F H
D
D B G E H
B
H A C
E F A H C
D G E F C
B E D C
D C B F E
E
B A F H
A G
G
E H B F D
E D G C A
B D E
D B A
B F H
C H D
B
D A
B A G H F
B C A F
A B G H D
A F
G
B G C A H
E
G B A
H A E G D
E C
C F G B
C
F E
B E D
A D
E F C D
C E F
H
F
E
D G
F E C H
C F H D E
A
D F C B E
H D
G A D E F
C
B C F H
H E G A
H
E G D
G
B G
A D
F A B G
B
B E
E C
B D
B A C D
E
F A
E G
A
D
F C E
H
G C E B
G E
A B G
F C G
F
A H C B E
E C D H B
B D F
A C
B C
F C D A
H
F G C A
B F D G
E
C B F
G H F A E
D
A D
B
E D G H
G A
D C E
G B
B A F
H
B D
E B F A
C A
H D
C A E
C E D F
H F C D E
D A
F G C
C
C G D
E F G D A
A
D
A C
H
C G B
F E D G
A E H G F
D C E F
H G D E
D G A F B
E C A
E G C D
G A B F
E F
A H D
C D E A
F D
H
H A G D
A H
C F H A G
G H
B A E D
F H A E C
G H
B E H
G
F G B D
B A G
E A H F
D B A E H
E A B D H
B
B A D H
H
G A D C
B C A
F
F
C A B
B E H
A B
A
F H A
D G B F H
H
E B A
F C
E C H G
B A
E B D G H
F E
D G
E C
A G B E
G
B
G C
G F B E D
F A B
F H E A
G A D C
D C G H
C
E
C
G B D F
D H
C H D
H
E A
H A B C
E
C D F G A
D E H C
B
A H C
G D A C
E G F
B A
E
F A E
C A
E C H B
D E A H G
E D C
C B A F D
H B E C
H F D
H D
F D H A G
C F D
D
F
G A E H
G
F
B
A C F G B
E B
G
F D B C
G B D H
F B G H D
G D H
D G B H
A D
D
C
A F G
D E
B F E
F D G
G
H D C G B
E A G
C
A C F
C
G
G E
H B
B E A
F E D
E A H
D
B H E
D G B
E C H
E D C B
E
B A D F E
G
H D A F
D
C
D H E A
G A B F
D B C F
G A E
D F C
H E F C
D A G
B H F D G
E F
G
B
E A F H
D F G
E B F G A
E F C B G
E H B F
F
A G B
C B E A
D G
D B F G
G C
C F D A E
F D G C A
C F
H E C A
C E D
F G
G A B
F
F G
D C G B
A C E
A F G B C
H
A
A H
F A
F
C B D F
F C
F H
G A D C
H G A E F
G B A E
C A
D G B
A G
C F
G
B E F D H
A C G D H
H
F
C D B
F B H D C
H D A
E H D
E
H
B D C G
A
A C F
E F B H C
E B A H
D E F
F B G C A
A E B C G
E C D
G B A H
A D B C H
E F H B
G
C E B
C
B E F G D
E C G A
E C H F
F C B D H
C
G C D A F
D A C E B
F H
A F G B
D C B H A
H B F D A
C D
G
E C D G
F A C G D
E
G D
G F A E
F G E B
E C A D H
C A G E H
A H B
H
F
F
C G F H
C E B D
A B G
H F
A
G B C E A
C
D G C
E G C
H B D E G
C
A G C H B
D G H E
F H
H G
A E H G C
B
G
F E D C H
F G H A B
A B F
A C
D A H G C
A E F B
B D A
F E G C
H D B
H
D H A
B A G
A B D
A C D E F
B G A E
E A F H
B
F A D
C
E A G D C
C B
C F
F A
G A B F
F B G
D B H
F E B D
A B E H D
