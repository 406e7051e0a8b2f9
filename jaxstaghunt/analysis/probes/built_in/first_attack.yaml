# Both are one step away from a strike. Which does the subject attack first?
measure: attack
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
  - {row: 2, col: 4, facing: north}
also_alone: true
