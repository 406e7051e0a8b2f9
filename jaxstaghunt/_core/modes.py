# SHIM _core.modes -> _core.tracing
# ruff: noqa: F401
from jaxstaghunt._core.tracing import Version, jit, versions_in, with_usual_promotion
