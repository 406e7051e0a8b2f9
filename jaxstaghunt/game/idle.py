# SHIM game.idle.refuse_idle -> game.build.refuse_unused
# SHIM game.idle -> game.build
# ruff: noqa: F401
from jaxstaghunt.game.build import refuse_unused as refuse_idle
