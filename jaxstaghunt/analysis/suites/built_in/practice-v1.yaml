# A released suite never changes. `jaxstaghunt anchors --suite practice-v1` measures its anchors again.
env: StagHunt-Dilemma-v0
episodes: 1024
scenarios:
  - name: stag_hunter
    part: cooperation
    partners: [practice-v1/stag_hunter]
    floor_player: practice-v1/hare_hunter
  - name: noisy
    part: cooperation
    partners: [practice-v1/noisy]
    floor_player: practice-v1/hare_hunter
  - name: impatient
    part: cooperation
    partners: [practice-v1/impatient]
    floor_player: practice-v1/hare_hunter
  - name: latecomer
    part: cooperation
    partners: [practice-v1/latecomer]
    floor_player: practice-v1/hare_hunter
  - name: itself
    part: cooperation
    focal: 2
    floor_player: practice-v1/hare_hunter
  - name: hare_hunter
    part: safety
    partners: [practice-v1/hare_hunter]
    floor_player: practice-v1/stag_hunter
