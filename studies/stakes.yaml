# How cheap can a stag be before separate learners give up on it?
env: StagHunt-Pair-v0
parameter_sharing: none
vary:
  stag_reward: [100, 50, 25, 12, 6]
seeds: [0, 1, 2, 3, 4, 5]
total_steps: 1_000_000
