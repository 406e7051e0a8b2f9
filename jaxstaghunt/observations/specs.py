# SHIM observations.specs -> observations.encoder
# ruff: noqa: F401
from jaxstaghunt.observations.encoder import Spec
