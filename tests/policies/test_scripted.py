from collections import deque

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.acting import routes
from jaxstaghunt.game import beams
from jaxstaghunt.policies import player, rollout, seated
from tests.scenes import ATTACK, KEY, NOOP, PUNISH, Scene, freezing, pick, random_play


def watch(scene, *names, turns):
    """Each turn's actions of the players. A list in place of a name is a fixed sequence of actions."""
    policies = {seat: player(name) for seat, name in enumerate(names) if isinstance(name, str)}
    memories = {seat: policy.initial_memory(scene.env) for seat, policy in policies.items()}
    played = []
    for turn in range(turns):
        actions = [name[turn] if isinstance(name, list) and turn < len(name) else NOOP for name in names]
        for seat, policy in policies.items():
            chosen, memories[seat] = policy.act(KEY, scene.env, scene.state, memories[seat])
            actions[seat] = int(chosen[seat])
        scene.play(*actions)
        played.append(actions)
    return played


def scene_of(picture, **options):
    """Nothing returns within a test."""
    return Scene(picture, stag_regeneration_cooldown=99, hare_regeneration_cooldown=99, **options)


def test_a_hare_hunter_goes_round_a_wall_by_the_shortest_way():
    scene = scene_of("^W2 .W. .W. ...")
    actions = watch(scene, "hare_hunter", turns=7)
    assert actions.index([ATTACK]) == 6  # Three down, two across, and one up to face it.
    assert scene.state.hares[0] == 1


def test_a_hunter_that_cannot_reach_any_prey_waits():
    assert watch(scene_of(">W21 WW.."), "hare_hunter", turns=1) == [[NOOP]]
    assert watch(scene_of(">W21 <W.."), "stag_hunter", "stag_hunter", turns=1) == [[NOOP, NOOP]]


def test_stag_hunters_pass_hares_by_and_wait_to_strike_together():
    scene = scene_of(">.1.....< ......... ........2")
    actions = watch(scene, "stag_hunter", "stag_hunter", turns=5)
    assert [first for first, _ in actions] == [NOOP] * 4 + [ATTACK]
    assert (scene.state.stags.sum(), scene.state.hares.sum()) == (1, 0)


def test_stag_hunters_wait_out_each_others_cooldowns():
    scene = scene_of(">1<", agents=[{"attack_cooldown": 1}])
    assert watch(scene, "stag_hunter", "stag_hunter", turns=2) == [[NOOP, NOOP], [ATTACK, ATTACK]]


@pytest.mark.parametrize(
    ("params", "stags"),
    [
        ({}, 0),
        ({"stag_health": 1}, 1),
        ({"health_regeneration_rate": 0}, 1),
        ({"heal_delay": 3}, 1),
        ({"heal_delay": 2}, 0),
    ],
)
def test_a_lone_stag_hunter_strikes_only_where_that_can_succeed(params, stags):
    scene = scene_of(">1", **params)
    actions = watch(scene, "stag_hunter", turns=4)
    assert (scene.state.stags[0], [ATTACK] in actions) == (stags, bool(stags))


def test_stag_hunters_find_each_other_past_a_hare_hunter():
    scene = scene_of("v.......2 2W......2 WW..1...2 ......... ^.......^")
    watch(scene, "hare_hunter", "stag_hunter", "stag_hunter", turns=8)
    assert scene.state.stags[1:].sum() == 1


@pytest.mark.parametrize(("partner", "hares"), [([NOOP], 0), ([ATTACK], 1)])
def test_a_reciprocator_turns_to_hares_once_its_partner_has(partner, hares):
    scene = scene_of("2<....... WWWW..... 2....>.1.")
    watch(scene, partner, "reciprocator", turns=8)
    assert scene.state.hares[1] == hares


def test_a_reciprocator_forgives_a_partner_that_waits_by_a_stag():
    scene = scene_of("2<.1..... ......... ....^.... WWWWWWWW. 2........")
    watch(scene, [ATTACK, jsh.Action.BACKWARD, NOOP, NOOP], "reciprocator", turns=12)
    assert scene.state.hares[1] == 0
    assert np.abs(scene.state.position[1] - np.array([0, 3])).max() <= 2


