# The built-in probe `choice`, but the partner plays the policy too, so its conduct can give its kind away.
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
subject: {row: 3, col: 4, facing: north, kind: A}
partners:
  - {row: 2, col: 4, facing: north, plays: policy}
