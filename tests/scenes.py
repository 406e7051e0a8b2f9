"""Hand-built scenes. All are padded with wall to one size, so that they share their compilations."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy.stats import chisquare

import jaxstaghunt as jsh
from jaxstaghunt._core.dice import as_key
from jaxstaghunt._core.options import is_traced
from jaxstaghunt.env import _step, with_encoder
from jaxstaghunt.rules import Gifts, Reputation, Rounds, Talk

NOOP, FORWARD, BACKWARD, STEP_LEFT, STEP_RIGHT, TURN_LEFT, TURN_RIGHT, ATTACK, PUNISH = range(9)
ARROWS = {"^": "north", ">": "east", "v": "south", "<": "west"}
HEIGHT, WIDTH, NUM_AGENTS = 7, 9, 3
KEY = jax.random.key(0)
RAW_KEY = np.asarray(jax.random.key_data(KEY))  # Scenes use this kind, which NumPy can make.
VIOLENT = np.array([1, 3, 1, 1, 1, 1, 1, 5, 4])  # The odds of each action in random play.
SOCIAL = Talk(radius=3), Gifts(2), Rounds(turns=3, by_choice=True), Reputation()
FREEZING = {
    "punishment": "freeze", "freeze_duration": 3, "agent_health": 1, "punish_shape": "box",
    "punish_victims": "first", "beam_length": 3, "beam_radius": 2, "beam_cooldown": 0, "attack_cooldown": 0,
}  # fmt: skip


@dataclasses.dataclass(frozen=True)
class _Blind(jsh.Encoder):
    def observe(self, game, state):
        return None

    def spec(self, game):
        return None


def blind(env):
    """The game without observations, which compiles sooner and is one program for every encoder."""
    return with_encoder(env, _Blind())


class Scene:
    """A picture whose arrows are agents, numbered in reading order. `.` is floor.

    `agents` adds snapshot keys to each agent, `traits` adds to `agent_config`, and `extra` to the snapshot.
    """

    def __init__(self, picture, *, agents=(), traits=(), extra=None, **params):
        rows = picture.split()
        self.size = len(rows), len(rows[0])
        placed = [
            {"row": row, "col": col, "facing": ARROWS[character]}
            for row, line in enumerate(rows)
            for col, character in enumerate(line)
            if character in ARROWS
        ]
        for agent, keys in zip(placed, agents, strict=False):
            agent.update(keys)
        grid = ["".join("." if c in ARROWS else c for c in row).ljust(WIDTH, "W") for row in rows]
        roster = [*traits, *[{}] * (NUM_AGENTS - len(traits))]
        self.env = jsh.make(height=HEIGHT, width=WIDTH, agent_config=roster, **params)
        self.state = self.env.from_dict(
            {
                "grid": grid + ["W" * WIDTH] * (HEIGHT - len(grid)),
                "agents": placed + [None] * (NUM_AGENTS - len(placed)),
                **(extra or {}),
            }
        )

    def play(self, *actions, order=(0, 1, 2)):
        """One turn, in id order unless told otherwise. Agents without an action wait, and none observes."""
        actions = [*actions, *[NOOP] * (NUM_AGENTS - len(actions))]
        key = jax.random.fold_in(RAW_KEY, self.state.turn)
        self.state, self.timestep = blind(self.env).step(key, self.state, actions, order=order)
        self.events = jax.tree.map(lambda leaf: leaf.tolist(), vars(self.timestep.events))
        self.reward = np.round(self.timestep.reward.tolist(), 4).tolist()
        return self

    def wait(self, turns):
        for _ in range(turns):
            self.play()
        return self

    def outcomes(self, *actions, count=4000):
        """The states and timesteps after one turn in random order, for many keys."""
        actions = jnp.array([*actions, *[NOOP] * (NUM_AGENTS - len(actions))])
        step = jax.vmap(blind(self.env).step, (0, None, None))
        return jax.device_get(step(jax.random.split(KEY, count), self.state, actions))

    @property
    def snapshot(self):
        return self.env.to_dict(self.state)

    @property
    def picture(self):
        """The rows now, with arrows for agents, `*` for beams on free cells and `:` for sand."""
        snapshot, arrows = self.snapshot, {facing: arrow for arrow, facing in ARROWS.items()}
        rows = [list(row.replace(" ", ".")) for row in snapshot["grid"]]
        for row, col in snapshot["attack_beams"] + snapshot["punish_beams"]:
            rows[row][col] = "*" if rows[row][col] in ".*" else rows[row][col]
        for sand in snapshot["sand"]:
            rows[sand["row"]][sand["col"]] = ":"
        for agent in snapshot["agents"]:
            if agent and agent["row"] is not None:
                rows[agent["row"]][agent["col"]] = arrows[agent["facing"]]
        return " ".join("".join(row[: self.size[1]]) for row in rows[: self.size[0]])


def resets(env, count=4000):
    return jax.device_get(jax.vmap(blind(env).reset)(jax.random.split(KEY, count)))


@functools.partial(jax.jit, static_argnames="turns")
def random_play(env, key, turns):
    """The states and timesteps of turns 1 to `turns` of a violent episode, as one program."""
    env, logits = blind(env), jnp.log(VIOLENT)

    def turn(state, keys):
        state, timestep = env.step(
            keys[0], state, jax.random.categorical(keys[1], logits, shape=(env.num_agents,))
        )
        return state, (state, timestep)

    reset_key, play_key = jax.random.split(key)
    return jax.lax.scan(turn, env.reset(reset_key)[0], jax.random.split(play_key, (turns, 2)))[1]


def stepped_play(env, seed, turns, state=None):
    """Like `random_play`, but a turn at a time with the program of `Scene.play`, and in NumPy arrays."""
    env, rng, played = blind(env), np.random.default_rng(seed), []
    reset_key, *keys = rng.integers(2**32, size=(1 + turns, 2), dtype=np.uint32)
    actions = rng.choice(len(VIOLENT), (turns, env.num_agents), p=VIOLENT / VIOLENT.sum()).astype(np.int32)
    orders = rng.random(actions.shape).argsort().astype(np.int32)
    state = env.reset(as_key(reset_key))[0] if state is None else state
    for key, chosen, order in zip(keys, actions, orders, strict=True):
        state, timestep = _step(env, key, state, chosen, order)  # The checks of `env.step` would cost more.
        played.append((state, timestep))
    return jax.tree.map(lambda *leaves: np.array(leaves), *played)


def network_inputs(env, state, turn_view=True):
    """All that a network is given of each agent's observation, as one vector."""
    percept = env.encoder.perceive(env.game, state, turn_view)
    planes = env.encoder.planes(env.game, percept).reshape(env.num_agents, -1)
    return jnp.concatenate([planes, env.encoder.features(env.game, percept)], axis=1)


