# Do hunters choose their prey by who is beside them?
env: StagHunt-v0
vary:
  hidden_identity: [[], [id, kind]]
seeds: [0, 1, 2, 3, 4]
total_steps: 3_000_000
keep_weights_every: 300_000
