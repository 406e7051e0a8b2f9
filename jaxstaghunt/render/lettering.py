# SHIM render.lettering.seat -> render.text.checked_agent
# SHIM render.lettering -> render.text
# ruff: noqa: F401
from jaxstaghunt.render.text import FROZEN, LEGEND
from jaxstaghunt.render.text import checked_agent as seat
