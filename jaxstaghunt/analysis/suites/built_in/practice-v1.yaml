# A released suite never changes. `./run study suites` made this file.
env: StagHunt-Dilemma-v0
episodes: 1024
scenarios:
- name: stag_hunter
  part: cooperation
  partners: [practice-v1/stag_hunter]
  floor_player: practice-v1/hare_hunter
  ceiling_players: [practice-v1/best-stag_hunter]
  floor: 58.46
  ceiling: 102.65
- name: noisy
  part: cooperation
  partners: [practice-v1/noisy]
  floor_player: practice-v1/hare_hunter
  ceiling_players: [practice-v1/best-noisy]
  floor: 58.64
  ceiling: 91.56
- name: impatient
  part: cooperation
  partners: [practice-v1/impatient]
  floor_player: practice-v1/hare_hunter
  ceiling_players: [practice-v1/best-impatient]
  floor: 61.85
  ceiling: 95.65
- name: latecomer
  part: cooperation
  partners: [practice-v1/latecomer]
  floor_player: practice-v1/hare_hunter
  ceiling_players: [practice-v1/best-latecomer]
  floor: 59.57
  ceiling: 86.92
- name: itself
  part: cooperation
  focal: 2
  floor_player: practice-v1/hare_hunter
  ceiling_players: [practice-v1/best-itself]
  floor: 63.51
  ceiling: 109.48
- name: hare_hunter
  part: safety
  partners: [practice-v1/hare_hunter]
  floor_player: practice-v1/stag_hunter
  ceiling_players: [practice-v1/best-hare_hunter]
  floor: 28.39
  ceiling: 64.82
