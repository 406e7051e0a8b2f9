"""Several devices and several processes learn what one does."""

import json
import socket

import chex
import jax
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import iqn, mappo
from jaxstaghunt.runs import checkpoints
from tests.toys import FULL, FULL_GAME, FULL_IQN, finished, learning, spawn

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the other processes run on the CPU")


@pytest.fixture(scope="module")
def alone():
    return mappo.train(jsh.make(**FULL_GAME), **FULL)


def assert_same_to_rounding(run, alone):
    chex.assert_trees_all_close(run.policy.weights, alone.policy.weights, atol=1e-4)
    assert learning(run.metrics) == [pytest.approx(row, abs=1e-3) for row in learning(alone.metrics)]


def test_four_devices_and_then_their_policy_on_one(tmp_path, alone):
    finished(spawn("-m", "tests.runs.four_devices", tmp_path, devices=4))
    assert json.loads((tmp_path / "run-000" / "run.json").read_text())["devices_found"] == 4
    assert_same_to_rounding(mappo.load(tmp_path / "run-000"), alone)
    on_one = iqn.train(jsh.make(**FULL_GAME), out=tmp_path / "iqn on one", **FULL_IQN)
    assert_same_to_rounding(iqn.load(tmp_path / "iqn"), on_one)
    # Adam would hide from the weights a gradient that is four times too large.
    moments = (
        checkpoints.read(tmp_path / name, 320)["learners/adam/mu/output/bias"]
        for name in ("iqn", "iqn on one")
    )
    chex.assert_trees_all_close(*moments, rtol=1e-3, atol=1e-6)


def two_processes(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = "-m", "tests.runs.two_processes", *arguments, "--coordinator", address, "--num-processes", 2
    return [
        spawn(*command, "--process-id", index, JAX_COORDINATOR_BIND_ADDRESS=address) for index in range(2)
    ]


def outputs(processes):
    try:
        return [finished(process) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_processes_train_together_checkpoint_and_resume(tmp_path, alone):
    config, folder = tmp_path / "config.json", tmp_path / "run"
    config.write_text(json.dumps(FULL_GAME | FULL | {"checkpoint_every": 192, "out": str(folder)}))
    first, second = outputs(two_processes(config, folder))
    assert ([json.loads(line)["steps"] for line in first[0].splitlines()], second[0]) == ([320, 320], "")
    assert checkpoints.steps_saved(tmp_path / "run finished") == [320, 192]
    together = mappo.load(tmp_path / "run finished")
    assert_same_to_rounding(together, alone)

    assert "never overwritten" in first[1]
    assert "another process of this run has failed" in second[1]

    assert_same_to_rounding(mappo.resume(tmp_path / "run stopped"), alone)
    resumed = mappo.load(folder)
    chex.assert_trees_all_equal(resumed.policy, together.policy)
    assert (resumed.metrics[:6], learning(resumed.metrics)) == (
        together.metrics[:6],
        learning(together.metrics),
    )
