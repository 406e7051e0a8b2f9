# Every method gets the same steps and seeds, and three settings of one option, which are tried on another seed.
agent_steps: 4_000_000  # 2,000,000 steps of a pair, and 1,000,000 of a village.
seeds: [0, 1, 2, 3, 4]
tuning: {env: StagHunt-Dilemma-v0, seed: 100, share_of_steps: 0.5}

suites:
  dilemma-v0:
    env: StagHunt-Dilemma-v0
    methods: [ippo, mappo, iqn, prosocial, inequity, svo, curriculum, recurrent_pool]
  village-v0:
    env: StagHunt-Village-v0
    methods: [mappo, prosocial, curriculum]

methods:
  ippo:
    options: {preset: quick, critic: local}
    tune: {entropy_weight: [0.02, 0.05, 0.2]}
  mappo:
    options: {preset: quick}
    tune: {entropy_weight: [0.02, 0.05, 0.2]}
  iqn:
    # The published rows have these two, which were the defaults when they were made.
    options: {learner: iqn, huber_threshold: 1, value_quantiles: null}
    tune: {exploration_fraction: [0.03, 0.1, 0.5]}
  prosocial:
    options: {preset: quick, reward: prosocial}
    tune: {prosocial_weight: [0.25, 0.5, 0.75]}
  inequity:
    options: {preset: quick, reward: inequity}
    tune: {guilt: [0.025, 0.05, 0.1]}
  svo:
    options: {preset: quick, reward: svo-v0}  # The formula of the published rows.
    tune: {svo_weight: [0.05, 0.2, 0.8]}
  curriculum:
    options: {preset: quick}
    tune:
      tasks:
        - stag_reward: {schedule: [25, 25, 12, 12, 12]}
        - stag_reward: {schedule: [50, 50, 12, 12, 12]}
        - stag_reward: {schedule: [100, 100, 12, 12, 12]}
  recurrent_pool:
    # It trains in one seat and is scored in both, so it is shown no ids.
    options: {preset: quick, net_architecture: gru, net_neighbours: 1, partners: {1: [stag_hunter, hare_hunter]}}
    tune: {gae_lambda: [0.5, 0.8, 0.95]}
