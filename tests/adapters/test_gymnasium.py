import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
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
