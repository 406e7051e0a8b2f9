# SHIM _core.forks.note_use -> _core.requirements.note_jax_use
# SHIM _core.forks -> _core.requirements
# ruff: noqa: F401
from jaxstaghunt._core.requirements import note_jax_use as note_use
from jaxstaghunt._core.requirements import refuse_fork
