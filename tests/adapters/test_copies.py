"""Copies of an adapter, in this process and in others."""

import copy
import os
import pickle

import gymnasium
import jax
import pytest

import jaxstaghunt as jsh
from jaxstaghunt.adapters import pettingzoo
from jaxstaghunt.adapters.gymnasium import SeatEnv, SeatVectorEnv
from jaxstaghunt.adapters.jaxmarl import StagHunt
from tests.scenes import KEY
from tests.toys import finished, spawn

GAME = {"height": 5, "width": 6, "max_turns": 4}
MAKERS = {
    "parallel": lambda: pettingzoo.parallel_env(**GAME),
    "aec": lambda: pettingzoo.env(**GAME),
    "single": lambda: SeatEnv(partners="random", **GAME),
    "vector": lambda: SeatVectorEnv(num_envs=1, partners="random", **GAME),
}
each_adapter = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
each_way = pytest.mark.parametrize("copied", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])


def starts(env):
    """Of three episodes, so that no two copies are alike by chance."""

    def start():
        result = env.reset()
        return (env.state() if hasattr(env, "state") else result[0]).tobytes()

    return start(), start(), start()


@each_adapter
@each_way
@pytest.mark.parametrize("has_played", [False, True])
def test_copies_of_an_unseeded_environment_play_different_episodes(make, copied, has_played):
    env = make()
    if has_played:
        env.reset()
    assert len({starts(each) for each in [env, copied(env), copied(env), copied(env)]}) == 4


@each_adapter
@each_way
def test_a_copy_of_a_seeded_environment_goes_on_as_the_original(make, copied):
    (env := make()).reset(seed=1)
    env.reset()
    twin = copied(copied(env))
    assert starts(twin) == starts(env)


@each_way
def test_a_copy_plays_the_episode_in_progress_to_the_same_end(copied):
    (env := MAKERS["single"]()).reset()
    ends = [[each.step(7)[0].tobytes() for _ in range(4)] for each in (copied(env), env)]
    assert ends[0] == ends[1]
    marl = StagHunt(**GAME)
    assert jax.eval_shape(copied(marl).reset, KEY) == jax.eval_shape(marl.reset, KEY)


def test_a_forked_worker_says_to_use_spawn_and_a_spawned_one_works():
    out, err = finished(spawn("-m", "tests.adapters.test_copies"))
    assert out.splitlines()[-1] == "[True, True, True] [True]"
    assert 'vector_kwargs={"context": "spawn"}' in err


def is_refused_in_a_fork(work):
    if not (child := os.fork()):
        with pytest.raises(RuntimeError, match="Start workers with spawn"):
            work()
        os._exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


if __name__ == "__main__":
    jsh.register("Mine-v0", map=["PP"], max_turns=1)  # A spawned worker does not run this.
    env = pettingzoo.parallel_env("Mine-v0")
    stored = pickle.dumps(env)
    refusals = list(map(is_refused_in_a_fork, [env.reset, MAKERS["aec"], lambda: pickle.loads(stored)]))
    options = {"vectorization_mode": "async", "partners": "still"}
    with pytest.raises((EOFError, ConnectionError)):
        gymnasium.make_vec("Mine-v0", vector_kwargs={"context": "fork"}, **options)
    envs = gymnasium.make_vec("Mine-v0", vector_kwargs={"context": "spawn"}, **options)
    envs.reset(seed=0)
    print(refusals, envs.step([0])[3].tolist())
    envs.close()
