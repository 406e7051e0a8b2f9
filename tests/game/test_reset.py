import itertools

import numpy as np
import pytest
from scipy import ndimage

import jaxstaghunt as jsh
from tests.scenes import KEY, assert_uniform, blind, resets

SMALL = {"height": 5, "width": 6}
FLOOR = [[row, col] for row in range(1, 4) for col in range(1, 5)]


def test_a_fresh_episode():
    env = jsh.make("StagHunt-Pair-v0", resource_density=0, random_agent_spawning=False, **SMALL)
    state, timestep = blind(env).reset(KEY)
    snapshot = env.to_dict(state)
    assert snapshot["grid"] == ["WWWWWW", "W    W", "W    W", "W    W", "WWWWWW"]
    assert (snapshot["turn"], snapshot["length"], state.health.tolist()) == (0, 50, [5, 5])
    assert (timestep.reward.tolist(), timestep.truncated, timestep.terminated) == ([0, 0], False, False)
    assert timestep.action_mask.all()


def test_the_spawned_subset_its_cells_and_its_facings_are_uniform_and_independent():
    states, timesteps = resets(jsh.make(**SMALL), 8000)
    active = np.asarray(timesteps.active)
    assert_uniform(active, [[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    cells = np.asarray(states.position)[active].reshape(-1, 4)
    assert_uniform(cells, [one + other for one, other in itertools.permutations(FLOOR, 2)])
    facings = np.column_stack([active.argmin(axis=1), np.asarray(states.facing)[active].reshape(-1, 2)])
    assert_uniform(facings, [list(each) for each in itertools.product(range(3), range(4), range(4))])
    assert (np.asarray(states.position)[~active] == -1).all()


def test_densities_hold_and_are_independent():
    # If two draws shared a key, species would follow the site, or resources the walls.
    env = jsh.make(height=9, width=11, wall_density=0.4, resource_density=0.3, stag_probability=0.2)
    grids = np.asarray(resets(env)[0].grid)[:, 1:-1, 1:-1]
    pillars, free = grids[:, 1::2, 1::2], (grids != 1).sum() - 2 * len(grids)
    assert (pillars == 1).mean() == pytest.approx(0.4, abs=0.01)
    assert (pillars == 1).sum() == (grids == 1).sum()
    assert (grids >= 2).sum() / free == pytest.approx(0.3, abs=0.005)
    assert (grids == 2).sum() / (grids >= 2).sum() == pytest.approx(0.2, abs=0.01)
    assert (pillars >= 2).sum() / (pillars != 1).sum() == pytest.approx(0.29, abs=0.015)


@pytest.mark.parametrize("size", [{"height": 9, "width": 11}, {"height": 6, "width": 8}])
def test_full_walls_leave_the_floor_connected(size):
    state, _ = blind(jsh.make(wall_density=1, **size)).reset(KEY)
    assert ndimage.label(state.grid != 1)[1] == 1
    assert state.grid[2, 2] == 1


def test_declared_spawn_points_take_the_agents_and_nothing_else():
    points = [[2, 2], [1, 4], [3, 1]]
    states, timesteps = resets(jsh.make(spawn_points=points, wall_density=1, resource_density=1, **SMALL))
    assert_uniform(np.asarray(states.position)[timesteps.active], points)
    assert np.argwhere((np.asarray(states.grid) == 0).any(axis=0)).tolist() == sorted(points)


def test_fixed_spawning_gives_the_kth_spawned_agent_the_kth_point():
    states, timesteps = resets(
        jsh.make(spawn_points=[[3, 4], [1, 1], [2, 2]], random_agent_spawning=False), 50
    )
    assert np.unique(np.asarray(states.position)[timesteps.active].reshape(-1, 4), axis=0).tolist() == [
        [3, 4, 1, 1]
    ]
    assert not states.facing.any()
    assert not timesteps.active.all(axis=0).any()


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [[6, 6]]), (2, [[6, 3], [6, 9]]), (4, [[3, 3], [3, 9], [9, 3], [9, 9]])]
)
def test_default_fixed_points_are_evenly_spread_and_never_walled(count, expected):
    state, _ = blind(jsh.make(num_agents=count, random_agent_spawning=False, wall_density=1)).reset(KEY)
    assert state.position.tolist() == expected


@pytest.mark.parametrize("random", [True, False])
def test_agents_can_fill_the_floor(random):
    state, _ = blind(jsh.make(num_agents=12, random_agent_spawning=random, **SMALL)).reset(KEY)
    assert sorted(state.position.tolist()) == FLOOR


@pytest.mark.filterwarnings("ignore:.* has no effect")
def test_a_map_sets_everything_and_the_densities_do_not_apply():
    rows = ["W1 P.", "A2 WW"]
    env = jsh.make(map=rows, num_agents=2, random_agent_spawning=False, resource_density=1, wall_density=1)
    state, _ = blind(env).reset(KEY)
    assert (env.to_dict(state)["grid"], state.position.tolist()) == (["W1   ", " 2 WW"], [[0, 3], [1, 0]])
    assert env.params["resource_respawn"] == "in_place"


def test_a_maps_random_resources_are_independent_and_placed_before_the_agents():
    states, _ = resets(jsh.make(map=["a.a", "W.1"], num_agents=1))
    assert_uniform(np.asarray(states.grid)[:, 0, ::2], [[2, 2], [2, 3], [3, 2], [3, 3]])
    assert_uniform(np.asarray(states.position)[:, 0], [[0, 1], [1, 1]])
    assert (
        resets(jsh.make(map=["a.a", "W.1"], num_agents=1, stag_probability=1))[0].grid[:, 0, 0] == 2
    ).all()


def test_random_lengths_are_uniform_from_one_to_max_turns():
    states, _ = resets(jsh.make(max_turns=4, random_max_turns=True, **SMALL))
    assert_uniform(states.length, [1, 2, 3, 4])
