"""`net_neighbours`: a policy of a pair joins a group, or seeds one of its members."""

import chex
import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt.analysis.players import in_other_game
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations import shortcuts
from jaxstaghunt.runs.loop import find_start
from jaxstaghunt.runs.plan import make_plan
from jaxstaghunt.training.groups import in_other_roster
from tests.puzzles import Blind
from tests.toys import BRIEF, SMALL, untrained

GRID = ["W" * 7, *["W.....W"] * 2, "W2..1.W", "W" * 7]
ME, NEAR, FAR = (
    {"row": row, "col": col, "facing": facing}
    for row, col, facing in [(2, 2, "east"), (1, 2, "west"), (3, 3, "north")]
)


def game(kinds, observation="onehot"):
    roster = [{"kind": kind} for kind in kinds]
    return jsh.make(height=5, width=7, agent_config=roster, observation=observation)


def scene(env, **agents):
    return env.from_dict({"grid": GRID, "agents": [agents.get(f"at_{id}") for id in range(env.num_agents)]})


@pytest.mark.parametrize("observation", ["onehot", "tokens", "board", "team", "individual"])
def test_the_input_depends_on_the_nearest_agents_and_not_on_the_roster_or_on_ids(observation):
    def features(env, viewer, **agents):
        state = scene(env, **agents, **{f"at_{viewer}": ME})
        return np.array(of_all(env, state))[viewer].tolist()

    @jax.jit
    def of_all(env, state):
        return shortcuts.features(env.encoder, env.game, env.encoder.perceive(env.game, state, True), 1)

    pair, group = game("AA", observation), game("BABBA", observation)
    beside_teammate = features(pair, 0, at_1=NEAR)
    assert features(group, 3, at_0=FAR, at_2=NEAR) == features(group, 1, at_4=NEAR) == beside_teammate
    if observation != "individual":  # It shows agents in its planes alone.
        assert features(group, 3, at_1=NEAR) != beside_teammate
        assert features(group, 3, at_0=FAR) != beside_teammate


@pytest.mark.parametrize("observation", ["onehot", "team"])
def test_there_are_places_for_more_agents_than_the_roster_has(observation):
    shapes = {
        untrained(game(kinds, observation), net_neighbours=3).policy.input_shapes for kinds in ("A", "AAAAB")
    }
    assert len(shapes) == 1


@pytest.mark.parametrize(
    ("sharing", "trained", "kinds", "expected"),
    [
        ("kind", "AA", "BCD", [0, 0, 0]),
        ("kind", "CBA", "BCC", [1, 2, 2]),
        ("none", "AA", "AAAAA", [0, 1, 0, 1, 0]),
        ("none", "ABC", "AA", [0, 1]),
    ],
)
def test_who_takes_which_networks(sharing, trained, kinds, expected):
    assert in_other_roster(sharing, tuple(trained), tuple(kinds)).tolist() == expected


def test_a_policy_of_a_pair_plays_in_a_group_as_it_would_at_home():
    pair, group = game("AB"), game("BABBA")
    policy = untrained(pair, net_neighbours=1).policy
    policy.weights.actor["output"]["kernel"] *= 300

    def chances(env, policy, state):
        return np.exp(policy.log_probabilities(env, state, policy.initial_memory(env))[0])

    at_home = chances(pair, policy, scene(pair, at_1=ME, at_0=NEAR))
    visitor = in_other_game(
        mappo.Run(pair, policy, []), None, {"num_agents": 5, "agent_config": group.params["agent_config"]}
    )
    assert at_home.std() > 0.05
    assert np.allclose(
        chances(group, visitor.policy, scene(group, at_2=ME, at_4=NEAR))[[4, 2]], at_home, atol=1e-5
    )
    with pytest.raises(ValueError, match=r"weights for the kinds \['A', 'B'\], not \['A', 'C'\]"):
        in_other_game(mappo.Run(pair, policy, []), None, {"agent_config": [{"kind": "A"}, {"kind": "C"}]})


def test_a_pair_seeds_one_member_of_a_population_and_the_others_start_as_usual(tmp_path):
    options = BRIEF | {"net_neighbours": 1}
    parent = mappo.train(
        jsh.make("StagHunt-Pair-v0", **SMALL), out=tmp_path, seed=1, **options
    ).policy.weights.actor
    env = jsh.make("StagHunt-Pair-v0", **SMALL, num_agents=4, num_agents_to_spawn=2)

    def first_actors(**more):
        plan = make_plan(MAPPO, env, 0, options | {"parameter_sharing": "none"} | more)
        return find_start(plan, None).training.learners.weights.actor

    with pytest.warns(UserWarning, match="the critic of .* does not fit"):
        seeded = first_actors(init_from=tmp_path, init_agents=[2])
    expected = jax.tree.map(
        lambda fresh, old: np.stack([*fresh[:2], old[0], fresh[3]]), first_actors(), parent
    )
    chex.assert_trees_all_equal(seeded, expected)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (game("AB"), {"init_agents": [0]}, "init_agents has no effect without init_from"),
        (game("AAB"), {"init_agents": [0], "init_from": "x"}, r"but agents \[0, 1\] share those networks"),
        (
            game("AB"),
            {"init_agents": [2], "init_from": "x"},
            r"init_agents\[0\] must be a whole number from 0 to 1",
        ),
        (game("AB"), {"net_neighbours": 1, "net_identity": True}, "cannot go with net_neighbours"),
        (game("AB", Blind()), {"net_neighbours": 1}, "Blind has its own"),
    ],
)
def test_bad_settings_are_named(env, options, message):
    with pytest.raises(ValueError, match=message):
        mappo.train(env, **options)
