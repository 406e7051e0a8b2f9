# SHIM runs.trainer -> runs.api

from jaxstaghunt.runs.api import Trainer  # noqa: F401
