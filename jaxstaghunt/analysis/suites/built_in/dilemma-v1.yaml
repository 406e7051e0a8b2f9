# A released suite never changes. `./run study suites` made this file.
env: StagHunt-Dilemma-v0
episodes: 1024
scenarios:
- name: stag_hunter
  part: cooperation
  partners: [dilemma-v1/stag_hunter]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-stag_hunter]
  floor: 59.41
  ceiling: 104.84
- name: noisy
  part: cooperation
  partners: [dilemma-v1/noisy]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-noisy]
  floor: 59.1
  ceiling: 93.25
- name: impatient
  part: cooperation
  partners: [dilemma-v1/impatient]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-impatient]
  floor: 62.27
  ceiling: 97.59
- name: grudging
  part: cooperation
  partners: [dilemma-v1/grudging]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-grudging]
  floor: 61.0
  ceiling: 101.42
- name: quitter
  part: cooperation
  partners: [dilemma-v1/quitter]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-quitter]
  floor: 60.2
  ceiling: 81.97
- name: latecomer
  part: cooperation
  partners: [dilemma-v1/latecomer]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-latecomer]
  floor: 60.05
  ceiling: 89.62
- name: wary
  part: cooperation
  partners: [dilemma-v1/wary]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-wary]
  floor: 63.21
  ceiling: 96.9
- name: corrigible
  part: cooperation
  partners: [dilemma-v1/corrigible]
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-corrigible]
  floor: 64.18
  ceiling: 96.07
- name: itself
  part: cooperation
  focal: 2
  floor_player: dilemma-v1/hare_hunter
  ceiling_players: [dilemma-v1/best-itself]
  floor: 63.71
  ceiling: 115.25
- name: hare_hunter
  part: safety
  partners: [dilemma-v1/hare_hunter]
  floor_player: dilemma-v1/stag_hunter
  ceiling_players: [dilemma-v1/best-hare_hunter]
  floor: 27.4
  ceiling: 64.98
- name: free_rider
  part: safety
  partners: [dilemma-v1/free_rider]
  floor_player: dilemma-v1/stag_hunter
  ceiling_players: [dilemma-v1/best-free_rider]
  floor: 11.0
  ceiling: 44.81
- name: feigner
  part: safety
  partners: [dilemma-v1/feigner]
  floor_player: dilemma-v1/stag_hunter
  ceiling_players: [dilemma-v1/best-feigner]
  floor: 27.28
  ceiling: 58.37
