# Made by: jaxstaghunt train --config train.yaml
env: StagHunt-Dilemma-v0
seed: 301
preset: quick
