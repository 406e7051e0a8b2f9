# Every method gets the same steps and seeds, and three settings, which are tried on another seed.
agent_steps: 4_096_000  # 2,048,000 steps of a pair and 1,024,000 of a village, with any population or start.
seeds: [0, 1, 2, 3, 4]
tuning: {seed: 100, share: 0.5}  # A trial gets this share of the steps.
episodes: 512  # For each scenario, and for each seed's cross-play.

suites:
  dilemma-v1:
    env: StagHunt-Dilemma-v0
    methods: [ippo, mappo, iqn, prosocial, inequity, svo, curriculum, recurrent_pool, alignment, fcp, fcp_self,
              half_self, half_self_start, half_self_prediction, practice_long, combined_long]
  village-v1:
    env: StagHunt-Village-v0
    methods: [mappo, prosocial, curriculum, fcp_self]
  practice-v1:  # Only the shipped players have rows here.
    env: StagHunt-Dilemma-v0
    methods: []

# The parts that methods share.
parts:
  - &recurrent {preset: quick, net_architecture: mingru}
  - &brief_curriculum {stag_reward: {schedule: [100, 12, 12, 12, 12]}}
  # Selfish seeds all hunt hares, so the members differ in what a stag is worth. Each gives `kept` partners.
  - &population
    share: 0.5
    kept: 3
    options: {preset: quick}
    members: [{stag_reward: 12}, {stag_reward: 50}, {stag_reward: 200}]
  - &half_self {self: 3, cooperator-v0: 1, defector-v0: 2}
  - &entropies [{entropy_weight: 0.02}, {entropy_weight: 0.05}, {entropy_weight: 0.2}]

# `options` are those of `train`. A `pool` fills the other seats, and gives the times that each player is listed.
# A `population` and a `start` are trained first, for each seed, on their `share` of its steps.
methods:
  ippo:
    options: {preset: quick, critic: local}
    tune: *entropies
  mappo:
    options: {preset: quick}
    tune: *entropies
  iqn:
    options: {learner: iqn}
    tune: [{exploration_fraction: 0.03}, {exploration_fraction: 0.1}, {exploration_fraction: 0.5}]
  prosocial:
    options: {preset: quick, reward: prosocial}
    tune: [{prosocial_weight: 0.5}, {prosocial_weight: 0.75}, {prosocial_weight: 0.9}]
  inequity:
    options: {preset: quick, reward: inequity}
    tune: [{envy: 0.05, guilt: 0.05}, {envy: 0, guilt: 0.5}, {envy: 0.5, guilt: 0.05}]
  svo:
    options: {preset: quick, reward: svo}
    tune: [{svo_angle: 0.785, svo_weight: 0.2}, {svo_angle: 0.785, svo_weight: 1}, {svo_angle: 1.571, svo_weight: 1}]
  curriculum:
    options: {preset: quick}
    tune:
      - tasks: {stag_reward: {schedule: [50, 50, 12, 12, 12]}}
      - tasks: {stag_reward: {schedule: [100, 100, 12, 12, 12]}}
      - tasks: {stag_reward: {schedule: [100, 12, 12, 12, 12]}}
  recurrent_pool:
    options: {preset: quick, net_architecture: gru}
    pool: {stag_hunter: 1, hare_hunter: 1}
    tune: [{gae_lambda: 0.5}, {gae_lambda: 0.8}, {gae_lambda: 0.95}]
  alignment:
    options: {<<: *recurrent, advantage: alignment}
    tune: [{alignment_weight: 0.3}, {alignment_weight: 1}, {alignment_weight: 3}]
  fcp:
    population: *population
    options: *recurrent
    pool: {population: 1}
    tune: *entropies
  fcp_self:
    population: *population
    options: {<<: *recurrent, tasks: *brief_curriculum}
    pool: {population: 1, self: 9}
    tune: *entropies
  half_self:
    options: {<<: *recurrent, tasks: *brief_curriculum}
    pool: *half_self
    tune: *entropies
  half_self_start:
    start: {share: 0.25, options: {<<: *recurrent, stag_reward: 50}}
    options: *recurrent
    pool: *half_self
    tune: *entropies
  half_self_prediction:
    options: {<<: *recurrent, tasks: *brief_curriculum, auxiliary: partner_action}
    pool: *half_self
    tune: [{auxiliary_weight: 0.03}, {auxiliary_weight: 0.1}, {auxiliary_weight: 0.5}]
  # These two get `budgets` times the steps, and have one setting each.
  practice_long:
    budgets: 4
    start: &long_start {share: 0.15, options: {<<: *recurrent, stag_reward: 50}}
    options: &long {<<: *recurrent, num_envs: 256, rollout_length: 50, entropy_weight: 0.2, discount: 0.96, gae_lambda: 0.6}
    pool: {practice-v1: 1, defector-v0: 1, self: 1}
  combined_long:
    budgets: 4
    population: {<<: *population, share: 0.2, members: [{stag_reward: 4}, {stag_reward: 12}, {stag_reward: 12}, {stag_reward: 50}]}
    start: *long_start
    options: {<<: *long, entropy_weight: 0.1, auxiliary: partner_action}
    pool: {population: 1, practice-v1: 8, self: 6}

# Do inequity aversion and SVO ever reach the stag? Each combination of weights is trained once.
search:
  steps: 2_048_000
  options: {preset: quick}
  rewards:
    inequity: {envy: [0, 0.5], guilt: [0.5, 5], reward_smoothing: [0.5, 0.975]}
    svo: {svo_angle: [0.785, 1.571], svo_weight: [1, 5], reward_smoothing: [0.5, 0.975]}
