"""Odd paths, odd file systems and tight limits: a run works, or says at once why not."""

import errno
import fcntl
import json
import os
import resource
import signal
from pathlib import Path

import chex
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core import memory
from jaxstaghunt.runs import checkpoints, loop, plan
from jaxstaghunt.training.learner import make_experiment
from tests.bandit import BANDIT, BRIEF, GAME, bandit

ENV = jsh.make(**GAME)


def assert_stops_and_resumes(out, **options):
    with pytest.raises(SystemExit, match="stopped and saved"):
        bandit.train(ENV, out=out, on_update=lambda _: signal.raise_signal(signal.SIGTERM), **BRIEF | options)
    made = []
    resumed = bandit.resume(out, on_update=made.append)
    assert [row["update"] for row in made] == [3, 4]
    chex.assert_trees_all_equal(resumed.policy.weights, bandit.train(ENV, **BRIEF).policy.weights)


@pytest.mark.parametrize(
    "out",
    [
        "runs/stakes[6]", "a*b?{c,d}", "50%41 #1|zip:", "été\n鹿\\", os.fsdecode(b"\xff"), "./s3:x/../-a",
        "a.orbax-checkpoint-tmp/b.__lock", "x" * 255,
    ],
    ids=ascii,
)  # fmt: skip
def test_any_legal_path_resumes(out):
    Path("s3:x").mkdir()
    assert_stops_and_resumes(out)


def test_the_temporary_folder_may_have_brackets_too(tmp_path, monkeypatch):
    Path("job[6]").mkdir()  # As PBS names the folders of a job array.
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "job[6]"))
    assert_stops_and_resumes("run")


@pytest.mark.parametrize(
    ("out", "message"),
    [("gs://bucket/run", "gs://bucket/run is not on a local file system; mount"), ("~/run", "only a shell")],
)
def test_an_address_is_refused_before_anything_is_made(out, message):
    for start in (bandit.train, lambda *both, **options: bandit.sweep(*both, {}, **options)):
        with pytest.raises(ValueError, match=message):
            start(ENV, out=out, **BRIEF)
    with pytest.raises(ValueError, match=message):
        jsh.load(out)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_works_with_a_warning(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    Path("run").mkdir()
    Path("run/.lock").write_text("1\nanother-node\n")
    with pytest.warns(UserWarning, match="this file system has no locks"):
        assert_stops_and_resumes("run")


def test_a_checkpoint_that_does_not_read_back_costs_no_older_one(monkeypatch):
    decoded = checkpoints.decoded

    def spoil(row):
        if row["update"] == 2:
            monkeypatch.setattr(
                checkpoints, "decoded", lambda files: decoded(files) | {"updates": np.int32(0)}
            )

    with pytest.raises(
        OSError, match="did not read back as it was written; the checkpoint at 64 steps is kept"
    ):
        bandit.train(ENV, out="run", checkpoint_every=1, on_update=spoil, **BRIEF)
    assert sorted(os.listdir("run/checkpoints")) == ["32", "64"]


def test_before_the_first_update_a_signal_does_not_wait_for_the_compiler(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "warm_up", lambda *_: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt, match=r"^stopped; .*--resume run$"):
            bandit.train(ENV, out="run", **BRIEF)
    assert not checkpoints.steps_saved(Path("run"))
    assert len(bandit.resume("run").metrics) == 4


def test_a_sweep_may_have_more_runs_than_files_may_be_open():
    limits, tight = resource.getrlimit(resource.RLIMIT_NOFILE), 2 * len(os.listdir("/dev/fd")) + 16
    resource.setrlimit(resource.RLIMIT_NOFILE, (tight, limits[1]))
    try:
        rows = bandit.sweep(ENV, {}, seeds=range(tight), out="s", **BRIEF | {"total_steps": 1})
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [row["status"] for row in rows] == ["finished"] * tight


def test_going_on_keeps_what_the_user_has_put_in_the_folder():
    def sweep():
        return bandit.sweep(ENV, {}, out="s", tensorboard=True, **BRIEF)

    rows, table = sweep(), Path("s/results.csv").read_bytes()
    theirs = [
        "results.csv",
        ".results.csv.draft",
        "run-000/tensorboard/notes",
        "run-000/checkpoints/1-tmp-notes/a",
    ]
    Path("s", theirs[-1]).parent.mkdir()
    for name in theirs:
        Path("s", name).write_text("mine")
    Path("s/run-000/weights.npz").unlink()
    assert (sweep(), sweep(), Path("s/results.csv").read_bytes()) == (rows, rows, table)
    assert [Path("s", name).read_text() for name in ("results-earlier.csv", *theirs[1:])] == ["mine"] * 4
    assert (len(list(Path("s").glob("results*"))), len(os.listdir("s/run-000/tensorboard"))) == (2, 2)


def test_a_run_is_refused_only_if_it_cannot_fit_and_a_budget_overrules_that(monkeypatch):
    needed = plan.bytes_needed(make_experiment(BANDIT, ENV, BRIEF))
    monkeypatch.setattr(memory, "of_device", lambda: needed / 3.9)
    with pytest.warns(UserWarning, match="may need up to"):
        assert len(bandit.sweep(ENV, {}, out="s", **BRIEF)) == 1
    monkeypatch.setattr(memory, "of_device", lambda: needed / 4.1)
    with pytest.raises(ValueError, match="try it anyway with a larger --memory-budget"):
        bandit.train(ENV, **BRIEF)
    assert len(bandit.train(ENV, memory_budget=1, **BRIEF).metrics) == 4


def test_a_run_that_its_host_could_not_save_is_refused(monkeypatch):
    bandit.train(ENV, out="run", **BRIEF)
    saved = sum(array.nbytes for array in checkpoints.read(Path("run"), 128).values())
    estimate = plan.bytes_to_save(make_experiment(BANDIT, ENV, BRIEF))
    assert 4 * saved <= estimate < 8 * saved
    monkeypatch.setattr(memory, "of_device", lambda: 10**9)
    monkeypatch.setattr(memory, "of_host", lambda: 1.9 * saved)
    with pytest.raises(ValueError, match="num_envs is too large: saving this run needs"):
        bandit.train(ENV, **BRIEF)


@pytest.mark.parametrize(
    ("groups", "files", "variables"),
    [
        ("0::/", {"memory.max": 2**20}, {}),
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/memory.max": 2**20, "slurm/job_7/step_0/memory.max": "max"},
            {},
        ),
        ("5:cpu:/\n4:memory:/slurm/job_7", {"memory/slurm/job_7/memory.limit_in_bytes": 2**20}, {}),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "1"}),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "0", "SLURM_MEM_PER_CPU": "1", "SLURM_CPUS_ON_NODE": "1"}),
    ],
)
def test_the_memory_of_a_container_or_a_job_is_seen(monkeypatch, groups, files, variables):
    monkeypatch.setattr(memory, "SYSTEM", Path())
    assert memory.of_host() > 2**20
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{at}": files[at] for at in files},
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert memory.of_host() == 2**20


def test_a_record_with_a_value_of_the_wrong_type_is_called_damaged():
    bandit.train(ENV, out="run", **BRIEF)
    record = json.loads(Path("run/run.json").read_text())
    changes = [{"learner": [1]}, {"origin": 3}, {"origin": {"a": 1}}, {"name": [1]}]
    for change in [*changes, {"hyperparameters": record["hyperparameters"] | {"partners": {"a": 1}}}]:
        Path("run/run.json").write_text(json.dumps(record | change))
        with pytest.raises(ValueError, match=r"run\.json is damaged"):
            bandit.load("run")
