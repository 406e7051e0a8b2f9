"""General tools that know nothing of the game: options, files, random bits, tracing and compiler tricks."""
