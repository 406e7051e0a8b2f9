import json

import chex
import numpy as np
import pytest
from scipy import ndimage

import jaxstaghunt as jsh
from jaxstaghunt._core.options import OrNone, Real, options_of
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.registry import REGISTRY, remake
from tests.scenes import KEY


def member(kind, can_hunt=True):
    return {"kind": kind, "can_hunt": can_hunt, "can_receive_shared_reward": True, "exclusive_reward": False}


DEFAULTS = {
    "height": 13, "width": 13, "map": None, "wall_density": 0, "resource_density": 0.15,
    "stag_probability": 0.5, "stag_reward": 100, "hare_reward": 3, "stag_health": 2, "hare_health": 1,
    "health_regeneration_rate": 1, "heal_delay": 1, "stag_regeneration_cooldown": 1,
    "hare_regeneration_cooldown": 1, "site_cooldown": 10, "resource_respawn": "elsewhere",
    "num_agents": 3, "num_agents_to_spawn": 2, "agent_config": [member("A"), member("A"), member("B", False)],
    "agent_health": 5, "respawn_lag": 10, "random_agent_spawning": True, "spawn_points": None,
    "simplified_movement": True, "disabled_actions": None, "area_attack": True, "single_tile_attack": True,
    "attack_range": 3, "attack_cooldown": 1, "attack_cost": 0, "beam_length": 3, "beam_radius": 2,
    "beam_cooldown": 3, "punish_cost": 0.1, "reward_sharing_radius": 2, "accurate_reward_allocation": False,
    "max_turns": 50, "random_max_turns": False, "observation": "onehot", "vision_radius": 4,
    "embedding_size": 3, "use_wounded_stag": False, "rotate_view": False, "hidden_identity": [],
    "punishment": "remove", "freeze_duration": 25, "attack_radius": 0, "punish_shape": "fan",
    "punish_victims": "all", "resource_patches": 0, "patch_radius": 1, "patch_distance": 0,
}  # fmt: skip
PAIR = DEFAULTS | {"num_agents": 2, "agent_config": [member("A")] * 2}
VILLAGE = {"num_agents": 4, "num_agents_to_spawn": 4, "agent_config": [member("A")] * 4, "stag_reward": 12}


@pytest.mark.parametrize(
    ("id", "params"),
    [
        ("StagHunt-v0", DEFAULTS),
        ("StagHunt-Pair-v0", PAIR),
        ("StagHunt-Dilemma-v0", PAIR | {"stag_reward": 12}),
        ("StagHunt-Village-v0", PAIR | VILLAGE),
    ],
)
def test_an_ids_rules_never_change(id, params):
    assert jsh.make(id).params == params


@pytest.mark.parametrize(
    ("id", "params", "kinds", "spawned"),
    [
        ("StagHunt-v0", {"num_agents": 3}, "AAB", 2),
        ("StagHunt-v0", {"num_agents_to_spawn": 3}, "AAB", 3),
        ("StagHunt-v0", {"num_agents": 4}, "AAAA", 4),
        ("StagHunt-v0", {"num_agents": 1}, "A", 1),
        ("StagHunt-v0", {"num_agents": 4, "num_agents_to_spawn": 2}, "AAAA", 2),
        ("StagHunt-v0", {"agent_config": [{"kind": "Z"}, {}, {}]}, "ZAA", 3),
        ("StagHunt-v0", {"agent_config": [{"kind": "Z"}, {}, {}], "num_agents": 3}, "ZAA", 3),
        ("StagHunt-Pair-v0", {"num_agents": 3}, "AAA", 3),
    ],
)
def test_a_roster_and_its_number_of_spawned_agents_belong_together(id, params, kinds, spawned):
    settled = jsh.make(id, **params).params
    assert "".join(entry["kind"] for entry in settled["agent_config"]) == kinds
    assert (settled["num_agents"], settled["num_agents_to_spawn"]) == (len(kinds), spawned)


def test_params_rebuild_the_environment_through_json():
    env = jsh.make(
        "StagHunt-Dilemma-v0",
        map=["..1", "a.W"],
        spawn_points=[(1, 1), (0, 0)],
        agent_config=[{"hare_reward": 0.1}, {"kind": "B", "stag_reward": 0}],
        disabled_actions={"PUNISH"},
        hidden_identity="kind",
    ).replace(attack_cost=1 / 3)
    chex.assert_trees_all_equal(jsh.make(env.id, **json.loads(json.dumps(env.params))), env)


