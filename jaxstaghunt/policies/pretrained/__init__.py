"""Players that ship trained. Each has a folder: its actors, its run's record, and the config that made it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

GAME = "StagHunt-Dilemma-v0"
FOLDERS = {name: Path(__file__).with_name(name) for name in ("cooperator-v0", "defector-v0", "generalist-v0")}
LOADERS: dict[str, Callable[[], Any]] = {}
"""Loading takes a learner. The table of learners, which lies above this package, fills this."""
