"""Compile for an H100, which needs no GPU, and count what the programs would do. These are not speeds."""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import topologies

import jaxstaghunt as jsh
from benchmarks import hlo, trials
from benchmarks.timing import TURNS
from jaxstaghunt import mappo

NUM_ENVS, UPDATES = 4096, 1000
UPDATE = {"num_envs": NUM_ENVS, "rollout_length": 32, "epochs": 2, "minibatches": 8}
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "cuda_compute_capability": "{major: 9}",
}


def count(function: Callable, *arguments: Any) -> Counter[str]:
    card = " ".join(f"{name}: {value}" for name, value in H100.items())
    versions = "runtime_version {major: 12 minor: 9} dnn_version_info {major: 9 minor: 8}"
    target = f'platform_name: "CUDA" {versions} gpu_device_info {{{card}}}'
    topology = topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=target)
    jitted = jax.jit(function, in_shardings=jax.sharding.SingleDeviceSharding(topology.devices[0]))
    program = jitted.lower(*jax.eval_shape(lambda: arguments)).compile()
    return hlo.census(hlo.parse(program.as_text() or ""))


def of_step(**params: Any) -> dict[str, float]:
    trial = trials.game(NUM_ENVS, **params)
    return {name: total / TURNS for name, total in count(trial.call, trial.carry, jax.random.key(0)).items()}


def of_update(id: str = "StagHunt-v0", **options: Any) -> dict[str, float]:
    env, options = (
        jsh.make(id),
        options | UPDATE | {"total_steps": UPDATES * NUM_ENVS * UPDATE["rollout_length"]},
    )
    totals = count(lambda key: mappo.learn(env, key, **options), jax.random.key(0))
    return {name: total / UPDATES for name, total in totals.items()}


def of_update_with_pool() -> dict[str, float]:
    partners = {1: ["self", "cooperator-v0", "defector-v0"]}
    return of_update("StagHunt-Dilemma-v0", net_architecture="mingru", partners=partners)


ROWS: dict[str, Callable[[], dict[str, float]]] = {
    "a step, rules only": lambda: of_step(observes=False),
    "a step with `onehot`": of_step,
    "a step with `tokens`": lambda: of_step(observation="tokens"),
    "an update, with the default network": of_update,
    "an update, with `large`": lambda: of_update(preset="large"),
    "an update, with `mingru` and a pool": of_update_with_pool,
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"compiled for an H100 by jax {jax.__version__}, on {jax.devices()[0].platform}", end="\n\n")
    print("| program | kernels | waits for the host | MB written |\n|---|--:|--:|--:|")
    for name, measure in ROWS.items():
        counts = measure()
        print(
            f"| {name} | {counts['kernels']:,.0f} | {counts['waits']:.0f} | {counts['bytes'] / 1e6:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
