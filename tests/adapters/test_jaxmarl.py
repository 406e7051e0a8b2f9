import jax
import jax.numpy as jnp
import pytest
from jaxmarl.environments.multi_agent_env import MultiAgentEnv
from jaxmarl.wrappers.baselines import LogWrapper

from jaxstaghunt.adapters.jaxmarl import StagHunt
from tests.scenes import ATTACK, KEY


@pytest.mark.parametrize("observation", ["onehot", "team"])
def test_it_runs_as_jaxmarls_mappo_would_run_it(observation):
    env = LogWrapper(
        StagHunt(
            "StagHunt-Pair-v0",
            map=[".1.", "P.P"],
            random_agent_spawning=False,
            max_turns=2,
            observation=observation,
        )
    )
    keys = jax.random.split(KEY, 4)

    @jax.jit
    def play():
        def turn(states, _):
            allowed = jax.vmap(env.get_avail_actions)(states.env_state)
            actions = {name: jnp.where(allowed[name][:, ATTACK], ATTACK, 0) for name in env.agents}
            observations, states, _, dones, infos = jax.vmap(env.step)(keys, states, actions)
            return states, (observations, dones, infos, allowed)

        first, states = jax.vmap(env.reset)(keys)
        return first, jax.lax.scan(turn, states, length=4)[1]

    first, (observations, dones, infos, allowed) = play()
    assert dones["__all__"][:, 0].tolist() == dones["agent_1"][:, 0].tolist() == [False, True] * 2
    assert allowed["agent_0"][:, 0, ATTACK].tolist() == [True, False] * 2
    assert (infos["returned_episode_returns"][-1] == 50).all()
    assert {leaf.shape for leaf in jax.tree.leaves(infos)} == {
        (4, 4, 2)
    }  # MAPPO reshapes each to its actors.
    assert first["world_state"].shape == (4, 2, env.world_state_size())
    assert first["agent_0"].shape == (4, *env.observation_space("agent_0").shape)
    assert jax.tree.all(
        jax.tree.map(lambda start, seen: jnp.array_equal(start, seen[1]), first, observations)
    )
    assert not jnp.array_equal(first["world_state"], observations["world_state"][0])


def test_it_describes_itself():
    env = StagHunt()
    assert isinstance(env, MultiAgentEnv)
    assert (env.name, env.action_space("agent_2").n) == ("StagHunt-v0", 9)
    assert env.agent_classes == {"A": ["agent_0", "agent_1"], "B": ["agent_2"]}
    assert jnp.isfinite(env.observation_space("agent_0").sample(KEY)).all()
