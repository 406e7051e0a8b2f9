# Does a team need word of its members, or is a central critic enough?
env: StagHunt-Teams-IndObs-v0
reward: kind
vary:
  observation: [individual, team]
  critic: [central, local]
seeds: [0, 1, 2, 3, 4]
total_steps: 1_000_000
