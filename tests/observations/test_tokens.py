import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from tests.recordings import each_case
from tests.scenes import ATTACK, PUNISH, Scene, network_inputs

NEAR = {"observation": "tokens", "vision_radius": 1}


def unpadded(tokens):
    listed = tokens.tolist()
    real = [token for token in listed if token != [255] * 3]
    assert listed[: len(real)] == real
    return real


def tokens_of(scene, agent=0):
    return unpadded(np.asarray(scene.env.observe(scene.state))[agent])


@each_case("metta_tokens")
def test_recorded_tokens_match(case):
    env = jsh.make("StagHunt-v0", **case["params"])
    assert [unpadded(tokens) for tokens in np.asarray(env.observe(env.from_dict(case["start"])))] == case[
        "tokens"
    ]


def test_packing():
    assert jsh.pack_rewards([1.0, 0.0, 0.3, -0.5, 1.5, 0.0, 0.1, 2.0]) == 171
    assert jax.jit(jsh.pack_rewards)(jnp.array([[1, 1], [0, 1]])).tolist() == [192, 64]
    assert jsh.pack_rewards([]) == 0
    with pytest.raises(ValueError, match="at most 8"):
        jsh.pack_rewards([1] * 9)


def test_a_whole_list_with_health_beams_and_the_edge():
    agents, traits = [{"stags": 300}, {"health": 2}], [{"kind": "B"}]
    scene = Scene("W>1 2.<", agents=agents, traits=traits, **NEAR).play(ATTACK, PUNISH)
    own = [
        [8, 5],
        [9, 7],
        [10, 0],
        [11, 0],
        [13, 192],
        [0, 0],
        [1, 1],
        [3, 0],
        [4, 3],
        [5, 0],
        [15, 255],
        [2, 4],
    ]
    other = [[0, 0], [1, 0], [3, 0], [4, 2], [5, 0], [2, 2]]
    assert tokens_of(scene) == [
        *([0x11, *token] for token in own),
        [0x10, 0, 1],
        *([0x12, 0, 2], [0x12, 2, 1]),
        [0x21, 0, 5],
        *([0x20, 0, 3], [0x20, 2, 1]),
        *([0x22, *token] for token in other),
    ]


@pytest.mark.parametrize(
    ("turn", "max_turns", "expected"),
    [
        (0, 50, 0),
        (5, 50, 26),
        (1, 2, 128),
        (49, 50, 250),
        (50, 50, 255),
        (70, 50, 255),
        (10**8, 10**9, 26),
        (10**8 - 1, 10**9, 25),
    ],
)
def test_progress_rounds_halves_up_and_never_shows_the_drawn_length(turn, max_turns, expected):
    assert (
        tokens_of(Scene("^", extra={"turn": turn, "length": 3}, max_turns=max_turns, **NEAR))[0][2]
        == expected
    )


@pytest.mark.parametrize(
    ("reward", "values", "expected"),
    [
        (50, (100, 3), 128),
        (3, (100, 3), 8),
        (100 / 6, (100, 3), 43),
        (1.5, (0, 3), 128),
        (250, (100, 3), 255),
        (-1, (100, 3), 0),
        (-1, (0, -2), 0),
    ],
)
def test_the_last_reward_is_scaled_by_the_viewers_own_larger_value(reward, values, expected):
    traits = [{"stag_reward": values[0], "hare_reward": values[1]}]
    scene = Scene("^", agents=[{"last_reward": reward}], traits=traits, **NEAR)
    assert tokens_of(scene)[3][2] == expected
    assert (
        jax.jit(lambda state: scene.env.observe(state))(scene.state)[0, 3, 2] == expected
    )  # Values as constants.


def test_packed_rewards_are_each_agents_own_under_a_swept_reward():
    scene = Scene("^^", traits=[{}, {"stag_reward": 5, "hare_reward": 0}], **NEAR)
    packed = jax.vmap(lambda value: scene.env.replace(stag_reward=value).observe(scene.state)[:2, 4, 2])
    assert packed(jnp.array([1, 0, -1])).tolist() == [[192, 128], [64, 128], [64, 128]]


def test_resource_names_choose_the_bits():
    names = ["ore", "hare_white", "a_stag", "stags", "", "", "", "hare", "stag"]
    assert tokens_of(Scene("^", resource_names=[name or "gem" for name in names], **NEAR))[4] == [
        0x11,
        13,
        0b01010001,
    ]


def test_the_list_is_cut_and_the_encoder_says_by_how_much():
    whole, cut = (Scene("111 1^1 11^", num_tokens=count, **NEAR) for count in (200, 12))
    assert (len(tokens_of(whole)), tokens_of(cut)) == (31, tokens_of(whole)[:12])
    assert jax.jit(cut.env.encoder.num_dropped)(cut.env.game, cut.state).tolist() == [19, 14, 0]


def test_the_sufficient_number_is_reached_by_the_fullest_view():
    scene = Scene("^11 1^1 11^", agents=[{"stags": 1, "hares": 1}] * 3, **NEAR)
    assert scene.env.encoder.num_sufficient(scene.env.game) == len(tokens_of(scene, 1)) == 41


def test_padding_does_not_reach_the_network():
    def inputs(num_tokens):
        scene = Scene(">1.2 .^.<", observation="tokens", vision_radius=7, num_tokens=num_tokens)
        return np.asarray(jax.jit(network_inputs)(scene.env, scene.state))

    assert (inputs(200) == inputs(400)).all()
