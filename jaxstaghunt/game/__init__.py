"""The bare rules: pure functions of a `Game` and a `State`."""
