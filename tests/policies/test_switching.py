"""A switching partner: what its script is told, on hand-built scenes, and what it then does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt.acting.switching import Glance, Witnessed, witnessed
from jaxstaghunt.acting.tempers import Mood, Temper
from jaxstaghunt.policies import sight
from tests.scenes import ATTACK, BACKWARD, FORWARD, NOOP, PUNISH, Scene

NOTHING = dict.fromkeys(Witnessed._fields, 0)
witnessed = jax.jit(witnessed, static_argnames="radius")


def seen(picture, *actions, radius=4, **params):
    """All that each agent has witnessed in one turn, apart from its number and its pay."""
    scene = Scene(picture, **params)
    before = Glance.at(scene.state)
    facts = witnessed(scene.env.game, scene.play(*actions).state, before, radius)._asdict()
    shown = {name: values.tolist() for name, values in facts.items() if name not in ("turn", "reward")}
    return {name: list(map(int, values)) for name, values in shown.items() if any(values)}


@pytest.mark.parametrize("respawn", ["elsewhere", "in_place", "off"])
@pytest.mark.parametrize(
    ("picture", "actions", "facts"),
    [
        (">2..^", [ATTACK], {"saw_hares_taken": [0, 1, 0]}),
        (">2..2< ..^...", [ATTACK, ATTACK], {"saw_hares_taken": [0, 0, 2]}),
        (">1..^", [ATTACK], {"saw_stag_struck": [0, 1, 0]}),
        (">12.^", [ATTACK], {}),
        (">W2.^", [ATTACK], {}),
        (">...^", [ATTACK], {}),
        (">1<", [NOOP], {"stag_is_cornered": [1, 1, 0]}),
        (">1..1<", [NOOP], {}),
        (">1< ... .v.", [ATTACK, ATTACK], {"felled_stag": [1, 1, 0], "saw_stag_struck": [1, 1, 1]}),
        (">.^", [PUNISH], {"was_punished": [0, 1, 0]}),
    ],
)
def test_an_agent_witnesses_what_is_done_in_its_view(picture, actions, facts, respawn):
    assert seen(picture, *actions, resource_respawn=respawn) == facts


@pytest.mark.parametrize(
    ("picture", "move"),
    [
        (">2...^", NOOP),  # The hare is in view, but the hunter is not.
        ("2<...^", NOOP),  # The hunter is, but the hare is not.
        (">2...<", FORWARD),  # It came too late.
        (">2..<.", BACKWARD),  # It left too soon.
    ],
)
def test_it_witnesses_nothing_unless_it_sees_both_the_doer_and_the_prey_throughout(picture, move):
    assert seen(picture, ATTACK, move) == {}
    assert seen(picture, ATTACK, move, radius=5) == {"saw_hares_taken": [0, 1, 0]}


def choices(temper, turns):
    """`s` or `h` for each turn. A turn is a dict of what was witnessed."""
    mood, letters = Mood(), ""
    for turn, facts in enumerate(turns):
        told = {name: np.array(value, bool) for name, value in (NOTHING | facts).items()}
        numbers = {"turn": np.int32(turn), "saw_hares_taken": np.int32(facts.get("saw_hares_taken", 0))}
        chance, mood = temper(Witnessed(**told | numbers), mood)
        letters += "hs"[int(chance)]
    return letters


FELLED, HARE = {"felled_stag": 1}, {"saw_hares_taken": 1}


@pytest.mark.parametrize(
    ("temper", "turns", "expected"),
    [
        (Temper(), [{}, HARE, {"was_punished": 1}, {"stag_is_cornered": 1}], "ssss"),
        (Temper(first_turn=1, last_turn=3), [{}] * 4, "hssh"),
        (Temper(patience=2), [{}, {}, {}, FELLED, {}], "sshhh"),
        (Temper(patience=2), [{}, {}, FELLED, {}, {}], "ssssh"),
        (Temper(tolerance=2), [{}, HARE, FELLED, HARE, FELLED], "ssshh"),
        (Temper(needs_showing=True), [{}, {"was_punished": 1}, {"saw_stag_struck": 1}, {}], "hhss"),
        (Temper(needs_punishing=True), [{}, {"saw_stag_struck": 1}, {"was_punished": 1}, {}], "hhss"),
        (Temper(desertion=2), [{}, {"stag_is_cornered": 1}, {}, {}], "shhs"),
    ],
)
def test_a_temper_switches_in_the_turn_that_its_numbers_say(temper, turns, expected):
    assert choices(temper, turns) == expected


# There is nothing to hunt, and each attack costs 1. So a return counts the turns of the first skill.
BARE = {"map": ["P.P"], "max_turns": 6, "attack_cost": 1, "attack_cooldown": 0, "vision_radius": 1}


def attacker(key, env, state):
    return jnp.full(env.num_agents, ATTACK)


def earned(policy):
    return analysis.evaluate(jsh.make("StagHunt-Pair-v0", **BARE), policy, episodes=256)["mean_return"]


def test_a_users_script_has_a_memory_for_each_agent_and_plays_as_it_is_at_each_call():
    budget = {"most": 2}

    def thrifty(witnessed, spent):
        return spent - witnessed.reward < budget["most"], spent - witnessed.reward

    partner = policies.switching(attacker, "still", thrifty, 0)
    assert earned(partner) == -2
    budget["most"] = 4
    assert earned(partner) == -4


def test_a_script_may_give_a_chance_and_the_probabilities_are_those_of_the_mixture():
    assert earned(policies.switching(attacker, "still", lambda _, memory: (0.25, memory))) == pytest.approx(
        -1.5, abs=0.15
    )
    env = jsh.make("StagHunt-Pair-v0", **BARE)
    partner = policies.switching("random", "still", lambda _, memory: (0.9, memory))
    table, _ = partner.log_probabilities(env, env.reset(jax.random.key(0))[0], partner.initial_memory(env))
    assert np.exp(table[0]) == pytest.approx([0.2] + [0.1] * 8)


@pytest.mark.parametrize(
    ("script", "error", "message"),
    [
        (
            lambda seen, memory: seen.felled_stag,
            TypeError,
            "must return .the chance of hunting stags",
        ),
        (lambda seen, memory: (jnp.ones(2), memory), TypeError, "for one agent"),
        (lambda seen, memory: (jnp.nan, memory), ValueError, "script's chance"),
        (lambda seen, memory: (2, memory), ValueError, "script's chance"),
        (3, TypeError, "script must be a function"),
    ],
)
def test_a_faulty_script_is_refused(script, error, message):
    with pytest.raises(error, match=message):
        earned(policies.switching("still", "still", script))


def test_the_skills_take_an_encoders_options():
    env = jsh.make("StagHunt-Dilemma-v0", hidden_identity=["facing"])
    own = policies.switching("cooperator-v0", "defector-v0", lambda _, memory: (True, memory))
    for partner in own, policies.player("impatient-v0"), policies.player("practice-v1/noisy"):
        skills = sight._members(sight.in_game(env, partner))
        assert {each.encoder.hidden_identity for each in skills} == {("facing",)}
        with pytest.raises(ValueError, match="vision_radius would change the layout"):
            sight.in_game(jsh.make("StagHunt-Dilemma-v0", vision_radius=2), partner)
