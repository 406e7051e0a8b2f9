"""The files of a run folder. `docs/runs.md` gives their format."""
