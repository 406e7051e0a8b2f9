"""Folders, checkpoints, sweeps and hosts, for any `Learner`. `docs/runs.md` gives the formats."""
