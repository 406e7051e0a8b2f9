"""Agents in ordinary Python play as compiled ones do, each episode with agents of its own."""

import itertools
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis, mappo, policies
from jaxstaghunt.adapters.gymnasium import SeatVectorEnv
from jaxstaghunt.cli import main
from jaxstaghunt.observations.words import in_words
from tests.scenes import ATTACK, KEY, NOOP, Scene, pick
from tests.toys import BRIEF, SMALL

GAME = SMALL | {"max_turns": 8, "random_max_turns": True, "agent_health": 1, "respawn_lag": 2}
ENV = jsh.make("StagHunt-Pair-v0", **GAME)
SUITE = {
    "env": "StagHunt-Pair-v0",
    "params": GAME,
    "scenarios": [
        {"name": "a", "partners": ["random", "still"], "floor": 0, "ceiling": 1, "anchors": "chosen"}
    ],
}
WEIGHTS = np.random.default_rng(0).integers(0, 9, ENV.encoder.spec(ENV.game).shape)


def choice(observation, action_mask, total):
    """The action depends on all that the agent has seen, and on its mask."""
    total = total + (observation == 1) @ WEIGHTS
    return ((total[..., None] + np.arange(9) * 4) % 9 * action_mask + action_mask).argmax(-1), total


class Agent:
    def __init__(self, *count):
        self.total = np.zeros(count, int)

    def act(self, observation, action_mask):
        assert type(observation) is type(action_mask) is np.ndarray
        action, self.total = choice(observation, action_mask, self.total)
        return action


COMPILED = policies.from_observations(lambda key, *rest: choice(*rest), np.zeros(2, np.int32))


def what_if(policy):
    return analysis.what_if(ENV, policy, ENV.reset(KEY)[0], {0: ATTACK}, episodes=8)


ANALYSES = {
    "evaluate": lambda policy: analysis.evaluate(ENV, policy, episodes=8),
    "seated": lambda policy: analysis.evaluate(ENV, policies.seated(["random", policy]), episodes=8),
    "score": lambda policy: analysis.score(policy, SUITE, episodes=8)["scenarios"],
    "crossplay": lambda policy: analysis.crossplay(ENV, {"own": policy, "random": "random"}, episodes=8),
    "dilemma": lambda policy: analysis.dilemma(ENV, cooperator=policy, defector="still", episodes=8)[
        "schelling"
    ],
    "events": lambda policy: analysis.events(ENV, policy, episodes=8),
    "what_if": what_if,
    "rollout": lambda policy: policies.rollout(ENV, policy).states.position.tolist(),
    "record": lambda policy: policies.record(ENV, policy, episodes=8)["action"].tolist(),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_the_same_agent_gets_exactly_the_same_results_in_python_and_compiled(name):
    expected = ANALYSES[name](COMPILED)
    for batched in False, True:
        assert ANALYSES[name](policies.from_python(Agent, batched=batched)) == expected


def test_it_is_probed_in_scenes_of_any_size():
    class Attacker:
        def act(self, observation, action_mask):
            return ATTACK

    python, compiled = policies.from_python(Attacker), lambda key, env, state: state.facing * 0 + ATTACK
    env = jsh.make("StagHunt-Pair-v0")
    rows = [analysis.probe(env, each, "first_attack", episodes=4) for each in (python, compiled)]
    assert rows[0] == rows[1]


def test_each_seat_of_each_episode_has_a_new_agent_which_is_asked_once_a_turn_until_the_end():
    made = []

    class Counter:
        def __init__(self):
            self.turns = 0
            made.append(self)

        def act(self, observation, action_mask):
            self.turns += 1
            return NOOP

    counts = policies.record(ENV, policies.from_python(Counter), episodes=8)["counts"]
    assert [agent.turns for agent in made] == counts.sum(axis=1).ravel().tolist()
    assert len({agent.turns for agent in made}) > 1


def failing_in(episode, turn, fault):
    numbers = itertools.count()

    class Failing:
        def __init__(self):
            self.number, self.turns = next(numbers), itertools.count(1)

        def act(self, observation, action_mask):
            return fault() if (self.number, next(self.turns)) == (2 * episode + 1, turn) else NOOP

    return policies.from_python(Failing)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: {}["x"], "it raised KeyError: 'x'"),
        (lambda: 9, "act gave 9, which is not from 0 to 8"),
        (lambda: -1, "act gave -1"),
        (lambda: 2**32 + 1, "act gave 4294967297"),
        *[(lambda bad=bad: bad, "act must give a whole number") for bad in (1.5, None, "1", True, [1, 2])],
    ],
)
def test_a_fault_names_its_episode_and_turn(fault, message):
    with pytest.raises(
        (RuntimeError, ValueError), match=f"Failing in seat 1: in turn 1 of episode 5, {message}"
    ):
        analysis.evaluate(ENV, failing_in(5, 1, fault), episodes=8)