@pytest.mark.parametrize(("id", "observation"), [("IndObs", "individual"), ("TeamObs", "team")])
def test_the_teams_ids(id, observation):
    rules = {name: value for name, value in DEFAULTS.items() if name in options_of(Game)}
    teams = {"height": 11, "width": 16, "num_agents": 4, "num_agents_to_spawn": 4}
    view = {"observation": observation, "view_size": 3, "view": "centered", "see_through_walls": True}
    roster = {"agent_config": [member(kind) for kind in "AABB"]}
    assert jsh.make(f"StagHunt-Teams-{id}-v0").params == rules | teams | view | roster


def test_the_arena_is_connected_and_favours_no_side():
    env = jsh.make("StagHunt-Arena-v0")
    plan = np.array([list(row) for row in env.params["map"]])
    assert (plan.shape, (plan == "P").sum(), env.params["max_turns"]) == ((25, 25), 8, 200)
    assert (plan == plan[::-1]).all()
    assert (plan == plan[:, ::-1]).all()
    assert ndimage.label(np.isin(plan, ["P", "."]))[1] == 1
    assert [entry["kind"] for entry in env.params["agent_config"]] == list("AAAABBBB")
    assert env.reset(KEY)[1].active.all()


def test_users_list_and_register_ids(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxstaghunt.registry.REGISTRY", dict(REGISTRY))
    (path := tmp_path / "map.txt").write_text("P1P\nP2P\n")
    for _ in range(2):  # As when a notebook's cell is run again.
        jsh.register("Mine-v0", map=path, num_agents=4, observation="team", view_size=5)
    path.unlink()
    assert jsh.registered_ids() == [*REGISTRY, "Mine-v0"]
    params = jsh.make("Mine-v0", stag_reward=1).params
    assert (params["map"], params["num_agents_to_spawn"], params["view_size"]) == (["P1P", "P2P"], 4, 5)
    assert jsh.make("Mine-v0", observation="board").params["vision_radius"] == 4
    with pytest.raises(ValueError, match="'StagHunt-v0' is taken"):
        jsh.register("StagHunt-v0", stag_reward=1)
    with pytest.raises(ValueError, match="stag_health must be"):
        jsh.register("Broken-v0", stag_health=0)
    assert "Broken-v0" not in jsh.registered_ids()


def test_a_cell_that_defines_a_rule_and_registers_it_can_be_run_again(monkeypatch):
    monkeypatch.setattr("jaxstaghunt.registry.REGISTRY", dict(REGISTRY))
    monkeypatch.setattr("jaxstaghunt.registry.LISTENERS", [])

    def cell(strength):
        class Calm(jsh.Rule):
            strength: float

        jsh.register("Calm-v0", rules=[Calm(strength)])
        return Calm

    cell(0.5)
    newest = cell(0.5)
    assert type(jsh.make("Calm-v0").rules[0]) is newest
    with pytest.raises(ValueError, match="'Calm-v0' is taken"):
        cell(0.75)


def test_remake_keeps_what_is_not_changed():
    env = jsh.make("StagHunt-Pair-v0", hare_reward=1, vision_radius=2)
    assert remake(env, None, {"width": 7}).params == PAIR | {"hare_reward": 1, "vision_radius": 2, "width": 7}
    assert remake(env, "StagHunt-v0", {}).params == DEFAULTS | {"vision_radius": 2}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"id": "StagHunt-v9"}, "unknown environment id 'StagHunt-v9'; did you mean 'StagHunt-v0'"),
        ({"stag_rewards": 1}, "unknown parameter 'stag_rewards'; did you mean 'stag_reward'"),
        (
            {"observation": "pixels"},
            "observation must be an Encoder or one of onehot, individual, team, tokens, board",
        ),
        ({"stag_reward": float("nan")}, "stag_reward must be a number from"),
        ({"stag_reward": float("inf")}, "stag_reward must be a number from"),
        ({"stag_reward": "100"}, "stag_reward must be a number from"),
        ({"stag_reward": [1, 2]}, "stag_reward must be a number from"),
        ({"stag_reward": None}, "stag_reward must be a number from"),
        ({"resource_density": 1.5}, "resource_density must be a number from 0 to 1, not 1.5"),
        ({"stag_health": 1.5}, "stag_health must be a whole number"),
        ({"stag_health": True}, "stag_health must be a whole number"),
        ({"area_attack": "no"}, "area_attack must be true or false"),
        ({"resource_respawn": "never"}, "resource_respawn must be one of elsewhere, in_place, off"),
        ({"disabled_actions": ["FLY"]}, r"disabled_actions\[0\] must be one of FORWARD"),
        ({"disabled_actions": ["NOOP"]}, r"disabled_actions\[0\] must be one of FORWARD"),
        ({"hidden_identity": ["name"]}, r"hidden_identity\[0\] must be one of id, kind, facing"),
        ({"num_agents_to_spawn": 4}, "num_agents_to_spawn is 4, but num_agents is only 3"),
        ({"num_agents": 2, "agent_config": [{}]}, "num_agents is 2, but agent_config lists 1"),
        ({"agent_config": []}, "agent_config must list from 1"),
        ({"agent_config": ["A"]}, "agent_config must be a list with one dict"),
        ({"agent_config": [{"can_hunts": True}]}, r"agent_config\[0\].*did you mean 'can_hunt'"),
        ({"agent_config": [{}, {"kind": 1}]}, r"agent_config\[1\] kind must be text"),
        ({"height": 2}, "the grid of height 2 and width 13 has only 0 free floor cells"),
        ({"height": 5, "width": 5, "num_agents": 10}, "only 9 free floor cells"),
        (
            {"height": 5, "width": 5, "num_agents": 9, "wall_density": 0.1},
            "only 8 floor cells that wall_density",
        ),
        ({"spawn_points": [[1, 1]]}, "only 1 spawn_points"),
        ({"spawn_points": []}, "only 0 spawn_points"),
        ({"spawn_points": [[1, 1], [1, 1]]}, r"spawn_points: \[1, 1\] must be listed once"),
        ({"spawn_points": [[1, 1], [0, 1]]}, r"spawn_points: \[0, 1\]"),
        ({"spawn_points": [[1, 1], [1, 13]]}, r"spawn_points: \[1, 13\]"),
        ({"spawn_points": [[1, 1], [1]]}, r"spawn_points\[1\] must be \[row, col\]"),
    ],
)
def test_make_names_what_it_refuses(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jsh.make(**params)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("stag_health", 1, 255),
        ("agent_health", 1, 255),
        ("site_cooldown", 0, 100_000),
        ("respawn_lag", 1, 100_000),
        ("max_turns", 1, 10**9),
        ("beam_length", 1, 32),
        ("vision_radius", 0, 64),
        ("num_agents", 1, 256),
    ],
)
def test_limits_hold_at_their_edges(name, low, high):
    for value in (low, high):
        assert jsh.make(height=20, width=20, **{name: value}).params[name] == value
    for value in (low - 1, high + 1, 10**30):
        with pytest.raises(ValueError, match=f"{name} must be a whole number from {low} to {high:,}"):
            jsh.make(height=20, width=20, **{name: value})


