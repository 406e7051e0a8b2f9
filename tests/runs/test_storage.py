"""Whatever a learner holds is stored or refused, and a full disk loses nothing."""

import errno
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core import files
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.cli import main, training
from jaxstaghunt.runs import checkpoints, weights
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.learner import Actors
from tests.bandit import BRIEF, GAME, Bandit, bandit

ENV = jsh.make(**GAME)


class Hoard(NamedTuple):
    actor: jax.Array
    odds: dict


class Hoarder(Bandit):
    """It keeps arrays that NumPy's files or Orbax cannot hold as they are, and changes some."""

    def initial_weights(self, experiment, key):
        odds = {name: jnp.ones(2, name) for name in ("bfloat16", "float8_e5m2", "float8_e4m3fn", "int4")}
        odds |= {"key": key, "other key": jax.random.key(7, impl="rbg"), "empty": jnp.zeros((3, 0))}
        return Hoard(super().initial_weights(experiment, key).actor, odds)

    def update(self, experiment, seed, progress, learners, experience):
        odds = learners.weights.odds
        key = jax.vmap(jax.random.fold_in, (0, None))(odds["key"], 1)
        odds = odds | {"key": key, "bfloat16": odds["bfloat16"] + odds["bfloat16"]}
        update = super().update(experiment, seed, progress, learners, experience)
        return update._replace(learners=learners._replace(weights=Hoard(update.learners.weights.actor, odds)))


def assert_same(one, other):
    assert jax.tree.map(jax.typeof, one) == jax.tree.map(jax.typeof, other)
    chex.assert_trees_all_equal(weights.storable(named_leaves(one)), weights.storable(named_leaves(other)))


def test_keys_narrow_types_and_empty_arrays_come_back_from_every_file():
    hoarder, seen = Trainer(Hoarder()), []
    straight = hoarder.train(ENV, watch=lambda run: seen.append(run.policy.weights), **BRIEF).policy.weights
    assert straight.odds["bfloat16"].tolist() == [[16, 16]]
    with pytest.raises(SystemExit):
        hoarder.train(
            ENV,
            out="run",
            keep_weights_every=1,
            on_update=lambda _: signal.raise_signal(signal.SIGTERM),
            **BRIEF,
        )
    with pytest.warns(UserWarning, match="has not finished"):
        assert_same(hoarder.load("run").policy.weights, seen[1])
    assert_same(hoarder.resume("run").policy.weights, straight)
    assert_same(hoarder.load("run").policy.weights, straight)
    assert_same(hoarder.load("run", steps=32).policy.weights, seen[0])
    warm = hoarder.train(ENV, init_from="run", out="warm", **BRIEF).policy.weights
    assert warm.odds["bfloat16"].tolist() == [[256, 256]]


def test_bfloat16_as_numpy_saves_it_is_read():
    np.savez("old.npz", actor=np.array([1.5, -3], jnp.bfloat16))
    like = Actors(jax.ShapeDtypeStruct((2,), jnp.bfloat16))
    actor = weights.filled(like, weights.read(Path("old.npz")), "old").actor
    assert (actor.tolist(), actor.dtype) == ([1.5, -3], jnp.bfloat16)


@pytest.mark.parametrize("odds", [{"a/b": 1, "a": {"b": 2}}, {"a\0": 1}], ids=["one name twice", "a null"])
def test_a_name_that_cannot_be_stored_is_refused_before_training(odds):
    class Misnamed(Bandit):
        def initial_weights(self, experiment, key):
            return Hoard(jnp.zeros(9), odds)

    with pytest.raises(ValueError, match=r"odds/a.* cannot be stored"):
        Trainer(Misnamed()).train(ENV, out="run", **BRIEF)
    assert not os.listdir()


def test_an_error_that_is_not_the_disks_does_not_blame_it():
    with pytest.raises(ValueError, match="zero size"), checkpoints.encoded({"empty": np.zeros(0)}):
        pass


