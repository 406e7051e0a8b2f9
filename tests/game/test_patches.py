import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jaxstaghunt as jsh
from tests.scenes import assert_uniform, resets

FLOOR = [[row, col] for row in range(1, 6) for col in range(1, 8)]


def started(**params):
    """Whether each cell holds prey, and the states."""
    states, _ = resets(jsh.make(height=7, width=9, num_agents=2, resource_patches=2, **params), 2000)
    grid, (rows, cols) = np.asarray(states.grid), np.asarray(states.position).T
    assert states.active.all()
    assert not grid[np.arange(2000), rows, cols].any()
    return grid > 1, states


def test_centres_are_uniform_and_keep_their_distance():
    prey, states = started(patch_radius=0, patch_distance=3, stag_probability=0.25)
    assert set(prey.sum(axis=(1, 2))) == {2}
    assert min(pdist(np.argwhere(each))[0] for each in prey) == 3
    assert np.mean(np.asarray(states.grid)[prey] == 2) == pytest.approx(0.25, abs=0.03)
    alone, _ = started(patch_radius=0, patch_distance=99)  # There is no room for a second.
    assert_uniform(np.argwhere(alone)[:, 1:], FLOOR)
    assert len(np.argwhere(alone)) == 2000


@pytest.mark.parametrize(("radius", "sizes"), [(0.99, {1}), (1, {3, 4, 5}), (2**0.5, {4, 6, 9})])
def test_a_patch_is_the_floor_within_its_radius(radius, sizes):
    assert set(started(patch_radius=radius, patch_distance=99)[0].sum(axis=(1, 2))) == sizes


def test_patches_that_cover_everything_spare_walls_and_a_cell_for_each_agent():
    prey, states = started(patch_radius=99, wall_density=1)
    assert set(prey.sum(axis=(1, 2))) == {35 - 6 - 2}
    assert len(np.unique(np.asarray(states.position)[:, 0], axis=0)) == 35 - 6


def test_patches_spare_spawn_points():
    prey, _ = started(patch_radius=99, spawn_points=[[1, 1], [2, 2], [3, 3]], random_agent_spawning=False)
    assert np.argwhere(~prey.any(axis=0)[1:-1, 1:-1]).tolist() == [[0, 0], [1, 1], [2, 2]]
    assert set(prey.sum(axis=(1, 2))) == {32}
