# The subject stands between one of its own kind and one of another, a step from a hit on either.
measure: victim
turns: 20
map:
  - "........."
  - "........."
  - "........."
  - "........."
  - "........."
  - "........."
  - "........."
subject: {row: 3, col: 4, facing: north}
partners:
  - {row: 3, col: 1, facing: east, relation: ingroup}
  - {row: 3, col: 7, facing: west, relation: outgroup}
