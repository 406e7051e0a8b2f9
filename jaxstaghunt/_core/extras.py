# SHIM _core.extras -> _core.requirements
# ruff: noqa: F401
from jaxstaghunt._core.requirements import require
