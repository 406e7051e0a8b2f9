"""The commands' cache and messages on machines that are made up here."""

from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

from jaxstaghunt.cli import COMMANDS, devices


@pytest.fixture
def settings(monkeypatch):
    """Those of JAX, apart from the real ones."""
    values = {"jax_compilation_cache_dir": None}
    config = SimpleNamespace(values=values, update=values.__setitem__)
    monkeypatch.setattr(devices, "jax", SimpleNamespace(config=config))
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", raising=False)
    return values


def test_a_home_that_cannot_be_written_or_found_has_no_cache(settings, tmp_path, monkeypatch):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    (tmp_path / "file").touch()  # Permissions would not stop root.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    devices.use_cache()
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(Path, "home", no_home)
    devices.use_cache()
    assert settings == {"jax_compilation_cache_dir": None}


@pytest.mark.parametrize(
    ("has_joined", "platform", "is_cached"), [(False, "gpu", True), (True, "tpu", True), (True, "gpu", False)]
)
def test_autotuning_is_never_cached_and_gpus_in_several_processes_all_compile(
    settings, has_joined, platform, is_cached
):
    devices.jax.distributed = SimpleNamespace(is_initialized=lambda: has_joined)
    devices.jax.default_backend = lambda: platform
    devices.guard_gpus()
    assert settings.keys() <= jax.config.values.keys()
    assert settings["jax_persistent_cache_enable_xla_caches"] == "none"
    assert settings.get("jax_enable_compilation_cache", True) == is_cached


@pytest.mark.parametrize(("count", "words"), [(1, "the NVIDIA L4"), (4, "4 devices: NVIDIA L4")])
def test_training_names_its_card(monkeypatch, capsys, count, words):
    monkeypatch.setattr(
        jax, "devices", lambda: [SimpleNamespace(platform="gpu", device_kind="NVIDIA L4")] * 8
    )
    found = devices.announce_device([SimpleNamespace(setup=SimpleNamespace(device_count=count))])
    assert found == {"device": "NVIDIA L4", "num_devices": count}
    assert capsys.readouterr().err == f"Training on {words}.\n"


def test_a_card_that_does_not_start_stops_the_command_with_the_way_on(command, monkeypatch):
    def run(*_):
        raise RuntimeError("Unable to initialize backend 'cuda': no driver (set JAX_PLATFORMS='' to choose)")

    monkeypatch.setitem(COMMANDS, "train", COMMANDS["train"]._replace(run=run))
    code, _, err = command("train")
    assert (code, "JAX_PLATFORMS=cpu" in err, err.endswith("'cuda': no driver\n")) == (2, True, True)
