"""However a run is stopped, it ends as if it never had been."""

import itertools
import os
import pathlib
import re
import resource
import shutil
import signal
import sys

import chex
import jax
import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt.runs import checkpoints, loop
from tests.bandit import BRIEF, GAME, bandit
from tests.toys import FULL, FULL_GAME, finished, learning, spawn

ENV, OPTIONS = jsh.make(**GAME), BRIEF | {"total_steps": 320, "checkpoint_every": 90}


def train(out, on_update=None, **options):
    return bandit.train(ENV, out=out, on_update=on_update, **OPTIONS | options)


def at_update(number, action):
    return lambda row: action() if row["update"] == number else None


def crash():
    raise ZeroDivisionError


@pytest.fixture(scope="module")
def straight():
    return train(None, checkpoint_every=None)


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """After 8 of 10 updates, with checkpoints after 3 and 6."""
    folder = tmp_path_factory.mktemp("crashed")
    with pytest.raises(ZeroDivisionError):
        train(folder, at_update(8, crash))
    return folder


@pytest.fixture
def folder(crashed, tmp_path):
    return shutil.copytree(crashed, tmp_path / "run")


def assert_resumes(folder, straight, rows_kept):
    """To the very same weights and metrics, and with the lines up to its checkpoint untouched."""
    path, made = folder / "metrics.jsonl", []
    kept = path.read_bytes().splitlines()[:rows_kept] if rows_kept else []
    resumed = bandit.resume(folder, on_update=made.append)
    for run in (resumed, bandit.load(folder)):
        chex.assert_trees_all_equal(run.policy.weights, straight.policy.weights)
        assert learning(run.metrics) == learning(straight.metrics)
    assert path.read_bytes().splitlines()[:rows_kept] == kept
    assert [row["update"] for row in made] == list(range(rows_kept + 1, 11))
    assert all(a["seconds"] <= b["seconds"] for a, b in itertools.pairwise(resumed.metrics))
    assert checkpoints.steps_saved(folder) == [320, 288]
    assert not list(folder.glob("checkpoints/*tmp*"))


def test_from_the_newest_checkpoint_past_a_torn_row(folder, straight):
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"update": 9, "st')
    assert_resumes(folder, straight, rows_kept=6)


def test_mappo_resumes_to_the_bit_from_a_checkpoint_of_named_arrays(tmp_path):
    env = jsh.make(**FULL_GAME)
    with pytest.raises(ZeroDivisionError):
        mappo.train(env, out=tmp_path, on_update=at_update(8, crash), checkpoint_every=192, **FULL)
    arrays = checkpoints.read(tmp_path, 192)
    assert arrays["episodes/state/grid"].shape == (8, 5, 6)
    assert arrays["episodes/state/position"].shape == (8, 3, 2)
    assert arrays["episodes/memory/actor"].shape == arrays["episodes/critic_memory"].shape == (8, 3, 8)
    assert {"key", "updates", "episodes/task/stag_reward", "learners/weights/normaliser/mean"} < arrays.keys()
    assert not [name for name in arrays if name.endswith(("words", "cell"))]
    made, straight = [], mappo.train(env, **FULL)
    resumed = mappo.resume(tmp_path, on_update=made.append)
    chex.assert_trees_all_equal(resumed.policy.weights, straight.policy.weights)
    assert (len(made), learning(resumed.metrics)) == (4, learning(straight.metrics))


def flip_a_bit(checkpoint):
    path = max(checkpoint.rglob("d/*"), key=lambda path: path.stat().st_size)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cut_every_file_short(checkpoint):
    for path in filter(pathlib.Path.is_file, checkpoint.rglob("*")):
        path.write_bytes(path.read_bytes()[:20])


def empty(checkpoint):
    shutil.rmtree(checkpoint)
    checkpoint.mkdir()


