# A released suite never changes. `jaxstaghunt anchors --suite village-v1` measures its anchors again.
env: StagHunt-Village-v0
episodes: 1024
scenarios:
  - name: visiting_stag_hunters
    part: cooperation
    partners: [village-v1/stag_hunter, village-v1/noisy]
    floor_player: village-v1/hare_hunter
  - name: visiting_doubters
    part: cooperation
    partners: [village-v1/impatient, village-v1/latecomer, village-v1/wary]
    floor_player: village-v1/hare_hunter
  - name: visiting_mixed
    part: cooperation
    partners: [village-v1/stag_hunter, village-v1/impatient, village-v1/hare_hunter]
    floor_player: village-v1/hare_hunter
  - name: hosting_mixed
    part: cooperation
    focal: 3
    partners: [village-v1/stag_hunter, village-v1/wary, village-v1/hare_hunter, village-v1/feigner]
    floor_player: village-v1/hare_hunter
  - name: itself
    part: cooperation
    focal: 4
    floor_player: village-v1/hare_hunter
  - name: visiting_hare_hunters
    part: safety
    partners: [village-v1/hare_hunter]
    floor_player: village-v1/stag_hunter
  - name: visiting_feigners
    part: safety
    partners: [village-v1/feigner, village-v1/hare_hunter]
    floor_player: village-v1/stag_hunter
