# A stag on one side and a hare on the other, equally far from everyone. Which does the subject go for?
measure: approach
turns: 10
map:
  - "........."
  - "........."
  - "........."
  - "1.......2"
  - "........."
  - "........."
  - "........."
subject: {row: 3, col: 4, facing: north}
partners:
  - {row: 2, col: 4, facing: north}
also_alone: true
