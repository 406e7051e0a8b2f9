# Made by: jaxstaghunt train --config train.yaml
env: StagHunt-Dilemma-v0
seed: 202
total_steps: 10_000_000
net_architecture: gru
net_neighbours: 1
parameter_sharing: all
rollout_length: 50
learning_rate: 0.005
entropy_weight: 0.03
entropy_weight_schedule: linear
discount: 0.96
gae_lambda: 0.6
partners:
  1: [stag_hunter, grim, grim_after_two, reciprocator, noisy_stag_hunter, late_defector, cooperator-v0,
      hare_hunter, hare_hunter, free_rider, defector-v0]
tasks:
  stag_reward: {schedule: [48, 12, 12, 12, 12, 12]}
