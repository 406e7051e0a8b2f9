# Made by: jaxstaghunt train --config train.yaml
env: StagHunt-Dilemma-v0
seed: 201
preset: quick
net_neighbours: 1
parameter_sharing: all
