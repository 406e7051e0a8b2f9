# Learners whose seeds and methods had no part in making the suites.
seed: 3000
methods:
  # Hares are worth nothing for the first quarter, and each agent has networks of its own.
  worthless_hares:
    {preset: quick, critic: local, parameter_sharing: none, total_steps: 3_000_000, tasks: {hare_reward: {schedule: [0, 0, 3, 3, 3]}}}
  # Agents learn from the mean reward, in a world of few hares at first.
  team_reward:
    {preset: quick, reward: all, total_steps: 3_000_000, tasks: {stag_probability: {schedule: [0.9, 0.9, 0.5, 0.5, 0.5]}}}
  iqn_rich_stags: {learner: iqn, total_steps: 3_000_000, tasks: {stag_reward: {schedule: [50, 50, 12, 12, 12]}}}
  inequity: {preset: quick, reward: inequity, guilt: 0.1, total_steps: 2_000_000}
  # In a village, it stops before it has found the stags.
  brief_inequity: {preset: quick, reward: inequity, guilt: 0.1, total_steps: 1_000_000}
  gru: {preset: quick, net_architecture: gru, total_steps: 2_000_000}
suites:
  dilemma-v1: [worthless_hares, team_reward, iqn_rich_stags, inequity, gru]
  village-v1: [worthless_hares, team_reward, inequity, brief_inequity]
