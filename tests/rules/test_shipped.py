import json

import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import analysis
from jaxstaghunt.rules import Commons, WanderingPrey
from tests.analysis.test_metrics import Script
from tests.scenes import ATTACK, NOOP, Scene, assert_uniform, pick, stepped_play

RESTLESS = {"rules": [WanderingPrey(1, 0)], "accurate_reward_allocation": True}


def cells_of(states, species):
    return np.argwhere(np.asarray(states.grid) == species)[:, 1:]


def test_prey_steps_to_each_free_cell_beside_it_alike_and_with_its_species_chance():
    sand = {"sand": [{"row": 1, "col": 0}]}
    states, _ = Scene("...2. .1... .^...", extra=sand, **RESTLESS).outcomes()
    assert_uniform(cells_of(states, 2), [[0, 1], [1, 2]])
    assert (cells_of(states, 3) == [0, 3]).all()
    states, _ = Scene(".2..^", **RESTLESS | {"rules": [WanderingPrey(1, 0.3)]}).outcomes()
    assert np.bincount(cells_of(states, 3)[:, 1]) / 4000 == pytest.approx([0.15, 0.7, 0.15], abs=0.02)


def test_two_that_want_one_cell_have_equal_chances_and_none_leaves_by_an_edge():
    states, _ = Scene("1.1W^", **RESTLESS).outcomes()
    assert_uniform(states.grid[:, 0, :3], [[0, 2, 2], [2, 2, 0]])
    assert Scene("WWWWWWWW1 .WWWWWW^W", **RESTLESS).play().state.grid[0, 8] == 2


def test_a_wound_goes_along_with_its_age_and_its_attackers():
    scene = Scene(">1.W< WWWWW", heal_delay=2, **RESTLESS).play(ATTACK)
    assert scene.snapshot["wounds"] == [{"row": 0, "col": 2, "damage": 1, "turns_ago": 0, "attackers": [0]}]
    assert scene.play().snapshot["wounds"] == [
        {"row": 0, "col": 1, "damage": 1, "turns_ago": 1, "attackers": [0]}
    ]
    assert scene.play().snapshot["wounds"] == []


def test_wandering_prey_is_conserved_and_never_shares_a_cell():
    env = Scene(">", **RESTLESS).env.replace(
        rules=[WanderingPrey(0.9, 0.6)], resource_density=0.5, site_cooldown=0
    )
    states, _ = stepped_play(env, 0, 40)
    grids, waiting = np.asarray(states.grid), [env.to_dict(pick(states, turn))["sand"] for turn in range(40)]
    for name, code in ("stag", 2), ("hare", 3):
        away = [sum(sand["waiting"] == name for sand in each) for each in waiting]
        assert len(set((grids == code).sum(axis=(1, 2)) + away)) == 1
    assert not np.any(
        grids[np.arange(40)[:, None], *np.moveaxis(states.position, -1, 0)][np.asarray(states.active)]
    )
    assert (grids[1:] != grids[:-1]).sum() > 200


@pytest.mark.parametrize(("second", "joint", "failed"), [(ATTACK, [1, 1], [0, 0]), (NOOP, [0, 0], [1, 0])])
def test_evaluate_follows_a_hunt_as_the_stag_moves(second, joint, failed):
    game = {"map": ["W1.W", "WPPW"], "random_agent_spawning": False, "heal_delay": 2, "max_turns": 3}
    env = jsh.make(num_agents=2, rules=[WanderingPrey(1, 1)], **game)
    report = analysis.evaluate(
        env, Script(jnp.array([[ATTACK, NOOP], [NOOP, second], [NOOP, NOOP]])), episodes=8
    )
    assert [[row[name] for row in report["agents"]] for name in ("joint_hunts", "failed_hunts")] == [
        joint,
        failed,
    ]
    assert (report["joint_hunts"], report["failed_hunts"]) == (joint[0], failed[0])


def test_a_probe_looks_for_prey_where_a_rule_has_moved_it(tmp_path):
    scene = {"measure": "approach", "turns": 1, "map": ["...1W2"], "subject": {"row": 0, "col": 0}}
    (tmp_path / "near.json").write_text(json.dumps(scene))
    rows = analysis.probe(Scene(">", **RESTLESS).env, "still", tmp_path / "near.json", episodes=8)
    assert [row["outcome"] for row in rows if row["probability"]] == ["stag"]


def test_a_free_cell_gains_each_species_by_the_share_of_its_neighbours():
    scene = Scene(
        "11......2 1.2.^.... ....WWWWW", rules=[Commons(0.8)], extra={"sand": [{"row": 2, "col": 0}]}
    )
    grids = np.asarray(scene.outcomes()[0].grid)
    stags, hares = ((grids == code).mean(axis=0) for code in (2, 3))
    assert [stags[1, 1], hares[1, 1], stags[2, 1], hares[1, 8]] == pytest.approx(
        [0.3, 0.1, 0.1, 0.1], abs=0.02
    )
    assert not grids[:, [2, 1, 0], [0, 4, 5]].any()  # Sand, an agent, and a cell with no prey round it.
    assert not stags[:, 3:].any()  # Nothing comes round the edge.
