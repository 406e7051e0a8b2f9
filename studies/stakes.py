"""The share of seeds that cooperate as stags lose their value, beside the dilemma test's prediction."""

THRESHOLD = 5  # A seed cooperates if it takes this many stags an episode. Fixed before any run was made.