@pytest.mark.parametrize("damage", [flip_a_bit, cut_every_file_short, empty])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_is_set_aside(folder, straight, damage):
    damage(folder / "checkpoints" / "192")
    with pytest.warns(UserWarning, match="192 of .* is damaged; falling back"):
        assert_resumes(folder, straight, rows_kept=3)
    assert (folder / "checkpoints" / "192-damaged-1").is_dir()


def test_a_checkpoint_whose_rows_are_lost_is_not_used(folder, straight):
    (folder / "metrics.jsonl").unlink()
    with pytest.warns(UserWarning, match="is ahead of metrics.jsonl"):
        assert_resumes(folder, straight, rows_kept=0)


def test_damaged_final_weights_are_made_again(folder, straight):
    bandit.resume(folder)
    (folder / "weights.npz").write_bytes(b"PK")
    with pytest.warns(UserWarning, match="weights.npz is damaged"):
        assert_resumes(folder, straight, rows_kept=10)


@pytest.mark.parametrize(
    ("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_says_how_to_resume(tmp_path, straight, number, stop):
    folder, handler = tmp_path / "it's a run", signal.getsignal(number)
    with pytest.raises(stop, match=r"""stopped and saved.*train --resume '.*it'"'"'s a run'$"""):
        train(folder, at_update(4, lambda: signal.raise_signal(number)))
    assert signal.getsignal(number) == handler
    assert_resumes(folder, straight, rows_kept=5)


def test_by_default_checkpoints_follow_the_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, at_update(2, crash), checkpoint_every=None)
    assert checkpoints.steps_saved(tmp_path) == [64, 32]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("room", [3000, 0], ids=["in a checkpoint", "in the metrics"])
def test_a_full_disk_stops_the_run_and_keeps_the_last_checkpoint(tmp_path, straight, room, caplog):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with pytest.raises(
            OSError, match=r"^cannot write to .*: File too large.*; the checkpoint at 96 steps is kept"
        ):
            train(
                tmp_path, at_update(4, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1])))
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Traceback" not in caplog.text
    assert_resumes(tmp_path, straight, rows_kept=3)


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(
    tmp_path, straight, monkeypatch
):
    advance_all = loop.advance_all

    def poisoned(experiments, trainings):
        config = experiments.config.replace(step_size=experiments.config.step_size * jnp.nan)
        return advance_all(experiments.replace(config=config), trainings)

    with pytest.raises(
        FloatingPointError, match=r"diverged in update 6: .* the checkpoint at 96 steps is kept"
    ):
        train(tmp_path, at_update(5, lambda: monkeypatch.setattr(loop, "advance_all", poisoned)))
    assert not (tmp_path / "weights.npz").exists()
    monkeypatch.undo()
    assert_resumes(tmp_path, straight, rows_kept=3)


def freeze_before(event, name, out):
    """Run as a real process, which stops itself as it is about to rename or delete that path."""

    def listen(seen, arguments):
        if seen == event and re.search(name, str(arguments[0])):
            signal.raise_signal(signal.SIGSTOP)

    sys.addaudithook(listen)
    train(out)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the other process runs on the CPU")
@pytest.mark.parametrize(
    ("event", "name", "rows_kept"),
    [("os.rename", "/96-tmp$", 0), ("shutil.rmtree", "/96-tmp$", 9)],
    ids=["in its first checkpoint", "while deleting an old checkpoint"],
)
def test_a_process_is_the_only_writer_until_sigkill_and_then_its_run_resumes(
    tmp_path, straight, event, name, rows_kept
):
    process = spawn("-m", "tests.runs.test_resume", event, name, tmp_path)
    try:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), process.stderr.read()
        with pytest.raises(BlockingIOError, match="another process is writing"):
            bandit.resume(tmp_path)
    finally:
        process.kill()
    finished(process, -signal.SIGKILL)
    assert_resumes(tmp_path, straight, rows_kept)


if __name__ == "__main__":
    freeze_before(*sys.argv[1:])
