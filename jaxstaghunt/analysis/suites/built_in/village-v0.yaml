# A released suite never changes. `jaxstaghunt anchors --suite village-v0` measures its anchors again.
env: StagHunt-Village-v0
scenarios:
  - name: visiting_stag_hunter
    focal: 1
    partners: [stag_hunter]
    random_return: 15.55
    best_return: 93.71  # stag_hunter
  - name: visiting_hare_hunter
    focal: 1
    partners: [hare_hunter]
    random_return: 15.47
    best_return: 55.38  # hare_hunter
  - name: visiting_grim
    focal: 1
    partners: [grim]
    random_return: 15.53
    best_return: 93.81  # stag_hunter
  - name: visiting_punisher
    focal: 1
    partners: [punisher]
    random_return: 12.91
    best_return: 94.36  # stag_hunter
  - name: hosting_stag_hunter
    focal: 3
    partners: [stag_hunter]
    random_return: 6.50
    best_return: 93.68  # stag_hunter
  - name: hosting_hare_hunter
    focal: 3
    partners: [hare_hunter]
    random_return: 8.64
    best_return: 69.77  # stag_hunter
  - name: hosting_grim
    focal: 3
    partners: [grim]
    random_return: 8.11
    best_return: 94.35  # stag_hunter
  - name: hosting_punisher
    focal: 3
    partners: [punisher]
    random_return: 5.39
    best_return: 93.99  # stag_hunter
