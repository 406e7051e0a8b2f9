"""Stable-Baselines3's PPO learns through the Gymnasium adapter, beside a scripted stag hunter."""

import argparse

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks import machine
from jaxstaghunt.analysis.statistics import means

EVALUATION_SEED, EPISODES = 1000, 200


def make() -> gymnasium.Env:
    game = "jaxstaghunt.adapters.gymnasium:StagHunt-Pair-v0"
    return Monitor(gymnasium.make(game, partners="stag_hunter", vision_radius=2, rotate_view=True))


def score(model: PPO) -> str:
    envs = DummyVecEnv([make] * 8)
    envs.seed(EVALUATION_SEED)
    returns, _ = evaluate_policy(model, envs, EPISODES, deterministic=False, return_episode_rewards=True)
    row = means({"return": np.array(returns)})
    return f"{row['return']:.1f} ± {row['return_interval'][1] - row['return']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total-steps", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    envs = VecNormalize(DummyVecEnv([make] * 8), norm_obs=False, gamma=0.95)
    model = PPO(
        "MlpPolicy",
        envs,
        learning_rate=1e-3,
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        gamma=0.95,
        ent_coef=0.01,
        seed=arguments.seed,
        device="cpu",
    )
    print(machine.describe(), f"return before training: {score(model)}", sep="\n", flush=True)
    model.learn(arguments.total_steps)
    print(f"return after {model.num_timesteps:,} steps: {score(model)}")


if __name__ == "__main__":
    main()
