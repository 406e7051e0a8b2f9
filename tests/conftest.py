import gc
import os
import resource
import signal
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

# Compiling is nearly all of the suite's time, and fast machine code is no use to scenes this small.
SETTINGS = {
    "jax_disable_most_optimizations": True,
    "jax_persistent_cache_min_compile_time_secs": 0.1,
    "jax_traceback_in_locations_limit": 0,  # Nobody reads the source lines in a program.
}
for name, value in SETTINGS.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)  # For the processes that tests start.
if jax.__version_info__ < (0, 11):
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).parents[1] / ".pytest_cache" / "jax"))
# Where xdist's workers fill the cores, each keeps to one, so that XLA's threads do not compete.
if hasattr(os, "sched_getaffinity") and "PYTEST_XDIST_WORKER" in os.environ:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == int(os.environ["PYTEST_XDIST_WORKER_COUNT"]):
        os.sched_setaffinity(
            0, {cores[int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw")) % len(cores)]}
        )
os.environ.pop("JAXSTAGHUNT_COMMAND", None)  # `./run` sets it, and advice would then name that.
# Tracing makes objects by the million, and few are garbage.
gc.set_threshold(200_000, 50, 50)
# A shell starts a background job with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """A plugin adds its folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True, scope="module")
def bounded_memory():
    """Files share compiled programs, which saves time. Kept to the end, they take over 10 GB a worker."""
    yield
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > 6_000_000:  # In kilobytes.
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def brief_results(monkeypatch):
    """For a test that runs a sweep of a full-sized game, and does not look at its table's figures."""
    monkeypatch.setattr("jaxstaghunt.runs.sweeps.DEFAULT_EPISODES", 8)


@pytest.fixture
def optimised():
    """The compiler's normal level, for a test that plays long enough to gain by it."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="repeat each test that learns with so many seeds")


def pytest_sessionfinish():
    """pytest now collects garbage five times. If that takes 5 s, xdist sends its worker a Ctrl-C."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    """Rounding differs between machines, and acts like another seed. So such a test must pass with any."""
    if "training_seed" in metafunc.fixturenames:
        metafunc.parametrize("training_seed", range(metafunc.config.getoption("seeds")))
