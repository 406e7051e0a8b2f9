"""Seconds from a cold start to a return in self-play on `StagHunt-Pair-v0`: our trainer, and two others."""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import machine
from benchmarks.targets import GAME, Row, ours, race
from benchmarks.timing import in_new_process


def example(seed: int, note: Callable[[Row], None]) -> None:
    from examples import ppo

    for _, row in ppo.train(ppo.Config(env=GAME, seed=seed)):
        note(row)


def stable_baselines(seed: int, note: Callable[[Row], None]) -> None:
    """Both agents share a network, by the manual's recipe. The settings are those of the example."""
    import supersuit
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

    from jaxstaghunt.adapters import pettingzoo

    games = supersuit.pettingzoo_env_to_vec_env_v1(pettingzoo.parallel_env(GAME, rotate_view=True))
    envs = supersuit.concat_vec_envs_v1(games, 32, base_class="stable_baselines3")
    envs.venv.reset(seed=seed)
    torch.manual_seed(seed)
    model = PPO(
        "MlpPolicy",
        VecNormalize(VecMonitor(envs), norm_obs=False, gamma=0.95),
        learning_rate=lambda remaining: 4e-3 * remaining,
        n_steps=128,
        batch_size=1024,
        n_epochs=2,
        gamma=0.95,
        gae_lambda=0.5,
        ent_coef=0.02,
        policy_kwargs={"activation_fn": torch.nn.ReLU},
        device="cpu",
    )

    def after_step(variables: dict[str, Any], _: dict) -> bool:
        """It counts each agent as an environment, so its steps and episodes are twice ours."""
        if returns := [info["episode"]["r"].item() for info in variables["infos"] if "episode" in info]:
            mean = statistics.fmean(returns)
            note({"steps": model.num_timesteps // 2, "episodes": len(returns) // 2, "mean_return": mean})
        return True

    model.learn(2 * 1_500_000, callback=after_step)


TRAINERS = {"quick": partial(ours, "quick"), "example": example, "sb3": stable_baselines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainers", nargs="+", choices=TRAINERS, default=list(TRAINERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--target", type=float, default=500)
    parser.add_argument("--minutes", type=float, default=10, help="stop each run after so long")
    arguments = parser.parse_args()
    if "sb3" in arguments.trainers and not importlib.util.find_spec("supersuit"):
        parser.error('the trainer sb3 needs pip install ".[sb3]"')
    print(in_new_process(machine.describe), end="\n\n")
    print("| trainer | seed | return | steps | seconds |\n|---|--:|--:|--:|--:|")
    for seed in arguments.seeds:
        for trainer in arguments.trainers:
            row = in_new_process(
                race, TRAINERS[trainer], seed, arguments.target, time.time(), 60 * arguments.minutes
            )
            cells = f"{row['return']:.0f} | {row['steps']:,} | {row['seconds']:.0f}"
            print(f"| {trainer} | {seed} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
