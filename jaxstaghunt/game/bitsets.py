# SHIM game.bitsets -> _core.bitsets
# ruff: noqa: F401
from jaxstaghunt._core.bitsets import pack, unpack
