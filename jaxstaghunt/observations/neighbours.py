# SHIM observations.neighbours.features -> observations.shortcuts.features
# ruff: noqa: F401
from jaxstaghunt.observations.shortcuts import features
