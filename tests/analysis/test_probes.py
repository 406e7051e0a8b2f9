import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.analysis.probes import scenes
from jaxstaghunt.analysis.probes.scenes import read_scene
from tests.scenes import ATTACK, FORWARD, PUNISH, STEP_LEFT, TURN_LEFT, pick

ENV = jsh.make(height=9, width=9)
FILE = """\
measure: attack
map: |
  WWWWWW
  W1...W
  W...2W
  WWWWWW
subject: {row: 2, col: 1, facing: east}
partners:
  - {row: 1, col: 3, facing: north, kind: B}
"""


class Habit(struct.PyTreeNode):
    """Each agent's action in the first turn, and in every later one."""

    actions: jnp.ndarray

    def __call__(self, key, env, state):
        return self.actions[jnp.minimum(state.turn, 1)]


def habit(first, later=None):
    return Habit(jnp.array([np.broadcast_to(each, 3) for each in (first, first if later is None else later)]))


def found(policy, probes):
    rows = analysis.probe(ENV, policy, probes, episodes=64)
    return {
        (row["subject"], row["partners"], row["outcome"]): row["probability"]
        for row in rows
        if row["probability"]
    }


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "mine.yaml").write_text(text)
        return tmp_path / "mine.yaml"

    return write


def test_a_reciprocator_goes_for_the_stag_only_beside_another_hunter():
    assert found("reciprocator", "choice") == {
        ("A", "alone", "hare"): 1,
        ("B", "alone", "hare"): 1,
        ("A", "A", "stag"): 1,
        ("A", "B", "hare"): 1,
        ("B", "A", "hare"): 1,
    }


def test_a_taste_for_one_side_cancels():
    for probe, policy in (("choice", habit(STEP_LEFT, FORWARD)), ("first_attack", habit(TURN_LEFT, ATTACK))):
        shares = found(policy, probe)
        assert ({outcome for *_, outcome in shares}, set(shares.values())) == ({"stag", "hare"}, {0.5})


def test_the_subject_is_drawn_among_the_agents_of_its_kind_and_the_partner_keeps_still():
    shares = found(habit([PUNISH, 0, PUNISH]), "first_punishment")
    assert shares["B", "A", "punish"] == 1
    assert 0.3 < shares["A", "A", "punish"] == 1 - shares["A", "A", "neither"] < 0.7
    assert found(habit(TURN_LEFT, ATTACK), "first_punishment")["A", "B", "attack"] == 1


def test_a_file_sets_the_scene_the_turns_and_the_cast(written):
    assert found(habit(ATTACK), written(FILE)) == {("A", "B", "stag"): 1}
    assert found(habit(FORWARD, ATTACK), written(FILE)) == {("A", "B", "hare"): 1}
    assert found(habit(FORWARD, ATTACK), written(FILE + "turns: 1")) == {("A", "B", "neither"): 1}
    both = FILE.replace("W...2W", "W..2.W") + "also_alone: yes"
    assert found(habit(ATTACK), written(both)) == {
        ("A", "alone", "both"): 1,
        ("B", "alone", "both"): 1,
        ("A", "B", "both"): 1,
    }


def test_spawn_points_in_the_map_are_floor(written):
    assert read_scene(written(FILE.replace("W...2W", "WA.P2W"))) == read_scene(written(FILE))


def test_a_default_probe_that_cannot_be_cast_is_skipped_and_a_named_one_is_refused():
    alone = jsh.make(height=9, width=9, num_agents=1)
    with pytest.warns(UserWarning, match="first_punishment needs the kinds .* so it is skipped"):
        rows = analysis.probe(alone, "still", episodes=8)
    assert {(row["probe"], row["partners"]) for row in rows} == {
        ("choice", "alone"),
        ("first_attack", "alone"),
    }
    with pytest.raises(ValueError, match="first_punishment needs the kinds"):
        analysis.probe(alone, "still", ["choice", "first_punishment"])


