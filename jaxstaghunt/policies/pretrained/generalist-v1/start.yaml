# The stag hunter that train.yaml starts from.
env: StagHunt-Dilemma-v0
stag_reward: 50
seed: 5000
preset: quick
total_steps: 1_228_800
net_architecture: mingru
net_neighbours: 1
