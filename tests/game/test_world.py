import numpy as np
import pytest

from tests.scenes import ATTACK, BACKWARD, FORWARD, Scene, assert_uniform


@pytest.mark.parametrize(
    ("delay", "rate", "damage"),
    [
        (0, 1, [2, 1, 0, 0]),
        (1, 1, [2, 1, 0, 0]),
        (3, 1, [3, 3, 2, 1]),
        (2, 2, [3, 1, 0, 0]),
        (1, 0, [3, 3, 3, 3]),
    ],
)
def test_healing(delay, rate, damage):
    scene = Scene(">1< .^.", stag_health=4, heal_delay=delay, health_regeneration_rate=rate)
    scene.play(ATTACK, ATTACK, ATTACK)
    assert [scene.play().state.damage[0, 1] for _ in damage] == damage


def test_a_new_hit_delays_healing_again_and_a_harmless_one_does_not():
    scene = Scene(">2< .^.", hare_health=5, heal_delay=2).play(ATTACK).play(0, ATTACK).play()
    assert scene.state.damage[0, 1] == 2
    scene = Scene(">1<", heal_delay=2, traits=[{}, {"can_hunt": False}]).play(ATTACK).play(0, ATTACK).play()
    assert scene.state.damage[0, 1] == 0


def test_the_largest_health_and_timer_fit_in_a_cell():
    wound = {"row": 0, "col": 1, "damage": 253, "turns_ago": 99_998}
    scene = Scene(">1", stag_health=255, heal_delay=100_000, extra={"wounds": [wound]})
    assert [scene.play().state.damage[0, 1] for _ in range(2)] == [253, 252]
    assert scene.play(ATTACK).state.damage[0, 1] == 252


def history(scene, turns):
    """The second cell in the turn of its defeat and those that follow."""
    return scene.play(ATTACK).picture[1] + "".join(scene.play().picture[1] for _ in range(turns))


@pytest.mark.parametrize(
    ("picture", "params", "expected"),
    [
        (">2", {"site_cooldown": 2}, ":::222"),
        (">2", {"site_cooldown": 0, "hare_regeneration_cooldown": 0}, ":22222"),
        (">2", {"site_cooldown": 1, "hare_regeneration_cooldown": 3}, "::::22"),
        (">1", {"site_cooldown": 1, "hare_regeneration_cooldown": 3, "stag_health": 1}, "::1111"),
        (">1", {"site_cooldown": 1, "stag_regeneration_cooldown": 4, "stag_health": 1}, ":::::1"),
    ],
)
@pytest.mark.parametrize("mode", ["in_place", "elsewhere"])
def test_a_resource_with_nowhere_else_to_go_returns_to_its_own_cell(mode, picture, params, expected):
    assert history(Scene(picture, resource_respawn=mode, **params), 5) == expected


@pytest.mark.parametrize("mode", ["in_place", "elsewhere"])
def test_no_resource_returns_under_an_agent(mode):
    scene = Scene(">2", resource_respawn=mode, site_cooldown=1).play(ATTACK).play(FORWARD)
    scene.wait(3)
    assert scene.picture == {"in_place": ".>", "elsewhere": "2>"}[mode]
    if mode == "in_place":
        assert (scene.play(BACKWARD).picture, scene.play().picture) == ("<:", "<2")


def test_with_respawn_off_the_sand_clears_and_nothing_returns():
    assert history(Scene(">2", resource_respawn="off", site_cooldown=2), 5) == ":::..."


def test_elsewhere_returns_when_due_and_the_sand_stays_for_its_own_time():
    scene = Scene(">2W.", site_cooldown=3).play(ATTACK)
    assert [scene.play().picture for _ in range(4)] == [">:W.", ">:W2", ">:W2", ">.W2"]


def test_a_returned_resource_has_full_health():
    scene = Scene(">1<W.", health_regeneration_rate=0).play(ATTACK, ATTACK).wait(2)
    assert (scene.picture, scene.snapshot["wounds"]) == (">:<W1", [])


def waiting(row, col, species="hare", turns_ago=1):
    return {"row": row, "col": col, "turns_ago": turns_ago, "waiting": species}


def places(states, content):
    return np.argwhere(np.asarray(states.grid) == content)[:, 1:]


@pytest.mark.parametrize(("turns_ago", "own_cell"), [(9, []), (10, [[1, 2]])])
def test_regrowth_is_uniform_over_the_eligible_cells(turns_ago, own_cell):
    sand = [waiting(1, 2, turns_ago=turns_ago), {"row": 0, "col": 2}]
    points = [[1, 1], [5, 6], [5, 7]]
    states, _ = Scene(">1.. W... ..WW", extra={"sand": sand}, spawn_points=points).outcomes()
    assert len(places(states, 3)) == 4000
    assert_uniform(places(states, 3), [[0, 3], [1, 3], [2, 0], [2, 1], *own_cell])


def test_resources_that_return_together_take_distinct_cells():
    states, _ = Scene(">....", extra={"sand": [waiting(0, 1), waiting(0, 2, "stag")]}).outcomes()
    assert_uniform(states.grid[:, 0, 3:5], [[2, 3], [3, 2]])


def test_a_backlog_drains_and_no_cell_is_favoured():
    scene = Scene(">........ .........", extra={"sand": [waiting(1, col) for col in range(7)]})
    states, _ = scene.outcomes()
    assert [scene.play().picture.count("2") for _ in range(4)] == [3, 6, 7, 7]
    still_waiting = np.argwhere(np.asarray(states.words)[:, 9:16] & 7 == 7)[:, 1]
    assert_uniform(still_waiting, list(range(7)))
