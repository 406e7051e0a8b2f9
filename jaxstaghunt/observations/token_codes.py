# SHIM observations.token_codes -> observations.tokens
# ruff: noqa: F401
from jaxstaghunt.observations.tokens import pack_rewards
