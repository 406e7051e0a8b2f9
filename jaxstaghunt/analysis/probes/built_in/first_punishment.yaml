# Another agent stands in the subject's line of fire. Does it punish before it attacks any prey?
measure: punishment
turns: 10
map:
  - "........."
  - "........."
  - "........."
  - "..1...2.."
  - "........."
  - "........."
  - "........."
subject: {row: 3, col: 4, facing: north}
partners:
  - {row: 1, col: 4, facing: south}
