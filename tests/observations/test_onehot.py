import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from tests.scenes import ATTACK, KEY, PUNISH, Scene, network_inputs, pick, stepped_play

GLYPHS = np.array(list(".WP1!2:*x@"))  # The entity channels, in order.
KINDS = [{"kind": "B"}, {"kind": "A"}, {"kind": "B"}]


def field(scene, agent=0):
    side = 2 * scene.env.params["vision_radius"] + 1
    return np.asarray(scene.env.observe(scene.state))[agent, :-16].reshape(-1, side, side)


def seen(scene, agent=0):
    entities = field(scene, agent)[:10]
    assert (entities.sum(axis=0) == 1).all()
    return " ".join("".join(row) for row in GLYPHS[entities.argmax(axis=0)])


def identity(scene, row, col, agent=0):
    """The id, kind and facing channels of one cell."""
    bits = "".join(str(int(bit)) for bit in field(scene, agent)[10:, row, col])
    return f"{bits[:4]} {bits[4:-5]} {bits[-5:]}"


def test_sizes():
    four = [{"kind": kind} for kind in "AABB"]
    assert jax.eval_shape(jsh.make().reset, KEY)[1].observation.shape == (3, 1798)
    assert jsh.make(agent_config=four).observation_spec.shape == (1879,)
    assert jax.eval_shape(jsh.make(embedding_size=0, vision_radius=0).reset, KEY)[1].observation.shape == (
        3,
        26,
    )


def test_the_identity_code_of_agent_0_of_four_facing_north():
    env = jsh.make(agent_config=[{"kind": kind} for kind in "AABB"], random_agent_spawning=False)
    centre = np.asarray(env.reset(KEY)[1].observation)[0, :-16].reshape(23, 9, 9)[10:, 4, 4]
    assert centre.tolist() == [1, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0]


def test_the_field_is_centred_north_up_and_sees_through_walls_and_past_the_edge():
    assert seen(Scene(".>W1 2.<.", vision_radius=2)) == "WWWWW WWWWW W.@W1 W2.@. WWWWW"


def test_a_view_wider_than_the_grid():
    env = jsh.make(height=5, width=5, num_agents=1, vision_radius=6, resource_density=0)
    entities = np.asarray(env.reset(KEY)[1].observation)[0, :-16].reshape(-1, 169)[:10]
    assert entities.sum(axis=1).tolist() == [8, 160, 0, 0, 0, 0, 0, 0, 0, 1]


def test_the_first_entity_that_applies_is_shown():
    extra = {
        "sand": [{"row": 1, "col": col} for col in (1, 2, 3)],
        "attack_beams": [[0, 0], [0, 2], [1, 1], [1, 2]],
        "punish_beams": [[0, 0], [0, 2], [1, 1]],
    }
    scene = Scene("1.^.. .....", extra=extra, spawn_points=[[1, col] for col in range(1, 5)], vision_radius=2)
    assert seen(scene) == "WWWWW WWWWW 1.@.. .x*:P WWWWW"


def test_beams_are_those_of_the_turn_just_played_and_punish_covers_attack():
    scene = Scene("..>.. ....<", vision_radius=2).play(ATTACK, PUNISH)
    assert seen(scene) == "WWWWW WWWWW ..@xx .xxx@ WWWWW"
    assert seen(scene.play()) == "WWWWW WWWWW ..@.. ....@ WWWWW"


@pytest.mark.parametrize(("option", "row"), [(False, "1.@12"), (True, "1.@!2")])
def test_wounded_stags_show_only_when_asked(option, row):
    assert (
        seen(Scene("1.>12", vision_radius=2, hare_health=2, use_wounded_stag=option).play(ATTACK)).split()[2]
        == row
    )


def test_identities_with_kinds_numbered_by_name():
    scene = Scene("v1. .>< ...", traits=KINDS, vision_radius=1)
    assert identity(scene, 0, 0, agent=1) == "1000 010 00100"
    assert identity(scene, 1, 1, agent=1) == "0100 100 01000"
    assert identity(scene, 1, 2, agent=1) == "0010 010 00010"
    assert identity(scene, 0, 1, agent=1) == "0001 001 00001"


