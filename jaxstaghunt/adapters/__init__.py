"""The game behind other libraries' interfaces. Each module needs that library, and is imported alone."""