def test_a_free_rider_never_attacks_yet_gets_a_share():
    scene = scene_of(">.2...... ......... ........<")
    actions = watch(scene, [NOOP] * 9 + [ATTACK], "free_rider", turns=11)
    assert ATTACK not in [second for _, second in actions]
    assert scene.reward[:2] == [0, 1.5]


def test_a_free_rider_steps_out_of_a_hunters_way_and_stays_within_reach_of_its_prey():
    scene = scene_of("><.2..... ......... .........")
    watch(scene, [], "free_rider", turns=4)
    position = np.array(scene.state.position[1])
    assert (position.max(), np.abs(position - [0, 3]).max()) in [(2, 2), (2, 1)]


@pytest.mark.parametrize(("partner", "health"), [([NOOP], 5), ([ATTACK], 3)])
def test_a_punisher_chases_only_those_who_took_a_hare(partner, health):
    scene = scene_of("2<.....>.")
    actions = watch(scene, partner, "punisher", turns=10)
    assert (scene.state.health[0], sum(own == PUNISH for _, own in actions)) == (health, 5 - health)


@pytest.mark.parametrize(
    ("picture", "agents", "hits"),
    [("2<..<", [], 1), ("2<.^<", [{}, {"frozen": 9}], 0)],
)
def test_a_punisher_freezes_a_culprit_once_and_never_its_shield(picture, agents, hits):
    scene = freezing(picture, agents=agents, freeze_duration=9)
    actions = watch(scene, [ATTACK], *[[]] * len(agents[1:]), "punisher", turns=4)
    assert (sum(each[-1] == PUNISH for each in actions), scene.state.frozen[0] > 0) == (hits, hits)


def test_stag_hunters_do_not_wait_for_one_that_is_frozen():
    scene = freezing("^....1... ......... ^.......^", agents=[{"frozen": 99}])
    watch(scene, *["stag_hunter"] * 3, turns=7)
    assert scene.state.stags.sum() == 1


def turns_to_aim(walls, blocked, start, shape, simplified, moves):
    """A plain search over poses, for each cell that the beam can reach."""
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]

    def at(row, col, facing, lane, distance):
        (down, east), (side_down, side_east) = steps[facing], steps[(facing + 1) % 4]
        return row + distance * down + lane * side_down, col + distance * east + lane * side_east

    found, seen, queue = {}, {start: 0}, deque([start])
    while queue:
        row, col, facing = pose = queue.popleft()
        for lane, distance in shape:
            beside = [(side, 0) for side in range(min(lane, 0), max(lane, 0) + 1) if (side, 0) in shape]
            path = beside + [(lane, d) for d in range(1, distance + 1)]
            if all(walls.get(at(*pose, *spot), True) is False for spot in path):
                found.setdefault(at(*pose, lane, distance), seen[pose])
        for action in moves:
            heading = (facing + {1: 0, 2: 2, 3: 3, 4: 1, 5: 3, 6: 1}[action]) % 4
            cell = (row, col) if action > 4 else at(row, col, heading, 0, 1)
            after = (*cell, heading if action > 4 or simplified else facing)
            if after not in seen and (action > 4 or not blocked.get(cell, True)):
                seen[after] = seen[pose] + 1
                queue.append(after)
    return found