@pytest.fixture
def fill_disk(monkeypatch):
    """From the moment that a path with these parts is written, until it is called again with None."""
    draft, parts = files._draft, [None]

    def failing(path, data):
        if parts[0] and parts[0] in path.as_posix():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return draft(path, data)

    monkeypatch.setattr(files, "_draft", failing)
    return lambda part: parts.__setitem__(0, part)


@pytest.mark.parametrize("in_sweep", [False, True], ids=["a run", "a sweep"])
@pytest.mark.parametrize("copy", ["partners", "initial_weights"])
def test_a_copy_that_a_full_disk_stopped_is_made_on_resuming(fill_disk, copy, in_sweep):
    bandit.train(ENV, out="other", **BRIEF)
    options = BRIEF | {"out": "new", "partners": {1: "other"}, "init_from": "other"}
    folder = Path("new", "run-000" * in_sweep)
    fill_disk(f"{folder}/{copy}")
    with pytest.raises(OSError, match=r"No space left on device; make room, then .* --resume new$"):
        bandit.sweep(ENV, {}, **options) if in_sweep else bandit.train(ENV, **options)
    fill_disk(None)
    bandit.sweep(ENV, {}, **options) if in_sweep else bandit.resume("new")
    shutil.rmtree("other")
    finished = bandit.load(shutil.move(folder, "moved")).policy.weights
    Path("moved", "weights.npz").unlink()
    shutil.rmtree(Path("moved", checkpoints.CHECKPOINTS))
    chex.assert_trees_all_equal(bandit.resume("moved").policy.weights, finished)


def test_a_disk_that_is_full_from_the_start_leaves_the_name_free(fill_disk):
    fill_disk("run.json")
    with pytest.raises(
        OSError, match=r"^cannot write to run: No space left on device; make room, then start again$"
    ):
        bandit.train(ENV, out="run", **BRIEF)
    fill_disk(None)
    assert len(bandit.train(ENV, out="run", **BRIEF).metrics) == 4


def test_any_command_says_what_a_full_disk_kept_it_from_writing(monkeypatch, capsys):
    def write_synced(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(files, "write_synced", write_synced)
    monkeypatch.setattr(
        "jaxstaghunt.cli.analyses._evaluate_one", lambda _: files.write_new(Path("a.json"), b"")
    )
    assert main(["evaluate"]) == 2
    assert "to a.json: Disk quota exceeded; make room, then repeat the command" in capsys.readouterr().err


def test_a_folder_that_looks_empty_is_used_and_any_other_is_refused_by_its_entry():
    Path("run").mkdir()
    for name in (".DS_Store", "Thumbs.db", "notes.txt"):
        Path("run", name).write_text("mine")
    with pytest.raises(FileExistsError, match=r"it holds notes\.txt; choose another"):
        mappo.train(ENV, out="run", **BRIEF)
    Path("run/notes.txt").unlink()
    bandit.train(ENV, out="run", **BRIEF)
    assert Path("run/.DS_Store").read_text() == "mine"


@pytest.mark.parametrize(
    ("script", "first", "program"),
    [
        ("./run", "/a/jaxstaghunt/__main__.py", "./run"),
        ("", "/a/jaxstaghunt/__main__.py", "env/python -m jaxstaghunt"),
        ("", "env/bin/jaxstaghunt", "env/bin/jaxstaghunt"),
    ],
)
def test_the_advice_starts_as_the_command_did_and_has_what_the_folder_lacks(
    monkeypatch, script, first, program
):
    monkeypatch.setenv("JAXSTAGHUNT_COMMAND", script)
    monkeypatch.setattr(sys, "argv", [first])
    monkeypatch.setattr(sys, "orig_argv", ["env/python"])
    Path("my $own.py").touch()
    given = {"plugin": Plugins(["my $own.py", "math"]), "seed": 3, "num_devices": 2, "detect_cluster": True}
    words = shlex.split(training._how_to_resume("sweep", given, Path("-a")).removeprefix("go on with: "))
    assert "|".join(words) == program.replace(" ", "|") + (
        "|sweep|--resume|./-a|--plugin|my $own.py|--plugin|math|--num-devices|2|--detect-cluster"
    )
