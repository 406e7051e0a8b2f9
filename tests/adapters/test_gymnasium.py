import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

import jaxstaghunt as jsh
from jaxstaghunt import registry
from jaxstaghunt.observations import ENCODERS
from tests.scenes import ATTACK, NOOP

ID = "jaxstaghunt.adapters.gymnasium:StagHunt-v0"
SMALL = {"height": 5, "width": 6, "max_turns": 4, "partners": "random"}
DUEL = {"map": [".1.", "P.P"], "num_agents": 2, "random_agent_spawning": False, "max_turns": 2}


@pytest.mark.parametrize("observation", ENCODERS)
@pytest.mark.filterwarnings("ignore:.*infinity")
def test_check_env(observation):
    check_env(
        gymnasium.make(ID, observation=observation, **SMALL).unwrapped,
        skip_render_check=observation != "onehot",
    )


def test_the_seat_always_spawns():
    env = gymnasium.make(ID, seat=2, observation="tokens", **SMALL)
    assert all(env.reset(seed=seed)[1]["active"] for seed in range(20))


def test_a_scripted_partner_joins_the_hunt():
    env = gymnasium.make(ID, partners="stag_hunter", seat=1, **DUEL)
    env.reset(seed=0)
    (_, first, *_, info), (_, second, terminated, truncated, _) = env.step(ATTACK), env.step(NOOP)
    assert (first + second, terminated, truncated, info["action_mask"][ATTACK]) == (50, False, True, 0)
    with pytest.raises(TypeError, match="action must be integers"):
        env.step(1.5)


def test_the_vector_environment_resets_in_the_next_step_under_gymnasiums_wrappers():
    def attack(key, env, state):
        return jnp.full(2, ATTACK)

    bare = gymnasium.make_vec(ID, 3, partners=attack, **DUEL)
    envs = vector.RecordEpisodeStatistics(vector.NormalizeObservation(bare))
    first, _ = bare.reset(seed=0)
    envs.reset(seed=0)
    actions = np.array([ATTACK, NOOP, ATTACK])
    for _ in range(2):
        assert not envs.step(actions)[3].any()
        *_, truncated, infos = envs.step(actions)
        assert (truncated.all(), infos["episode"]["r"].tolist(), infos["episode"]["l"].tolist()) == (
            True,
            [50, 0, 50],
            [2] * 3,
        )
        _, rewards, _, truncated, infos = envs.step(actions)
        assert (rewards.any(), truncated.any(), infos["action_mask"].all()) == (False, False, True)
    assert np.array_equal([bare.step(actions)[0] for _ in range(3)][-1], first)


@pytest.mark.parametrize(
    "options", [{"observation": "team"}, {"observation": "board", "flat": True}], ids=str
)
def test_batched_observations_lie_in_their_space_and_episodes_end_apart(options):
    envs = vector.DictInfoToList(gymnasium.make_vec(ID, 8, random_max_turns=True, **SMALL, **options))
    observations, infos = envs.reset(seed=0)
    envs.action_space.seed(0)
    endings = set()
    for _ in range(12):
        assert envs.observation_space.contains(observations)
        observations, _, _, truncated, infos = envs.step(envs.action_space.sample())
        endings.add(truncated.sum())
    assert (len(infos), set(infos[0])) == (8, {"action_mask", "active"})
    assert endings - {0, 8}


def test_max_episode_steps_cuts_a_batch_short_as_it_does_one_environment():
    envs = gymnasium.make_vec(ID, 1, max_episode_steps=2, **SMALL)
    envs.reset(seed=0)
    assert [envs.step([NOOP])[3].item() for _ in range(6)] == [False, True, False] * 2


def test_an_id_that_is_registered_later_is_known_too(monkeypatch):
    gymnasium.make(ID, **SMALL)
    monkeypatch.setattr(registry, "REGISTRY", dict(registry.REGISTRY))
    jsh.register("Later-v0", height=5, width=7)
    assert gymnasium.make("Later-v0").unwrapped.jax_env.game.width == 7
    for id, message in {"a b": "does not take the id", "CartPole-v1": "has another environment"}.items():
        with pytest.warns(UserWarning, match=message):
            jsh.register(id)


def test_a_cell_that_registers_a_rule_can_be_run_again(monkeypatch):
    gymnasium.make(ID, **SMALL)
    monkeypatch.setitem(registry.REGISTRY, "Again-v0", None)
    monkeypatch.setitem(gymnasium.registry, "Again-v0", gymnasium.spec("StagHunt-v0"))
    del registry.REGISTRY["Again-v0"]
    for _ in range(2):

        class Calm(jsh.Rule):
            strength: float = 0.5

        jsh.register("Again-v0", rules=[Calm()])
    spec = gymnasium.spec("Again-v0")
    assert type(spec.kwargs["_rules"]["Again-v0"]["rules"][0]) is Calm
    assert type(gymnasium.make("Again-v0").unwrapped.jax_env.rules[0]) is Calm
    with pytest.raises(TypeError, match="rules holds an object that could not come back"):
        spec.to_json()


