import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test, state_test

from jaxstaghunt.adapters import pettingzoo
from jaxstaghunt.observations import ENCODERS
from tests.scenes import ATTACK, NOOP, PUNISH

# Crowded and frail, so that agents are removed and return. One in four does not spawn.
BRAWL = {
    "height": 5, "width": 6, "agent_config": [{"kind": kind} for kind in "AABB"], "num_agents_to_spawn": 3,
    "agent_health": 1, "respawn_lag": 3, "max_turns": 20,
}  # fmt: skip
DUEL = {
    "map": ["22", "PP"],
    "num_agents": 2,
    "random_agent_spawning": False,
    "agent_health": 1,
    "max_turns": 3,
}
each_encoder = pytest.mark.parametrize(
    "options", [*({"observation": name} for name in ENCODERS), {"observation": "team", "flat": True}], ids=str
)


@each_encoder
@pytest.mark.filterwarnings("ignore::UserWarning")  # Its advice on style, such as against blank observations.
def test_pettingzoos_own_tests(options):
    parallel_api_test(pettingzoo.parallel_env(**BRAWL, **options), num_cycles=30)
    parallel_seed_test(lambda: pettingzoo.parallel_env(**BRAWL, **options), num_cycles=30)
    api_test(pettingzoo.env(**BRAWL, **options), num_cycles=30)
    seed_test(lambda: pettingzoo.env(**BRAWL, **options), num_cycles=30)
    state_test(pettingzoo.env(**BRAWL, **options), pettingzoo.parallel_env(**BRAWL, **options))


@each_encoder
def test_every_observation_lies_in_its_space_while_agents_come_and_go(options):
    env, generator, seen = pettingzoo.parallel_env(**BRAWL, **options), np.random.default_rng(0), set()
    observations, infos = env.reset(seed=0)
    for _ in range(100):
        assert all(env.observation_space(name).contains(observations[name]) for name in env.possible_agents)
        assert env.state_space.contains(env.state())
        seen |= {(info["spawned"], info["active"]) for info in infos.values()}
        actions = {name: generator.choice(np.flatnonzero(infos[name]["action_mask"])) for name in env.agents}
        observations, *_, infos = env.step(actions) if env.agents else env.reset()
    assert seen == {(True, True), (True, False), (False, False)}


def test_a_removed_agent_stays_listed_and_is_still_paid():
    env = pettingzoo.parallel_env(**DUEL, render_mode="ansi")
    env.reset(seed=0)
    assert env.step({"agent_0": ATTACK, "agent_1": NOOP})[1] == {"agent_0": 3, "agent_1": 0}
    _, rewards, terminations, truncations, infos = env.step({"agent_0": PUNISH, "agent_1": NOOP})
    assert (rewards["agent_1"], any(terminations.values()), any(truncations.values())) == (3, False, False)
    mask = infos["agent_1"]["action_mask"]
    assert (env.agents, mask.tolist(), mask.dtype) == (["agent_0", "agent_1"], [1] + [0] * 8, np.int8)
    assert "A1: removed" in env.render()
    with pytest.raises(ValueError, match="agent_0 is on the grid or has a choice, so it needs an action"):
        env.step({"agent_1": NOOP})
    assert (env.step({"agent_0": NOOP})[3], env.agents) == ({"agent_0": True, "agent_1": True}, [])


def test_a_seed_starts_a_sequence_of_different_episodes():
    def three(seed):
        env = pettingzoo.parallel_env(**BRAWL)
        return [(env.reset(seed=each), env.state().tobytes())[1] for each in (seed, None, None)]

    assert three(1) == three(1)
    assert len({*three(1), *three(2)}) == 6


def test_the_strings_of_the_original_games_and_the_render_modes(capsys):
    assert (
        pettingzoo.parallel_env(**BRAWL, observation="team").reset()[0]["agent_0"]["mission"]
        == "hunt stags and hares"
    )
    assert (
        pettingzoo.parallel_env(**BRAWL, observation="board").reset()[0]["agent_0"]["game_env"]
        == "StagHunt-v0"
    )
    env = pettingzoo.parallel_env(**DUEL, render_mode="rgb_array")
    with pytest.raises(RuntimeError, match="call reset first"):
        env.render()
    env.reset()
    assert env.render().shape == (64, 64, 3)
    pettingzoo.parallel_env(**DUEL, render_mode="human").reset()
    assert capsys.readouterr().out.startswith("HaHa\nA^A^")


def test_none_is_a_noop_for_an_absent_agent_alone():
    env = pettingzoo.env(**BRAWL)
    env.reset(seed=0)
    for _ in range(8):
        env.step(NOOP if env.last()[-1]["active"] else None)
    assert env.unwrapped.jax_state.turn == 2
    with pytest.raises(ValueError, match="is on the grid or has a choice, so it needs an action"):
        env.unwrapped.step(dict.fromkeys(env.agents))


@pytest.mark.parametrize(("observation", "string"), [("team", "mission"), ("board", "game_env")])
def test_without_text_the_dict_keeps_all_else(observation, string):
    whole, bare = (
        pettingzoo.parallel_env(**BRAWL, observation=observation, text=text) for text in (True, False)
    )
    seen = bare.reset(seed=0)[0]["agent_0"]
    assert {*seen, string} == set(whole.observation_space("agent_0")) != set(seen)
    assert bare.observation_space("agent_0").contains(seen)
    assert all(space.shape or hasattr(space, "n") for space in bare.observation_space("agent_0").values())


def test_the_mask_can_be_part_of_the_observation():
    env = pettingzoo.env(**DUEL, mask_key="action_mask")
    env.reset(seed=0)
    env.step(ATTACK)
    env.step(NOOP)
    seen = env.last()[0]
    assert (set(seen), seen["action_mask"].tolist()) == ({"observation", "action_mask"}, [1] * 7 + [0, 1])
    assert seen in env.observation_space("agent_0")
    with pytest.raises(ValueError, match="actions must be from 0 to 8, not -1"):
        env.unwrapped.step({"agent_0": NOOP, "agent_1": -1})


def test_an_agent_that_cannot_act_may_be_given_a_filler():
    env = pettingzoo.parallel_env(**DUEL, num_agents_to_spawn=1)
    infos = env.reset(seed=0)[1]
    rewards = env.step({name: NOOP if info["active"] else -1 for name, info in infos.items()})[1]
    assert list(rewards.values()) == [0, 0]
