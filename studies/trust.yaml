# Which mechanism lets selfish learners find the stag? The game and the learners are those of stakes.yaml.
env: StagHunt-Pair-v0
parameter_sharing: none
vary:
  rules: [[], [Talk], [Gifts]]
  stag_reward: [12, 14, 16, 18, 20, 22, 25]
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
total_steps: 1_000_000
memory_budget: 0.5