@pytest.mark.parametrize(("mask_key", "beside"), [("action_mask", "observation"), ("mask", "obs")])
def test_the_mask_is_where_other_libraries_look_for_it(mask_key, beside):
    options = {"partners": "stag_hunter", "seat": 1, "mask_key": mask_key, **DUEL}
    env, envs = gymnasium.make(ID, **options), gymnasium.make_vec(ID, 3, **options)
    env.reset(seed=0)
    envs.reset(seed=0)
    one, many = env.step(ATTACK)[0], envs.step([ATTACK, NOOP, NOOP])[0]
    cooling = [action != ATTACK for action in jsh.Action]
    assert env.get_wrapper_attr("action_masks")().tolist() == one[mask_key].tolist() == cooling
    assert envs.action_masks().tolist() == many[mask_key].tolist() == [cooling, [True] * 9, [True] * 9]
    assert one.keys() == {mask_key, beside}
    assert (one in env.observation_space, many in envs.observation_space) == (True, True)


def test_a_number_that_is_no_action_is_refused_from_the_learner_and_from_a_partner():
    env = gymnasium.make(ID, partners=lambda key, env, state: jnp.full(2, 99), **DUEL)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action must be from 0 to 8, not 9"):
        env.step(9)
    with pytest.raises(ValueError, match="a policy chose an action that is not from 0 to 8"):
        env.step(NOOP)


def test_a_list_of_seeds_gives_each_environment_the_episode_of_its_seed():
    env, envs = gymnasium.make(ID, **SMALL), gymnasium.make_vec(ID, 3, **SMALL)
    alone = [(env.reset(seed=seed)[0], env.step(ATTACK)[0]) for seed in (5, 2**40, 5)]
    together = envs.reset(seed=[5, 2**40, 5])[0], envs.step([ATTACK] * 3)[0]
    assert np.array_equal(np.swapaxes(alone, 0, 1), together)
    assert not np.array_equal(together[0][0], together[0][1])
    later = envs.reset()[0]
    envs.reset(seed=np.array([5, 2**40, 5]))
    assert np.array_equal(envs.reset()[0], later)
    assert np.array_equal(envs.reset(seed=[None, None, 5])[0][2], alone[0][0])
    with pytest.raises(ValueError, match="a list of 3, not of 2"):
        envs.reset(seed=[1, 2])


def test_same_step_is_laid_out_as_gymnasiums_own_vector_environment_does_it():
    options, mode = (
        {"partners": "stag_hunter", "seat": 1, **DUEL},
        {"autoreset_mode": AutoresetMode.SAME_STEP},
    )
    ours = gymnasium.make_vec(ID, 3, **mode, **options)
    theirs = gymnasium.make_vec(ID, 3, "sync", mode, **options)
    assert (ours.metadata["autoreset_mode"], type(ours).metadata["autoreset_mode"]) == (
        AutoresetMode.SAME_STEP,
        AutoresetMode.NEXT_STEP,
    )
    assert data_equivalence(ours.reset(seed=[0, 1, 2]), theirs.reset(seed=[0, 1, 2]))
    for turn in range(4):
        played = ours.step([NOOP] * 3)
        assert data_equivalence(played, theirs.step([NOOP] * 3))
        assert ("final_obs" in played[4]) == bool(turn % 2)


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
def test_only_the_episodes_that_have_ended_are_reset(mode):
    envs = gymnasium.make_vec(ID, 3, autoreset_mode=mode, partners="stag_hunter", seat=1, **DUEL)
    first, early = envs.reset(seed=0)[0], np.array([False, True, False])
    envs.step([ATTACK] * 3)
    assert envs.reset(options={"reset_mask": ~early})[1]["action_mask"][:, ATTACK].tolist() == [1, 0, 1]
    observations, _, _, ended, infos = envs.step([NOOP] * 3)
    assert ended.tolist() == early.tolist()
    if mode == "Disabled":
        with pytest.raises(RuntimeError, match="call reset with a reset_mask"):
            envs.step([NOOP] * 3)
        observations = envs.reset(options={"reset_mask": ended})[0]
    else:
        assert [each is not None for each in infos["final_obs"]] == infos["_final_obs"].tolist() == [0, 1, 0]
    assert (observations == first).all(axis=1).tolist() == [False, True, False]
    assert envs.step([NOOP] * 3)[3].tolist() == [True, False, True]


@pytest.mark.parametrize(("health", "dtype"), [(2, np.uint8), (255, np.int16)])
def test_no_map_of_the_board_looks_like_a_picture(health, dtype):
    env = gymnasium.make(ID, observation="board", stag_health=health, **SMALL)
    space = env.observation_space
    assert space["resource_health"] == gymnasium.spaces.Box(0, health, (5, 6), dtype)
    assert space["step_count"] == gymnasium.spaces.Box(0, 4, (), np.int32)
    assert env.reset(seed=0)[0]["resource_health"].dtype == dtype
