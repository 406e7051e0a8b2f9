"""The studies of `docs/results.md`. Each is a sweep's config, and a script that runs and reports it."""
