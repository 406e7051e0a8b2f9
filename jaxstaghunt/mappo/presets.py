"""Named sets of defaults. A run stores the values that result, and not the name."""

from typing import Any

from jaxstaghunt.options import Choice, option

PRESETS: dict[str, dict[str, Any]] = {
    # Hunters settle too soon on habits, so both of these start with a large bonus for entropy, which fades.
    "quick": {
        "total_steps": 1_600_000,
        "learning_rate": 6e-3,
        "entropy_weight": 0.05,
        "entropy_weight_schedule": "linear",
        "gae_lambda": 0.5,
    },
    "large": {
        "total_steps": 10_000_000,
        "num_envs": 4096,
        "minibatches": 16,
        "learning_rate": 8e-3,
        "entropy_weight": 0.04,
        "entropy_weight_schedule": "linear",
        "discount": 0.96,
        "gae_lambda": 0.5,
        "clip_range": 0.3,
        "net_dtype": "bfloat16",
    },
    # The defaults of the code that Yu and others (2022) published with their paper.
    "paper": {
        "total_steps": 10_000_000,
        "num_envs": 32,
        "rollout_length": 200,
        "epochs": 15,
        "minibatches": 1,
        "parameter_sharing": "all",
        "learning_rate": 5e-4,
        "learning_rate_schedule": "constant",
        "discount": 0.99,
        "gae_lambda": 0.95,
        "value_clip_range": 0.2,
        "max_grad_norm": 10.0,
        "normalise_values": True,
        "net_architecture": "gru",
    },
}

PRESET = option(
    None, Choice(*PRESETS), "other defaults: for a small CPU, for an accelerator, or as published"
)
