# SHIM game.terrain.Terrain -> game.state.Terrain
# SHIM game.terrain.after_healing -> game.world.after_healing
# SHIM game.terrain.attacked_cells -> game.beams.attacked_cells
# ruff: noqa: F401
from jaxstaghunt.game.beams import attacked_cells
from jaxstaghunt.game.state import Terrain
from jaxstaghunt.game.world import after_healing
