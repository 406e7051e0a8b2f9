"""Train a Stable-Baselines3 policy beside the practice partners, and score it. It needs the extra `sb3`.

python examples/sb3_agent.py
"""

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies
from jaxstaghunt.adapters.gymnasium import SeatEnv

GAME = jsh.make("StagHunt-Dilemma-v0", rotate_view=True, hidden_identity=["id"])  # It will hold either seat.


class Agent:
    """One object serves many seats, so the network runs once a turn."""

    def __init__(self, model: PPO) -> None:
        self.model = model

    def act(self, observations: np.ndarray, action_masks: np.ndarray) -> np.ndarray:
        return self.model.predict(observations)[0]


def practice() -> gymnasium.Env:
    return SeatEnv(GAME, partners="practice-v1")


if __name__ == "__main__":
    model = PPO("MlpPolicy", make_vec_env(practice, 4), n_steps=256, batch_size=256, gamma=0.9, seed=0)
    model.learn(30_000)  # Enough to try the path. With so few steps, it plays little better than at random.
    player = policies.from_python(lambda count: Agent(model), encoder=GAME.encoder, batched=True)
    report = analysis.score(player)
    print({name: report[name] for name in ("score", "score_interval", "cooperation", "safety")})