def test_where_it_cannot_play_it_is_refused():
    with pytest.raises(TypeError, match="Agent is from_python, so it cannot be compiled"):
        mappo.train(ENV, partners={1: policies.from_python(Agent)}, **BRIEF)
    with pytest.raises(TypeError, match="must make an object with the method act"):
        analysis.evaluate(ENV, policies.from_python(dict), episodes=8)
    with pytest.raises(ValueError, match="text describes the onehot view"):
        analysis.evaluate(jsh.make(observation="team"), policies.from_python(Agent, text=True), episodes=8)


class Opener:
    """It attacks in an episode's first turn only."""

    def __init__(self):
        self.actions = itertools.chain([ATTACK], itertools.repeat(NOOP))

    def act(self, observation, action_mask):
        return next(self.actions)


def test_as_a_gymnasium_partner_it_starts_afresh_with_each_episode():
    env = jsh.make("StagHunt-Pair-v0", map=["P.P"], max_turns=2, attack_cooldown=0, vision_radius=1)
    envs, actions = SeatVectorEnv(env, num_envs=2, partners=policies.from_python(Opener)), []
    envs.reset(seed=0)
    for _ in range(5):
        envs.step(np.zeros(2, int))
        actions.append(envs._seat.episodes.state.last_action[:, 1].tolist())
    assert [actions[step] for step in (0, 1, 3, 4)] == [[ATTACK] * 2, [NOOP] * 2] * 2


def test_a_command_films_and_records_a_plugins_agent_that_reads(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "from jaxstaghunt import policies\n"
        "class Reader:\n"
        "    def act(self, text, action_mask):\n"
        "        return 7 if 'Hares: 1 ' in text and action_mask[7] else 6\n"
        "reader = policies.from_python(Reader, text=True)\n"
    )
    game = "reader --plugin mine.py --env StagHunt-Pair-v0 --map P2WWWP --max-turns 6 --json"
    assert main(f"render {game} --tile 8".split()) == 0
    assert max(json.loads(capsys.readouterr().out)["returns"]) > 0
    assert main(f"record {game} --episodes 2 --out play.npz".split()) == 0
    assert np.load("play.npz")["action"].shape == (2, 6, 2)


def told(picture, **params):
    scene = Scene(picture, **{"vision_radius": 2} | params)
    env, encoder = scene.env, scene.env.encoder.compact()
    seen = jax.device_get(pick(encoder.observe(env.game, scene.state), 0))
    return in_words(env.game, encoder, seen["field"], seen["status"], env.action_mask(scene.state)[0])


def test_the_text_of_a_scene():
    assert told("..1... .2>.v. ......", disabled_actions=["PUNISH"]).splitlines() == [
        "You are agent 0 of kind A, in row 1 and column 2, facing east.",
        "Stags that you have felled: 0. Hares: 0.",
        "Your view, with north at the top (@ you, A another agent, S stag, H hare, # wall, . floor):",
        "# # # # #",
        ". . S . .",
        ". H @ . A",
        ". . . . .",
        "# # # # #",
        "You see agent 1 of kind A, 2 ahead, facing to your right.",
        "Stags: 1 to your left.",
        "Hares: 1 behind.",
        "Allowed actions: 0 NOOP, 1 FORWARD, 2 BACKWARD, 3 STEP_LEFT, 4 STEP_RIGHT, 5 TURN_LEFT, "
        "6 TURN_RIGHT, 7 ATTACK",
    ]


def test_the_text_tells_nothing_that_is_out_of_sight_or_hidden():
    assert told(">..1..v") == told(">..2.^.") != told(">.1...v")
    hidden = {"hidden_identity": ["id", "kind", "facing"]}
    assert told(">.v", traits=[{}, {"kind": "B"}], **hidden) == told(
        ">.<", traits=[{}, {}, {"kind": "B"}], **hidden
    )
    assert told(">.v") != told(">.<")
