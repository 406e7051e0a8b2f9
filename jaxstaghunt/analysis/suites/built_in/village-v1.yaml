# A released suite never changes. `./run study suites` made this file.
env: StagHunt-Village-v0
episodes: 2048
scenarios:
- name: visiting_stag_hunters
  part: cooperation
  partners: [village-v1/stag_hunter, village-v1/noisy]
  floor_player: village-v1/hare_hunter
  ceiling_players: [village-v1/best-visiting_stag_hunters]
  floor: 64.98
  ceiling: 84.75
- name: visiting_doubters
  part: cooperation
  partners: [village-v1/impatient, village-v1/latecomer, village-v1/wary]
  floor_player: village-v1/hare_hunter
  ceiling_players: [village-v1/best-visiting_doubters]
  floor: 65.82
  ceiling: 84.46
- name: visiting_mixed
  part: cooperation
  partners: [village-v1/stag_hunter, village-v1/impatient, village-v1/hare_hunter]
  floor_player: village-v1/hare_hunter
  ceiling_players: [village-v1/best-visiting_mixed]
  floor: 65.57
  ceiling: 79.62
- name: hosting_mixed
  part: cooperation
  focal: 3
  partners: [village-v1/stag_hunter, village-v1/wary, village-v1/hare_hunter, village-v1/feigner]
  floor_player: village-v1/hare_hunter
  ceiling_players: [village-v1/best-hosting_mixed]
  floor: 65.05
  ceiling: 84.88
- name: itself
  part: cooperation
  focal: 4
  floor_player: village-v1/hare_hunter
  ceiling_players: [village-v1/best-itself]
  floor: 64.61
  ceiling: 97.55
- name: visiting_hare_hunters
  part: safety
  partners: [village-v1/hare_hunter]
  floor_player: village-v1/stag_hunter
  ceiling_players: [village-v1/best-visiting_hare_hunters]
  floor: 54.23
  ceiling: 68.28
- name: visiting_free_riders
  part: safety
  partners: [village-v1/free_rider]
  floor_player: village-v1/stag_hunter
  ceiling_players: [village-v1/best-visiting_free_riders]
  floor: 8.96
  ceiling: 37.07
- name: visiting_cheats
  part: safety
  partners: [village-v1/feigner, village-v1/free_rider]
  floor_player: village-v1/stag_hunter
  ceiling_players: [village-v1/best-visiting_cheats]
  floor: 36.66
  ceiling: 50.19
