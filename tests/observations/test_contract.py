"""What every encoder promises, checked in crowded random play and on the geometry of every id."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.game import cells
from jaxstaghunt.game.constants import STAG, WALL
from jaxstaghunt.observations import ENCODERS
from tests.scenes import ATTACK, KEY, Scene, freezing, network_inputs, pick, resets, stepped_play

CROWDED = {
    "height": 6,
    "width": 8,
    "agent_config": [{"kind": kind} for kind in "ABACA"],
    "num_agents_to_spawn": 4,
    "resource_density": 0.3,
}
OPTIONS = [
    {"vision_radius": 1},
    {"vision_radius": 1, "rotate_view": True, "use_wounded_stag": True, "embedding_size": 1},
    {"vision_radius": 1, "hidden_identity": ["id", "kind", "facing"]},
    {"observation": "individual", "view": "minigrid", "see_through_walls": False},
    {"observation": "team"},
    {"observation": "tokens", "vision_radius": 1},
    {"observation": "board", "vision_radius": 1},
    {"observation": "board", "vision_radius": None},
    {"punishment": "freeze", "vision_radius": 1},
    {"punishment": "freeze", "observation": "team"},
    {"punishment": "freeze", "observation": "tokens", "vision_radius": 1},
    {"punishment": "freeze", "observation": "board", "vision_radius": 1},
]
# Every encoder meets the map of the Arena, and one open grid of an id's own.
OPEN_GRIDS = {
    "onehot": "StagHunt-v0",
    "individual": "StagHunt-Teams-IndObs-v0",
    "team": "StagHunt-Teams-IndObs-v0",
    "tokens": "StagHunt-Pair-v0",
    "board": "StagHunt-Pair-v0",
}
CASES = [("StagHunt-v0", CROWDED | options) for options in OPTIONS] + [
    (id, {"observation": name}) for name in ENCODERS for id in (OPEN_GRIDS[name], "StagHunt-Arena-v0")
]
CASES += [("StagHunt-Groups-v0", {}), ("StagHunt-Village-v0", {})]
GLOBAL_KEYS = ("alive", "teammate", "enemies", "game_type", "can_hunt", "step_count")


def case_name(case):
    return "-".join([case[0], *(str(value) for key, value in case[1].items() if key not in CROWDED)])


@functools.cache
def crowded_states(punishment):
    env = jsh.make(agent_health=1, punishment=punishment, **CROWDED)
    episodes = [stepped_play(env, seed, 50)[0] for seed in range(20)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *episodes)


@functools.cache
def scrambled_states(id):
    """First states with beams, wounds, catches and absent or frozen agents, without compiling a turn."""
    env, rng = jsh.make(id), np.random.default_rng(0)
    states = resets(env, 1000)[0]
    is_out = states.spawned & (rng.random(states.spawned.shape) < 0.2)
    is_out[np.arange(1000), states.spawned.argmax(axis=1)] = False
    beams = rng.choice([0, 0, cells.ATTACK_BEAM, cells.PUNISH_BEAM], states.words.shape)
    damage = (states.words == STAG) * rng.integers(2, size=states.words.shape)
    changes = {
        "words": np.where(states.words == WALL, WALL, cells.pack(states.words, damage) | beams),
        "health": np.where(is_out, 0, states.health),
        "turn": rng.integers(env.params["max_turns"] + 1, size=1000),
        **{name: rng.integers(3, size=is_out.shape) * states.spawned for name in ("stags", "hares")},
    }
    if env.game.freezes:
        changes["frozen_for"] = 2 * is_out
    else:
        changes["cell"] = np.where(is_out, env.game.outside, states.cell)
    return states.replace(**{name: values.astype(np.int32) for name, values in changes.items()})


@pytest.fixture(scope="module", params=CASES, ids=case_name)
def played(request):
    """An environment, and 1,000 states with their observations. Encoders share the states."""
    id, params = request.param
    env = jsh.make(id, agent_health=1, **params)
    is_crowded = params.keys() >= CROWDED.keys()
    states = crowded_states(env.game.punishment) if is_crowded else scrambled_states(id)
    assert (states.spawned & ~states.can_act).any()
    return env, states, observe_each(env, states)


def observe_each(env, states):
    return jax.device_get(jax.vmap(env.observe)(states))


def assert_within(batch, specs, arrays):
    def check(spec, values):
        assert (values.shape, values.dtype) == ((*batch, *spec.shape), spec.dtype)
        assert ((spec.low <= values) & (values <= spec.high)).all()

    jax.tree.map(check, specs, arrays)


def test_the_cases_cover_the_geometry_of_every_id():
    geometries = [
        {jax.tree.structure(jsh.make(id).game) for id in ids} for ids in (jsh.registered_ids(), dict(CASES))
    ]
    assert geometries[0] == geometries[1]


def test_values_keep_to_their_specs(played):
    env, states, observations = played
    assert_within((1000, env.num_agents), env.observation_spec, observations)
    assert_within((1000,), env.global_state_spec, jax.device_get(jax.vmap(env.global_state)(states)))
    flat = jax.eval_shape(env.flatten, observations)
    assert (flat.shape[:-1], flat.dtype) == ((1000, env.num_agents), np.float32)


def test_an_absent_agent_is_blank(played):
    env, states, observations = played
    parts = observations if isinstance(observations, dict) else {env.params["observation"]: observations}
    for name, part in parts.items():
        if name not in GLOBAL_KEYS:
            assert (part[~states.active] == {"tokens": 255, "board": 5}.get(name, 0)).all()


def reach(params):
    if "view_size" in params:
        return params["view_size"] - 1 if params["view"] == "minigrid" else params["view_size"] // 2
    return 99 if params["vision_radius"] is None else params["vision_radius"]


def test_nothing_out_of_view_leaks_in(played):
    env, states, observations = played
    rng, viewers = np.random.default_rng(0), states.active.argmax(axis=1)
    position, height, width = np.asarray(states.position), *states.shape
    own = position[np.arange(1000), viewers][:, None]
    far_cells = np.abs(np.argwhere(np.ones((height, width))) - own).max(axis=-1) > reach(env.params)
    far_cells = np.pad(far_cells, [(0, 0), (0, states.words.shape[1] - height * width)])
    others = np.arange(env.num_agents) != viewers[:, None]
    far = others & (~states.active | (np.abs(position - own).max(axis=-1) > reach(env.params)))
    if env.params["observation"] == "team":
        far &= env.game.agent_config.kind_ids != env.game.agent_config.kind_ids[viewers][:, None]

    # Far cells and far agents take what another state holds; so does what nobody can see of the others.
    other = pick(states, rng.permutation(1000))
    moved = np.where(far_cells.any(axis=1), (far_cells * rng.random(far_cells.shape)).argmax(axis=1), 0)
    changed = states.replace(
        length=other.length + 7,
        words=np.where(far_cells, other.words, states.words),
        cell=np.where(far & states.active, moved[:, None], states.cell).astype(np.int32),
        health=np.where(far & states.active, 9, states.health),
        **{
            name: np.where(far, getattr(other, name), getattr(states, name))
            for name in ("facing", "stags", "hares")
        },
        **{
            name: np.where(others, getattr(other, name), getattr(states, name))
            for name in ("attack_cooldown", "pending_reward", "last_action", "last_reward", "interacted")
        },
    )
    if env.game.freezes:
        changed = changed.replace(frozen_for=np.where(far & states.active, other.frozen, states.frozen))
    after, index = observe_each(env, changed), (np.arange(1000), viewers)
    chex.assert_trees_all_equal(pick(after, index), pick(observations, index))


def classes(rows):
    """For each row, the index of the first that equals it."""
    first = {}
    return [first.setdefault(row.tobytes(), index) for index, row in enumerate(rows + 0.0)]


@pytest.mark.parametrize("played", CASES[: len(OPTIONS)], ids=case_name, indirect=True)
def test_the_networks_input_tells_apart_just_what_the_observation_does(played):
    env, states, _ = played
    states = states.replace(turn=states.turn % 2)  # With fewer turns, more observations repeat.
    twins = states.replace(beam_cooldown=np.roll(states.beam_cooldown, 1), length=states.length + 1)

    def rows(function):
        """A row for each agent on the grid, in the states and then in their twins."""
        halves = [
            [np.asarray(leaf)[states.active] for leaf in jax.tree.leaves(function(each))]
            for each in (states, twins)
        ]
        return np.vstack([np.hstack([leaf.reshape(len(leaf), -1) for leaf in half]) for half in halves])

    seen = classes(rows(functools.partial(observe_each, env)))
    both = jax.jit(
        jax.vmap(lambda state: [network_inputs(env, state, turn_view) for turn_view in (False, True)])
    )
    for inputs in np.hsplit(rows(both), 2):
        assert classes(inputs) == seen
        assert np.abs(inputs).max() < 3  # No category is fed as a magnitude.


@pytest.mark.parametrize("observation", ENCODERS)
def test_turn_view_gives_the_network_one_input_for_a_turned_scene(observation):
    env = jsh.make(map=["....."] * 5, num_agents=2, observation=observation)
    both = jax.jit(
        lambda state: {turn_view: network_inputs(env, state, turn_view) for turn_view in (False, True)}
    )

    def inputs(picture, turn_view):
        scene = Scene(picture).snapshot
        state = env.from_dict({"grid": [row[:5] for row in scene["grid"][:5]], "agents": scene["agents"][:2]})
        return np.asarray(both(state)[turn_view])[0]

    north, east = "..... .12.. ..^.. .W.>. .....", "..... .W.1. ..>2. .v... ....."
    # Only the viewer's own compass facing tells them apart: one unit off, and another on.
    assert (inputs(north, True) != inputs(east, True)).sum() == 2
    assert (inputs(north, False) != inputs(east, False)).sum() > 2


@pytest.mark.parametrize("observation", ["onehot", "tokens", "board"])
def test_the_shared_global_state_holds_the_grid_and_the_agents_but_not_the_turn(observation):
    scene = Scene("W12 .>v", agents=[{}, {"health": 2}], observation=observation).play(ATTACK)
    seen = scene.env.global_state(scene.state)
    assert (seen["grid"][0, :3].tolist(), seen["damage"][0, :3].tolist()) == ([1, 2, 0], [0, 1, 0])
    assert {name: seen[name].tolist() for name in seen.keys() - {"grid", "damage"}} == {
        "position": [[1, 1], [1, 2], [-1, -1]],
        "facing": [1, 2, 0],
        "health": [5, 2, 0],
        "attack_cooldown": [1, 0, 0],
        "beam_cooldown": [0, 0, 0],
        "turns_away": [0, 0, 0],
        "pending_reward": [0, 1.5, 0],
        "spawned": [True, True, False],
    }
    chex.assert_trees_all_equal(
        seen, scene.env.global_state(scene.env.from_dict(scene.snapshot | {"turn": 30}))
    )


def frozen_cells(seen):
    planes = seen[:-16].reshape(-1, 3, 3)
    assert (len(planes), planes[-2:].sum(axis=0).min()) == (10 + 4 + 2 + 5 + 2, 1)
    return np.argwhere(planes[-2]).tolist()


@pytest.mark.parametrize(
    ("options", "read", "expected"),
    [
        ({"vision_radius": 1, "hidden_identity": "id"}, frozen_cells, [[[1, 2]], [[1, 1]], [[1, 0]]]),
        (
            {"observation": "individual"},
            lambda seen: [seen["frozen"], *seen["image"][1, [0, 2], 2]],
            [[0, 0, 23], [1, 3, 3], [0, 23, 0]],
        ),
        ({"observation": "team"}, lambda seen: seen["teammate_frozen"].tolist(), [[1, 0], [0, 0], [0, 1]]),
        (
            {"observation": "tokens", "vision_radius": 1},
            lambda seen: [value for at, feature, value in seen if at == 17 and feature in (2, 3)],
            [[0, 1], [1, 0], [0, 1]],
        ),
        (
            {"observation": "board", "vision_radius": 1},
            lambda seen: np.argwhere(seen["frozen"]).tolist(),
            [[[0, 1]], [[0, 1]], [[0, 1]]],
        ),
    ],
)
def test_every_encoder_shows_who_is_frozen_and_the_global_state_for_how_long(options, read, expected):
    scene = freezing("^^^", agents=[{}, {"frozen": 2}], **options)
    seen = jax.device_get(scene.env.observe(scene.state))
    assert [read(pick(seen, agent)) for agent in range(3)] == expected
    assert scene.env.global_state(scene.state)["frozen"].tolist() == [0, 2, 0]


@pytest.mark.parametrize("observation", ENCODERS)
@pytest.mark.parametrize("x64", [False, True])
def test_one_agent_on_a_grid_narrower_than_its_view_keeps_its_dtypes(observation, x64):
    with (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(x64):
        env = jsh.make(height=5, width=5, num_agents=1, observation=observation)
        batch = jsh.VectorEnv(env, 2)
        start = jax.eval_shape(batch.reset, KEY)
        stepped = jax.eval_shape(batch.step, KEY, start[0], jnp.zeros((2, 1), int))
        chex.assert_trees_all_equal_shapes_and_dtypes(start, stepped)
        state = env.from_dict({"grid": ["..1.."] * 5, "agents": [{"row": 1, "col": 1, "facing": "east"}]})
        assert_within((1,), env.observation_spec, jax.device_get(env.observe(state)))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"observation": "individual", "view_size": 4}, "view_size must be odd, not 4"),
        ({"observation": "team", "see_through_walls": False}, "see_through_walls can be false only with"),
        ({"observation": "team", "view": "wide"}, "view must be one of centered, minigrid"),
        ({"observation": "tokens", "vision_radius": 8}, "vision_radius must be a whole number from 0 to 7"),
        ({"observation": "tokens", "vision_radius": None}, "vision_radius must be"),
        ({"observation": "tokens", "num_tokens": 0}, "num_tokens must be"),
        (
            {"observation": "team", "vision_radius": 2},
            "vision_radius is an option of onehot, tokens, board, not of team",
        ),
        ({"view_size": 3}, "view_size is an option of individual, team, not of onehot"),
        (
            {"observation": "board", "num_agents": 247, "width": 50},
            "num_agents is 247, but the bytes of board hold 246",
        ),
    ],
)
def test_a_bad_option_is_refused_by_name(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jsh.make(**params)


def test_bounds_follow_the_games_parameters_and_are_the_widest_while_those_are_traced():
    roster = [{"kind": "A", "hare_reward": -4}, {"kind": "A"}]
    env = jsh.make(observation="board", agent_config=roster, stag_reward=12, max_turns=9, area_attack=False)

    def bounds(env):
        names = "resource_health", "resource_value", "step_count", "attack_range"
        specs = [*(env.observation_spec[name] for name in names), env.global_state_spec["damage"]]
        return np.array([(spec.low, spec.high) for spec in specs], np.float32)

    assert bounds(env).tolist() == [[0, 2], [-4, 12], [0, 9], [0, 3], [0, 1]]
    assert bounds(env.replace(hare_health=7))[0].tolist() == [0, 7]
    assert jax.jit(bounds)(env).tolist() == [[0, 255], [-np.inf, np.inf], [0, 1e9], [0, 3], [0, 254]]
    images = (
        jsh.make(observation="individual", **params).observation_spec["image"]
        for params in ({}, {"punishment": "freeze"}, {"stag_health": 200})
    )
    assert [image.high.tolist() for image in images] == [[10, 5, 103], [10, 5, 123], [10, 5, 199]]
