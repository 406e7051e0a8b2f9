from collections import deque

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.game import beams
from jaxstaghunt.policies import player, rollout, routes, seated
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
        ({"area_attack": False, "attack_radius": 2}, range(1, 7)),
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
