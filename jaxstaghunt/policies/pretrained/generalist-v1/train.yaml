# Made by: ./run study baselines --suites dilemma-v1 --methods practice_long --search
# This seed alone: jaxstaghunt train --config start.yaml --out start
#                  jaxstaghunt train --config train.yaml --init-from start
env: StagHunt-Dilemma-v0
seed: 4
preset: quick
total_steps: 6_963_200
net_architecture: mingru
net_neighbours: 1
num_envs: 256
rollout_length: 50
entropy_weight: 0.2
discount: 0.96
gae_lambda: 0.6
partners:
  1: [practice-v1, defector-v0, self]
