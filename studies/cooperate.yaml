# Selfish learners that reach the stag: jaxstaghunt train --config studies/cooperate.yaml --seed 0
# A stag is worth 100 for the first quarter of training, and falls to the game's own 12 in the second.
env: StagHunt-Dilemma-v0
name: curriculum
preset: quick
total_steps: 3_000_000
tasks:
  stag_reward: {schedule: [100, 100, 12, 12, 12]}
