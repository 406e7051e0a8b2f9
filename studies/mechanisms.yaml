# Can learners use talk, reputation and the choice of partners? The settings were tuned on seed 100.
seeds: [0, 1, 2]
talk: {preset: quick, total_steps: 1_500_000, reward: all}
# Without the curriculum a learner settles for hares, whoever its partner is.
reputation: {preset: quick, total_steps: 1_000_000, tasks: {stag_reward: {schedule: [100, 25, 25]}}}
choice: {preset: quick, total_steps: 1_000_000, tasks: {stag_reward: {schedule: [100, 25, 25]}}}
