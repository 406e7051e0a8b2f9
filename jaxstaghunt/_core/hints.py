# SHIM _core.hints -> _core.options
# ruff: noqa: F401
from jaxstaghunt._core.options import close_name
