import subprocess
import sys

from tests.manual import ROOT

SCRIPT = """
import sys
import jax
from jax._src import xla_bridge

before = dict(jax.config.values)
import jaxstaghunt, jaxstaghunt.analysis, jaxstaghunt.cli, jaxstaghunt.mappo, jaxstaghunt.render

assert not xla_bridge.backends_are_initialized(), "a device was touched"
assert before.items() <= jax.config.values.items(), "a setting was changed"
slow_or_optional = {"gymnasium", "jaxmarl", "matplotlib", "orbax", "pettingzoo", "tensorboardX"}
assert not slow_or_optional & sys.modules.keys(), slow_or_optional & sys.modules.keys()

for name in ("gymnasium", "pettingzoo", "jaxmarl"):
    sys.modules[name] = None
    try:
        __import__(f"jaxstaghunt.adapters.{name}")
    except ModuleNotFoundError as error:
        print(error)
"""


def test_importing_touches_no_device_changes_no_setting_and_needs_no_extra():
    result = subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.splitlines() == [
        f"this adapter needs {name}: pip install {name}, or '.[{name}]' in the clone"
        for name in ("gymnasium", "pettingzoo", "jaxmarl")
    ]
