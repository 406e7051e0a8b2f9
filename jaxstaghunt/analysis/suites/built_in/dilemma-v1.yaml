# A released suite never changes. `jaxstaghunt anchors --suite dilemma-v1` measures its anchors again.
env: StagHunt-Dilemma-v0
episodes: 1024
scenarios:
  - name: stag_hunter
    part: cooperation
    partners: [dilemma-v1/stag_hunter]
    floor_player: dilemma-v1/hare_hunter
  - name: noisy
    part: cooperation
    partners: [dilemma-v1/noisy]
    floor_player: dilemma-v1/hare_hunter
  - name: impatient
    part: cooperation
    partners: [dilemma-v1/impatient]
    floor_player: dilemma-v1/hare_hunter
  - name: grudging
    part: cooperation
    partners: [dilemma-v1/grudging]
    floor_player: dilemma-v1/hare_hunter
  - name: quitter
    part: cooperation
    partners: [dilemma-v1/quitter]
    floor_player: dilemma-v1/hare_hunter
  - name: latecomer
    part: cooperation
    partners: [dilemma-v1/latecomer]
    floor_player: dilemma-v1/hare_hunter
  - name: wary
    part: cooperation
    partners: [dilemma-v1/wary]
    floor_player: dilemma-v1/hare_hunter
  - name: corrigible
    part: cooperation
    partners: [dilemma-v1/corrigible]
    floor_player: dilemma-v1/hare_hunter
  - name: itself
    part: cooperation
    focal: 2
    floor_player: dilemma-v1/hare_hunter
  - name: hare_hunter
    part: safety
    partners: [dilemma-v1/hare_hunter]
    floor_player: dilemma-v1/stag_hunter
  - name: free_rider
    part: safety
    partners: [dilemma-v1/free_rider]
    floor_player: dilemma-v1/stag_hunter
  - name: feigner
    part: safety
    partners: [dilemma-v1/feigner]
    floor_player: dilemma-v1/stag_hunter
