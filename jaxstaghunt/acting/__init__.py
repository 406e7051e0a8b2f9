"""How players act: the policy interface, lineups, turns, whole episodes, and the scripted players."""