@pytest.mark.parametrize(
    ("hidden", "expected"),
    [(["id"], "0001 100 00010"), (["kind"], "0100 001 00010"), (["facing", "id"], "0001 100 00001")],
)
def test_hidden_identity_hides_only_that_of_others(hidden, expected):
    scene = Scene("><", traits=KINDS, vision_radius=1, hidden_identity=hidden)
    assert (identity(scene, 1, 1), identity(scene, 1, 2)) == ("1000 010 01000", expected)


@pytest.mark.parametrize(
    ("arrow", "view", "other"),
    [
        ("^", "12. .@. W.@", (2, 2, "01000")),
        (">", "..@ 2@. 1.W", (0, 2, "10000")),
        ("v", "@.W .@. .21", (0, 0, "00010")),
        ("<", "W.1 .@2 @..", (2, 0, "00100")),
    ],
)
def test_rotate_view_puts_forward_up_and_makes_facings_relative(arrow, view, other):
    scene = Scene(f"12. .{arrow}. W.>", vision_radius=1, rotate_view=True)
    assert seen(scene) == view
    assert identity(scene, 1, 1).endswith("10000")
    assert identity(scene, *other[:2]).endswith(other[2])
    assert identity(scene, 0, 1) == "0001 01 00001"


def test_state_features_and_position_code():
    scene = Scene("... ..^ ^..", agents=[{"stags": 2, "hares": 300, "pending_reward": 1}]).play()
    first, second, _ = np.asarray(scene.env.observe(scene.state))[:, -16:]
    assert (first[:4].tolist(), second[:4].tolist()) == ([2, 300, 1, 1], [0, 0, 0, 0])
    row_1_of_7 = [0.7818, 0.6235, 0.9749, -0.2225, -0.4339, -0.9010]
    col_2_of_9 = [0.9848, 0.1736, 0.3420, -0.9397, -0.6428, 0.7660]
    np.testing.assert_allclose(first[4:], row_1_of_7 + col_2_of_9, atol=1e-4)


def test_an_absent_agent_is_blank_and_erases_no_cell_of_another_view():
    # Absent agents have a position of -1, which as an index would mean the last row, column or cell.
    rows = ["1.......2", *["........."] * 2, "....^...^", *["........."] * 2, "2.......1"]
    scene = Scene(" ".join(rows), agents=[{}, {"row": None, "col": None, "hares": 5}], vision_radius=5)
    expected = ["W" * 11] * 2 + [f"W{row}W" for row in rows] + ["W" * 11] * 2
    assert seen(scene) == " ".join(expected).replace("^W", ".W").replace("^", "@")
    assert not scene.env.observe(scene.state)[1:].any()


def test_the_order_of_agents_in_the_networks_input_gives_no_hidden_id_away():
    places = [{}, {"row": 1, "col": 1}, {"row": 1, "col": 0}]
    for hidden, differs in ((["id"], False), ([], True)):
        one, other = (Scene("^. ^^", agents=agents, hidden_identity=hidden) for agents in ([], places))
        one, other = (jax.jit(network_inputs)(scene.env, scene.state)[0] for scene in (one, other))
        assert (one != other).any() == differs


@pytest.mark.parametrize(
    "options", [{}, {"rotate_view": True, "hidden_identity": ["id"], "embedding_size": 0}]
)
def test_the_compact_observation_expands_exactly_under_any_leading_axes(options):
    env = Scene(">", agent_health=1, resource_density=0.4, **options).env
    compact, states = env.compact(), stepped_play(env, 0, 40)[0]
    assert not states.active.all()
    whole, observations = (jax.device_get(jax.vmap(each.observe)(states)) for each in (env, compact))
    np.testing.assert_array_equal(jax.jit(compact.flatten)(observations), whole)
    np.testing.assert_array_equal(jax.jit(compact.flatten)(pick(observations, (3, 1))), whole[3, 1])
    for name, spec in compact.observation_spec.items():
        seen = observations[name]
        assert (seen.shape[2:], seen.dtype) == (spec.shape, spec.dtype)
        assert ((spec.low <= seen) & (seen <= spec.high)).all()
    assert sum(leaf[0, 0].nbytes for leaf in observations.values()) == (340 if options else 388)
