"""The game behind other libraries' interfaces. Import the module that you need: each wants its own package."""
