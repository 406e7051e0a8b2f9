# A released suite never changes. `jaxstaghunt anchors --suite dilemma-v0` measures its anchors again.
env: StagHunt-Dilemma-v0
scenarios:
  - name: stag_hunter
    partners: [stag_hunter]
    random_return: 6.65
    best_return: 99.91  # stag_hunter
  - name: hare_hunter
    partners: [hare_hunter]
    random_return: 8.83
    best_return: 59.68  # hare_hunter
  - name: either
    partners: [stag_hunter, hare_hunter]
    random_return: 7.94
    best_return: 78.51  # grim
  - name: grim
    partners: [grim]
    random_return: 7.92
    best_return: 100.01  # stag_hunter
  - name: grim_after_two
    partners: [grim_after_two]
    random_return: 7.37
    best_return: 99.71  # stag_hunter
  - name: reciprocator
    partners: [reciprocator]
    random_return: 8.09
    best_return: 100.07  # stag_hunter
  - name: noisy_stag_hunter
    partners: [noisy_stag_hunter]
    random_return: 6.48
    best_return: 84.97  # stag_hunter
  - name: late_defector
    partners: [late_defector]
    random_return: 7.71
    best_return: 77.47  # late_defector
  - name: free_rider
    partners: [free_rider]
    random_return: 3.38
    best_return: 42.92  # hare_hunter
  - name: learned_cooperator
    partners: [learned_cooperator]
    random_return: 8.67
    best_return: 60.24  # hare_hunter
  - name: learned_defector
    partners: [learned_defector]
    random_return: 9.10
    best_return: 59.62  # hare_hunter
