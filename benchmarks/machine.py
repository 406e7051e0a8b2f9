"""Say where a figure was measured."""

import os
import platform
import re
from pathlib import Path

import jax


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def describe() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor()
    return (
        f"device {jax.devices()[0].device_kind}; {os.cpu_count()} cores of {processor}; "
        f"Python {platform.python_version()}; jax {jax.__version__}"
    )
