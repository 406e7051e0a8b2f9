# SHIM runs.objects -> runs.user_code

from jaxstaghunt.runs.user_code import describe  # noqa: F401
