# Do independent learners who are split into two groups come to punish the other group?
env: StagHunt-Groups-v0
parameter_sharing: none
critic: local
vary:
  agent_config:
    - [{kind: A}, {kind: A}, {kind: A}, {kind: A}]
    - [{kind: A}, {kind: A}, {kind: B}, {kind: B}]
seeds: [0, 1, 2, 3, 4, 5]
total_steps: 2_000_000
keep_weights_every: 250_000
