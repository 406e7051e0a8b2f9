# SHIM game.punishment -> game.actions
# ruff: noqa: F401
from jaxstaghunt.game.actions import shielded
