# Made by: jaxstaghunt train --config train.yaml
env: StagHunt-Dilemma-v0
name: curriculum
seed: 300
preset: quick
total_steps: 3_000_000
tasks:
  stag_reward: {schedule: [100, 100, 12, 12, 12]}
