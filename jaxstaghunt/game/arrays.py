# SHIM game.arrays -> game.snapshots
# ruff: noqa: F401
from jaxstaghunt.game.snapshots import from_arrays, to_arrays