@pytest.mark.parametrize(
    ("observation", "name", "check"),
    [
        (observation, name, getattr(field.metadata["check"], "check", field.metadata["check"]))
        for observation, owner in [("onehot", Game), *ENCODERS.items()]
        for name, field in options_of(owner).items()
        if isinstance(field.metadata["check"], Real | OrNone) and not name.startswith("num_agents")
    ],
)
@pytest.mark.filterwarnings("ignore:.* has no effect")
def test_every_number_is_taken_at_its_upper_limit_and_refused_past_it(observation, name, check):
    assert jsh.make(observation=observation, **{name: check.high}).params[name] == check.high
    for value in (check.high + 1, check.low - 1, float("nan")):
        with pytest.raises(ValueError, match=f"{name} must be .* to {check.high:,.0f}, not"):
            jsh.make(observation=observation, **{name: value})


def test_the_deepest_wound_and_the_longest_timer_fit_their_fields():
    env = jsh.make(map=["P1"], num_agents=1, stag_health=255, heal_delay=100_000, site_cooldown=100_000)
    wound = {"row": 0, "col": 1, "damage": 253, "turns_ago": 99_998}
    state = env.from_dict(
        {"grid": [".1"], "agents": [{"row": 0, "col": 0, "facing": "east"}], "wounds": [wound]}
    )
    state, _ = env.step(KEY, state, [0])
    assert env.to_dict(state)["wounds"] == [wound | {"turns_ago": 99_999, "attackers": []}]
    assert env.step(KEY, state, [0])[0].damage[0, 1] == 252
    state = env.from_dict(env.to_dict(state) | {"wounds": [wound | {"damage": 254, "turns_ago": 0}]})
    assert env.step(KEY, state, [7])[1].reward.tolist() == [100]


