"""Episodes recorded from the original program replay exactly."""

import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from tests.recordings import each_case
from tests.scenes import blind

UNRECORDED_CHANNELS = [0, 2, 6, 7, 8]  # Empty, Spawn, Sand and both beams.

pytestmark = pytest.mark.filterwarnings("ignore:.* has no effect")


def replayed(case):
    """The game and its last state, once every turn has come out as recorded."""
    env = jsh.make("StagHunt-v0", **case["params"])
    state, paid = env.from_dict(case["start"]), 0
    for turn in case["turns"]:
        state, timestep = blind(env).step(jax.random.key(0), state, turn["actions"], order=turn["order"])
        snapshot, paid = env.to_dict(state), paid + np.asarray(timestep.reward)
        assert snapshot["grid"] == turn["grid"]
        for agent, expected in zip(snapshot["agents"], turn["agents"], strict=True):
            assert {key: agent[key] for key in expected} == expected
        np.testing.assert_allclose(paid + np.asarray(state.pending_reward), turn["earned"], atol=1e-3)
    return env, state


@each_case("sorrel_freezing")
def test_a_trace_with_freezing_and_boxes_replays(case):
    replayed(case)


@each_case("sorrel_traces")
def test_a_trace_replays_and_ends_with_the_recorded_views(case):
    env, state = replayed(case)
    area = (2 * case["params"]["vision_radius"] + 1) ** 2
    for view, expected in zip(np.asarray(env.observe(state)), case["final_views"], strict=True):
        ones = np.flatnonzero(view[:-16])
        assert view.size == expected["size"]
        assert ones[~np.isin(ones // area, UNRECORDED_CHANNELS)].tolist() == expected["ones"]
        np.testing.assert_allclose(view[-12:], expected["position"], atol=1e-5)