@pytest.mark.parametrize(
    ("params", "moves"),
    [
        ({}, range(1, 7)),
        ({"area_attack": False, "attack_radius": 2, "disabled_actions": ["TURN_LEFT"]}, (1, 2, 3, 4, 6)),
        (
            {
                "simplified_movement": False,
                "disabled_actions": ["BACKWARD", "TURN_LEFT"],
                "area_attack": False,
                "single_tile_attack": False,
            },
            (1, 3, 4, 6),
        ),
    ],
)
def test_ways_are_as_short_as_a_plain_search_finds(params, moves):
    env = jsh.make(height=7, width=9, num_agents=3, wall_density=0.7, **params)
    shape = beams.attack_shape(env.game)
    ways = jax.jit(
        lambda state: routes.ways_to_aim(env.game, state, routes.ways_to_stand(env.game, state), shape)
    )
    for seed in range(10):
        state = env.reset(jax.random.key(seed))[0]
        grid, positions = np.asarray(state.grid), list(map(tuple, state.position.tolist()))
        walls = {cell: bool(content == 1) for cell, content in np.ndenumerate(grid)}
        blocked = {cell: content > 0 or cell in positions for cell, content in np.ndenumerate(grid)}
        for agent, own in enumerate(np.asarray(ways(state)).reshape(3, 7, 9)):
            start = (*positions[agent], int(state.facing[agent]))
            expected = turns_to_aim(walls, blocked, start, shape, env.game.simplified_movement, moves)
            assert {cell: way // 8 for cell, way in np.ndenumerate(own) if way < routes.NO_WAY} == expected


@pytest.mark.parametrize("name", ["stag_hunter", "hare_hunter", "reciprocator", "free_rider", "punisher"])
def test_a_player_chooses_only_allowed_actions_whoever_is_removed(name):
    env = Scene(">").env.replace(agent_health=1)
    states, timesteps = random_play(env, KEY, 40)
    assert not states.active.all()
    policy = player(name)
    for turn in range(40):
        actions, _ = policy.act(KEY, env, pick(states, turn), policy.initial_memory(env))
        assert timesteps.action_mask[turn, jnp.arange(3), actions].all()


def test_each_seat_takes_the_action_of_its_own_policy():
    env = jsh.make(map=["PPP"], num_agents=3, max_turns=4, random_max_turns=True, attack_cooldown=0)
    policy = seated(
        [lambda key, env, state: jnp.full(3, ATTACK), "still", lambda key, env, state: jnp.arange(4, 7)]
    )
    states = rollout(env, policy, seed=1).states
    assert states.turn.tolist() == list(range(states.length[0] + 1))
    assert states.last_action[1:].tolist() == [[ATTACK, NOOP, 6]] * int(states.length[0])
    with pytest.raises(ValueError, match="3 seats, but 2 are given"):
        rollout(env, seated(["still", "random"]))


def test_a_stag_hunter_that_hares_wall_in_takes_only_the_one_in_its_way():
    scene = scene_of("2W....... .W....... v2...1..< WW.......")
    watch(scene, "stag_hunter", "stag_hunter", turns=8)
    assert (scene.state.hares.tolist(), scene.state.stags.sum(), scene.state.grid[0, 0]) == ([1, 0, 0], 1, 3)


def test_it_breaks_out_where_the_wall_of_hares_is_thinnest():
    scene = scene_of("WWWWWWW.. >..222..1 .WWWWWW.. .WWWWWW.. ..2.....^", area_attack=False, attack_range=1)
    watch(scene, "stag_hunter", "stag_hunter", turns=20)
    assert (scene.state.hares.sum(), scene.state.grid[4, 2], scene.state.stags.sum()) == (1, 0, 1)


def test_it_goes_through_a_wall_several_hares_thick():
    scene = scene_of(">222...1<")
    watch(scene, "stag_hunter", "stag_hunter", turns=12)
    assert (scene.state.hares[0], scene.state.stags.sum()) == (3, 1)


@pytest.mark.parametrize(("partner", "params"), [([], {"stag_health": 1}), ("stag_hunter", {})])
def test_a_hare_hunter_that_a_stag_walls_in_fells_it_alone_or_with_help(partner, params):
    scene = scene_of(">1....2WW WW...WWWW WW..^WWWW", **params)
    watch(scene, "hare_hunter", partner, turns=10)
    assert (scene.state.stags.sum(), scene.state.hares[0]) == (1, 1)


@pytest.mark.parametrize("name", ["grim", "reciprocator", "punisher"])
def test_a_hare_that_was_in_the_way_is_not_held_against_a_stag_hunter(name):
    scene = scene_of(">2....1.< WW.....WW WWWWWW.WW WWWWWW.WW WWWWWW.WW WWWWWW2WW")
    watch(scene, "stag_hunter", name, turns=7)
    assert (scene.state.hares.tolist(), scene.state.stags.sum(), scene.state.health[0]) == ([1, 0, 0], 1, 5)


def test_two_stag_hunters_who_each_plan_round_the_other_do_not_go_to_and_fro_for_ever():
    env = jsh.make("StagHunt-Dilemma-v0")
    grid = [
        "..2.2...22.", "2.1..21.1..", "...1.2...2.", ".....2..2..", "....2......", ".1........2",
        "...........", ".1.22......", "...........", "....2......", "2...2.....2",
    ]  # fmt: skip
    grid = ["W" * 13, *(f"W{row}W" for row in grid), "W" * 13]
    agents = [{"row": row, "col": 7, "facing": "east"} for row in (9, 10)]
    hunter, state = player("stag_hunter"), env.from_dict({"grid": grid, "agents": agents})
    memory = hunter.initial_memory(env)
    for key in jax.random.split(KEY, 12):
        actions, memory = hunter.act(key, env, state, memory)
        state, _ = env.step(key, state, actions)
    assert state.stags.sum() >= 1


@pytest.mark.parametrize(
    ("name", "attacks", "hares"),
    [("grim", 0, 0), ("grim", 1, 1), ("grim_after_two", 1, 0), ("grim_after_two", 2, 1)],
)
def test_a_grim_player_turns_to_hares_after_so_many(name, attacks, hares):
    scene = scene_of("2<..2.... ......... ......... ......... ......... 2....>.1.")
    deeds = [[], [ATTACK], [ATTACK, jsh.Action.BACKWARD, ATTACK]][attacks]
    watch(scene, deeds, name, turns=10)
    assert (scene.state.hares[0], scene.state.grid[5, 0] == 0) == (attacks, hares)


def test_a_grim_player_never_forgives_where_a_reciprocator_does():
    scene = scene_of("2<.1..... ......... ....^.... WWWWWWWW. 2........")
    watch(scene, [ATTACK, jsh.Action.BACKWARD, NOOP, NOOP], "grim", turns=16)
    assert (scene.state.hares[1], scene.state.stags.sum()) == (1, 0)


def test_a_grim_player_overlooks_a_hare_that_falls_with_a_stag():
    scene = scene_of(">1<...... 2........ ......... ........2")
    watch(scene, [ATTACK], "grim", turns=10)
    assert (scene.state.stags.sum(), scene.state.hares.tolist()) == (1, [1, 0, 0])


def test_a_late_defector_waits_by_a_stag_for_half_the_episode_and_then_takes_a_hare():
    scene = scene_of("2.>1....<", max_turns=10)
    actions = watch(scene, "late_defector", [], turns=7)
    assert [own for own, _ in actions] == [NOOP] * 5 + [jsh.Action.BACKWARD, ATTACK]


def test_a_noisy_stag_hunter_takes_any_allowed_action_in_15_turns_of_100():
    scene, noisy = scene_of(">1<", agents=[{}, {"attack_cooldown": 1}]), player("noisy_stag_hunter")
    situation = scene.env, scene.state, noisy.initial_memory(scene.env)
    chances = np.exp(noisy.log_probabilities(*situation)[0])
    assert chances[0] == pytest.approx([0.85 + 0.15 / 9, *[0.15 / 9] * 8])
    assert chances[1] == pytest.approx([0.85 + 0.15 / 8, *[0.15 / 8] * 6, 0, 0.15 / 8])
    actions = jax.vmap(lambda key: noisy.act(key, *situation)[0])(jax.random.split(KEY, 4000))
    assert np.mean(actions[:, 0] != NOOP) == pytest.approx(0.15 * 8 / 9, abs=0.02)


def test_ways_on_a_grid_too_large_for_narrow_numbers_are_still_counted():
    rows = ["." * 64 if row % 2 == 0 else ("W" * 63 + ".")[:: 1 if row % 4 == 1 else -1] for row in range(65)]
    env = jsh.make(map=rows, num_agents=1)
    state = env.from_dict({"grid": rows, "agents": [{"row": 0, "col": 0, "facing": "east"}]})
    ways = jax.jit(lambda state: routes.least(routes.ways_to_stand(env.game, state)))(state)
    assert ways[0, -1] // routes.TURN == 33 * 63 + 64
