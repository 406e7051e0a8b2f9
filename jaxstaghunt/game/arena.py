"""The map of `StagHunt-Arena-v0`: stags in the central court, hares in the corner pens, either between."""

ARENA = """
WWWWWWWWWWWWWWWWWWWWWWWWW
W.......W.......W.......W
W.2...2.W.P...P.W.2...2.W
W...2...............2...W
W.2...2.....a.....2...2.W
W.......W.......W.......W
W.......W..a.a..W.......W
WWW..WWWW.......WWWW..WWW
W.......WWW...WWW.......W
W.......W.......W.......W
W.P...a.W.1...1.W.a...P.W
W...........1...........W
W...a.....1.W.1.....a...W
W...........1...........W
W.P...a.W.1...1.W.a...P.W
W.......W.......W.......W
W.......WWW...WWW.......W
WWW..WWWW.......WWWW..WWW
W.......W..a.a..W.......W
W.......W.......W.......W
W.2...2.....a.....2...2.W
W...2...............2...W
W.2...2.W.P...P.W.2...2.W
W.......W.......W.......W
WWWWWWWWWWWWWWWWWWWWWWWWW
"""
