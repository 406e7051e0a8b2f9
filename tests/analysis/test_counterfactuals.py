import jax.numpy as jnp
import pytest

from jaxstaghunt import analysis
from jaxstaghunt.acting.interface import as_policy
from tests.scenes import ATTACK, NOOP, PUNISH, Scene

# Agent 1 will take the hare, too far off for agent 0 to share, unless it is removed first.
SCENE = Scene(">..>...2.", agent_health=1, resource_respawn="off", max_turns=6, beam_cooldown=9)
SCENE.state = SCENE.env.edit(SCENE.state, attack_cooldown=jnp.array([9, 0, 0]))


class Countdown:
    """Agent 1 walks while its memory is above 0, and then strikes."""

    def initial_memory(self, env):
        return jnp.int32(2)

    def act(self, key, env, state, memory):
        return jnp.array([NOOP, jnp.where(memory > 0, 1, ATTACK), NOOP]), memory - 1


POLICY = as_policy(Countdown())


def differences(change, policy=POLICY, state=SCENE.state, **options):
    rows = analysis.what_if(SCENE.env, policy, state, change, episodes=256, **options)
    return [
        (round(row["difference"], 4), *(round(end, 4) for end in row["difference_interval"])) for row in rows
    ]


@pytest.mark.parametrize("change", [None, {}, SCENE.state, {"grid": SCENE.state.grid}])
def test_no_change_makes_no_difference_at_all(change):
    rows = analysis.what_if(SCENE.env, "random", SCENE.state, change, episodes=256)
    assert [(row["agent"], row["difference"], row["difference_interval"]) for row in rows] == [
        (0, 0, [0, 0]),
        (1, 0, [0, 0]),
    ]
    assert rows[1]["mean_return_interval"][0] < rows[1]["baseline_return_interval"][1]


def test_an_edit_makes_its_known_difference():
    bare = jnp.where(SCENE.state.grid == 3, 0, SCENE.state.grid)
    expected = [(0, 0, 0), (-3, -3, -3)]
    assert (
        differences({"grid": bare}) == differences(lambda state: SCENE.env.edit(state, grid=bare)) == expected
    )


def test_a_punishment_costs_its_price_and_lands_if_it_comes_before_the_step():
    (own, *_), (other, low, high) = differences({0: PUNISH})
    assert (own, other) == (-0.1, pytest.approx(-1.5, abs=0.4))
    assert high - low == pytest.approx(2 * 1.97 * 1.5 / 16, abs=0.01)
    assert differences({0: PUNISH, 1: NOOP}, baseline={0: PUNISH})[1] == pytest.approx(
        (-3 - other, -3 - high, -3 - low)
    )


def test_it_starts_from_the_memory_that_it_is_given_and_needs_one_in_mid_episode():
    bare, later = {"grid": SCENE.state.grid * (SCENE.state.grid < 2)}, SCENE.env.edit(SCENE.state, turn=1)
    assert [differences(bare, state=later, memory=jnp.int32(left))[1][0] for left in (2, 1)] == [-3, 0]
    with pytest.raises(ValueError, match="memory must be given after turn 1"):
        differences(bare, state=later)
    assert differences(None, "random", later)[1] == (0, 0, 0)  # It has none to give.


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({0: ATTACK}, {}, "change has agent 0 ATTACK, which it may not do now"),
        ({3: NOOP}, {}, "an agent in change must be a whole number from 0 to 2"),
        (None, {"baseline": {0: 9}}, "an action in baseline must be"),
        ({"health": [1, 1, 1]}, {}, r"impossible edit: health\[2\]"),
        ({"turn": 6}, {}, "the episode is over"),
        (lambda state: None, {}, "change must be a dict, a state, or a function"),
        (None, {"memory": jnp.zeros(3)}, "memory must be what this policy's act returns"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        differences(change, **options)