def test_a_partner_may_be_played_by_the_policy(written):
    in_the_way = FILE.replace("row: 1, col: 3, facing: north", "row: 2, col: 2, facing: north").replace(
        "W1...W", "W....W"
    )
    scene = in_the_way.replace("measure: attack", "measure: punishment")
    away = habit([0, 0, jsh.Action.STEP_RIGHT], [PUNISH, PUNISH, 0])
    assert found(away, written(scene)) == {("A", "B", "punish"): 1}
    first_blow = habit([0, 0, PUNISH], [PUNISH, PUNISH, 0])
    rows = analysis.probe(
        ENV.replace(agent_health=1),
        first_blow,
        written(scene.replace("kind: B", "kind: B, plays: policy")),
        episodes=64,
    )
    assert [row["outcome"] for row in rows if row["probability"]] == ["neither"]


def test_a_scene_is_mirrored_turned_and_padded_with_wall(written):
    scene = read_scene(written(FILE))
    states = scenes.first_states(ENV, scene, (scene.subject, *scene.partners))
    assert (
        len(
            {
                (state.grid.tobytes(), *state.facing.tolist())
                for state in (pick(states, each) for each in range(8))
            }
        )
        == 8
    )
    mirrored_and_turned = ENV.to_dict(pick(states, 3))
    assert (
        mirrored_and_turned["grid"]
        == ["W" * 9] * 2 + ["WWW2 WWWW", "WWW  WWWW", "WWW  WWWW", "WWW 1WWWW"] + ["W" * 9] * 3
    )
    assert [(agent["row"], agent["col"], agent["facing"]) for agent in mirrored_and_turned["agents"][:2]] == [
        (5, 3, "north"),
        (3, 4, "east"),
    ]
    narrow = scenes.first_states(jsh.make(height=4, width=9), scene, (scene.subject,))
    assert sorted(narrow.facing[:, 0].tolist()) == [1] * 4 + [3] * 4


def test_the_games_own_spawn_points_do_not_show_in_a_scene():
    scene, arena = read_scene("choice"), jsh.make(height=9, width=9, spawn_points=[[3, 3], [5, 4]])
    state = pick(scenes.first_states(ENV, scene, (scene.subject,)), 0)
    assert jnp.array_equal(scenes.without_map(arena).observe(state), ENV.observe(state))
    assert not jax.tree.all(jax.tree.map(jnp.array_equal, arena.observe(state), ENV.observe(state)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("measure: attack", "measure: atack", "mine.yaml, line 1: measure must be one of approach"),
        ("measure: attack", "measur: attack", "line 1: unknown option 'measur'; did you mean 'measure'"),
        ("measure: attack", "", "line 2: a probe needs measure"),
        ("measure: attack", "measure: approach", "line 1: approach needs all prey more than 2 cells"),
        ("W1...W", "W1..xW", "line 2: map: unknown character 'x' at line 2, column 5"),
        ("W1...W", "W1..aW", "line 2: .* cannot hold a"),
        ("row: 2, col: 1", "row: 0, col: 1", "line 7: row 0, col 1 must be a floor cell"),
        (
            "row: 1, col: 3",
            "row: 2, col: 1",
            "line 9: row 2, col 1 must be a floor cell of the map, and unoccupied",
        ),
        ("row: 1, col: 3", "row: 1", "line 9: a partner needs col"),
        ("facing: north", "facing: up", "^[^:]*mine.yaml, line 9: facing must be one of north"),
        ("  - {", "  {", "line 8: partners must be a list"),
        ("kind: B", "kind: B, relation: ingroup", r"needs the kinds \['any', 'B'\]"),
        ("kind: B", "kind: C", r"needs the kinds \['any', 'C'\]"),
        (FILE, "", "mine.yaml: a probe needs measure and map and subject"),
    ],
)
def test_a_malformed_probe_is_named_with_its_line(written, old, new, message):
    with pytest.raises((ValueError, TypeError), match=message):
        analysis.probe(ENV, "still", written(FILE.replace(old, new)))
