# SHIM runs.programs -> runs.loop

from jaxstaghunt.runs.loop import advance_all  # noqa: F401
