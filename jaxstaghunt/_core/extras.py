"""Optional packages."""

import importlib.util


def require(package: str, purpose: str, *, extra: str) -> None:
    """Say in one line how to get one that is missing."""
    if not importlib.util.find_spec(package):
        raise ModuleNotFoundError(
            f"{purpose} needs {package}: pip install {package}, or '.[{extra}]' in the clone", name=package
        )
