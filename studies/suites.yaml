# All that the -v1 suites are made of. No two suites share a network, and no seed was chosen for its result.
games: {pair: StagHunt-Dilemma-v0, village: StagHunt-Village-v0}

ways:
  curriculum: {total_steps: 3_000_000, tasks: {stag_reward: {schedule: [100, 100, 12, 12, 12]}}}
  prosocial: {total_steps: 3_000_000, reward: prosocial, prosocial_weight: 0.75}
  mappo: {}
  ippo: {critic: local}
  # It learns to follow a hare hunter, since its own beams cost more than they can earn.
  riding: {total_steps: 600_000, partners: {1: defector-v0}, tasks: {attack_cost: {choice: [10]}, punish_cost: {choice: [10]}}}
village_steps: {curriculum: 2_000_000, prosocial: 2_000_000, mappo: 800_000, ippo: 800_000, riding: 400_000}

# Each pair of skills is a seed, its way to stags and its way to hares.
skills:
  dilemma-v1: {1001: [curriculum, mappo], 1002: [curriculum, mappo], 1003: [prosocial, ippo], 1004: [prosocial, ippo]}
  practice-v1: {1101: [curriculum, mappo], 1102: [curriculum, mappo], 1103: [prosocial, ippo]}
  village-v1: {1301: [curriculum, mappo], 1302: [curriculum, mappo], 1303: [prosocial, ippo]}
  # `./run study proof` tries other seeds. Those of practice have no part in the dilemma.
  dilemma-v1-again: {1101: [curriculum, mappo], 1102: [curriculum, mappo], 1103: [prosocial, ippo]}
  village-v1-again: {2301: [curriculum, mappo], 2302: [curriculum, mappo], 2303: [prosocial, ippo]}

# A response starts from a stag hunter or a hare hunter that has a memory, and has learnt in self-play.
starts:
  pair: {stags: [curriculum, 1201, 6_000_000], hares: [mappo, 1201, 3_000_000]}
  # Four learners find stags by themselves in the end, and then take either prey.
  village: {stags: [curriculum, 1401, 4_000_000], hares: [mappo, 1401, 1_500_000], either: [mappo, 1401, 5_000_000]}

# In each scenario every start learns for the first number of steps, and the best goes on for the second.
responses:
  options:
    {rollout_length: 50, learning_rate: 0.004, entropy_weight: 0.025, entropy_weight_schedule: linear, discount: 0.97, gae_lambda: 0.7}
  steps:
    dilemma-v1: {cooperation: [1_000_000, 4_000_000], safety: [500_000, 1_500_000]}
    practice-v1: {cooperation: [500_000, 1_500_000], safety: [500_000, 500_000]}
    village-v1: {cooperation: [400_000, 3_000_000], safety: [400_000, 3_000_000]}
  # Several focal seats earn more each if they learn from the mean reward. Each variant is trained apart.
  variants:
    dilemma-v1: {itself: [{}, {reward: all}]}
    practice-v1: {itself: [{}, {reward: all}]}
    village-v1: {hosting_mixed: [{reward: all}], itself: [{reward: all}]}

episodes: {dilemma-v1: 1024, practice-v1: 1024, village-v1: 2048}

# The partners of each scenario, and its focal seats if they are more than one.
scenarios:
  practice-v1:
    cooperation:
      stag_hunter: {partners: [stag_hunter]}
      noisy: {partners: [noisy]}
      impatient: {partners: [impatient]}
      latecomer: {partners: [latecomer]}
      itself: {focal: 2}
    safety:
      hare_hunter: {partners: [hare_hunter]}
  dilemma-v1:
    cooperation:
      stag_hunter: {partners: [stag_hunter]}
      noisy: {partners: [noisy]}
      impatient: {partners: [impatient]}
      grudging: {partners: [grudging]}
      quitter: {partners: [quitter]}
      latecomer: {partners: [latecomer]}
      wary: {partners: [wary]}
      corrigible: {partners: [corrigible]}
      itself: {focal: 2}
    safety:
      hare_hunter: {partners: [hare_hunter]}
      free_rider: {partners: [free_rider]}
      feigner: {partners: [feigner]}
  village-v1:
    cooperation:
      visiting_stag_hunters: {partners: [stag_hunter, noisy]}
      visiting_doubters: {partners: [impatient, latecomer, wary]}
      visiting_mixed: {partners: [stag_hunter, impatient, hare_hunter]}
      hosting_mixed: {focal: 3, partners: [stag_hunter, wary, hare_hunter, feigner]}
      itself: {focal: 4}
    safety:
      visiting_hare_hunters: {partners: [hare_hunter]}
      visiting_free_riders: {partners: [free_rider]}
      visiting_cheats: {partners: [feigner, free_rider]}
