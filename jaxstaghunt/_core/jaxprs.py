# SHIM _core.jaxprs -> _core.tracing
# ruff: noqa: F401
from jaxstaghunt._core.tracing import NAN_CHOICE, marking_nan, short_digest