def test_the_largest_roster_plays():
    env = jsh.make(
        height=20, width=21, agent_config=[{"kind": f"{i:03}"} for i in range(256)], vision_radius=0
    )
    state, timestep = env.step(KEY, env.reset(KEY)[0], [1] * 256)
    assert len(set(map(tuple, state.position.tolist()))) == 256
    assert timestep.observation[255, :524].nonzero()[0].tolist() == [9, 10 + 255, 10 + 257 + 255]


@pytest.mark.parametrize(
    ("id", "trained", "changes", "respawn"),
    [
        ("StagHunt-Pair-v0", {}, {"map": ["P1P"]}, "in_place"),
        ("StagHunt-Teams-IndObs-v0", {"map": ["PP1PP"]}, {"map": None}, "elsewhere"),
        ("StagHunt-Pair-v0", {"resource_respawn": "off"}, {"map": ["P1P"]}, "off"),
        (
            "StagHunt-Pair-v0",
            {"map": ["P1P"], "resource_respawn": "elsewhere"},
            {"map": ["P2.P"]},
            "elsewhere",
        ),
        ("StagHunt-v0", {}, {"num_agents": 4}, "elsewhere"),
    ],
)
def test_a_runs_game_with_changes_is_what_make_gives_for_the_same_keywords(id, trained, changes, respawn):
    params = remake(jsh.make(id, **trained), None, changes).params
    assert (params, params["resource_respawn"]) == (jsh.make(id, **trained | changes).params, respawn)


def test_an_id_with_an_encoders_option_takes_a_run_with_another_encoder():
    env = remake(jsh.make("StagHunt-Teams-TeamObs-v0"), "StagHunt-Groups-v0", {})
    assert env.params == jsh.make("StagHunt-Groups-v0", observation="team").params


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"attack_range": 9}, "attack_range has no effect unless area_attack is false"),
        ({"attack_range": 9, "area_attack": False, "single_tile_attack": False}, "unless single_tile_attack"),
        ({"map": ["PaP"], "resource_density": 0.5}, "resource_density has no effect with a map"),
        ({"map": ["P1P"], "stag_probability": 1}, "stag_probability has no effect with a map that has no"),
        ({"resource_respawn": "off", "hare_regeneration_cooldown": 5}, "while resource_respawn is off"),
        ({"accurate_reward_allocation": True, "reward_sharing_radius": 5}, "with accurate_reward_allocation"),
        ({"disabled_actions": ["PUNISH"], "beam_length": 5}, "beam_length has no effect while PUNISH"),
        ({"attack_radius": 1}, "attack_radius has no effect unless area_attack is false"),
        ({"freeze_duration": 5}, "freeze_duration has no effect unless punishment is freeze"),
        ({"punishment": "freeze", "respawn_lag": 5}, "respawn_lag has no effect while punishment is freeze"),
        ({"patch_radius": 2}, "patch_radius has no effect without resource_patches"),
        ({"resource_patches": 2, "resource_density": 0.5}, "resource_density has no effect with resource_p"),
        ({"resource_patches": 2, "map": ["PaP"]}, "resource_patches has no effect with a map"),
    ],
)
def test_a_parameter_without_effect_gets_a_warning(params, message):
    with pytest.warns(UserWarning, match=message) as caught:
        jsh.make(**params)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_only_a_change_gets_that_warning():
    env = jsh.make("StagHunt-Arena-v0", attack_range=9, area_attack=False)
    jsh.make(env.id, **env.params).replace(resource_density=0.15)
    with pytest.warns(UserWarning, match="resource_density has no effect"):
        env.replace(resource_density=0.5)
