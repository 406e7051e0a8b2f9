# Can learners use talk, reputation and the choice of partners? The settings were tuned on seed 100.
seeds: [0, 1, 2]
talk: {preset: quick, total_steps: 1_500_000, reward: all}
reputation: {preset: quick, total_steps: 1_000_000}
choice: {preset: quick, total_steps: 1_500_000}