def pick(tree, index):
    """Index every leaf. JAX would compile a program for each shape, so NumPy does it where it can."""

    def of_leaf(leaf):
        is_on_device = isinstance(leaf, jax.Array) and not is_traced(leaf) and not is_traced(index)
        if is_on_device and not jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return jax.device_put(np.asarray(leaf)[index])
        return leaf[index]

    return jax.tree.map(of_leaf, tree)


def assert_uniform(samples, expected_values):
    """Every expected value and no other occurs, with frequencies that a chi-squared test accepts."""
    values, counts = np.unique(np.asarray(samples), axis=0, return_counts=True)
    assert values.tolist() == sorted(expected_values)
    assert chisquare(counts).pvalue > 1e-4


def freezing(picture, **options):
    """One hit freezes the first agent in a box, for three turns, and nothing cools down."""
    return Scene(picture, **FREEZING | options)


def among_rules(picture, *, waiting=(), extra=None, rules=SOCIAL, **params):
    """A scene with all the rules that agents use. Those `waiting` follow the agents in the picture."""
    scene = Scene(picture, rules=list(rules), **{"num_agents_to_spawn": NUM_AGENTS} | params)
    snapshot = scene.snapshot | (extra or {})
    for agent in waiting:
        snapshot["agents"][agent] = {"row": None, "col": None, "facing": "north"}
    snapshot["round"] |= {"waiting": list(waiting)}
    scene.state = scene.env.from_dict(snapshot)
    return scene
