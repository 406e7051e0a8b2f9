"""The functions that users call, for any learner. To read how a run is trained, start at `Trainer.train`."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import PRNGKeyArray, PyTree

from jaxstaghunt.env import Env
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.rule import Rule
from jaxstaghunt.runs import hosts, sweeps
from jaxstaghunt.runs.folder import Row, RunFolder, SweepFolder
from jaxstaghunt.runs.loading import Run, load_run
from jaxstaghunt.runs.loop import Job, create_folder, train_loop
from jaxstaghunt.runs.plan import Plan, advise_on_size, make_plan, stored_plan
from jaxstaghunt.runs.players import Player, training_partners
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins, Source
from jaxstaghunt.runs.warm_start import warm_starts
from jaxstaghunt.training import updates
from jaxstaghunt.training.learner import Learner, make_experiment
from jaxstaghunt.training.metrics import as_scalars
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy

OnUpdate = Callable[[Row], None] | None
Watch = Callable[[Run], None] | None
Partners = Mapping[int, Player | Sequence[Player]]


@dataclasses.dataclass(frozen=True)
class Trainer:
    """It gives a learner its `learn`, `train`, `resume`, `sweep` and `load`."""

    learner: Learner

    def learn(
        self, env: Env, key: PRNGKeyArray, **hyperparameters: Any
    ) -> tuple[TrainedPolicy, dict[str, jax.Array]]:
        """Train from a key. Returns the policy, and each metric as an array with a value for each update.

        It works under `jit` and `vmap`, over keys, swept parameters and continuous hyperparameters.
        """
        partners = training_partners(env, hyperparameters.get("partners"), NO_PLUGINS)
        experiment = make_experiment(self.learner, env, hyperparameters | {"partners": partners})
        if experiment.setup.init_agents:
            raise ValueError("init_agents has no effect without init_from, which train and sweep take")
        weights, metrics = updates.learn(experiment, key)
        with jax.debug_nans(False):  # NaN is meant: it is the mean of no episodes.
            return trained_policy(experiment, weights), as_scalars(metrics, leading_axes=1)

    def train(
        self,
        env: Env,
        *,
        seed: int = 0,
        out: str | os.PathLike | None = None,
        name: str | None = None,
        init_from: str | os.PathLike | None = None,
        on_update: OnUpdate = None,
        watch: Watch = None,
        memory_budget: float | None = None,
        **options: Any,
    ) -> Run:
        """Train as `learn(env, jax.random.key(seed), ...)` does, and write a run folder at `out` if given.

        `name` labels its condition. `init_from` names the run whose weights to start from. After each
        update, `on_update` gets its row of metrics, and `watch` the `Run` so far. A run that seems not to
        fit the device is refused, unless it fits a `memory_budget`, in GB.
        """
        settings = options | {"name": name, "init_from": init_from}
        plan = make_plan(self.learner, env, seed, settings, memory_budget=memory_budget)
        advise_on_size(self.learner, options)
        if out is None:
            if saves := [option for option, value in plan.record.saving.items() if value]:
                raise ValueError(f"{saves[0]} needs a run folder: give out")
            return train_run(plan, None, "", on_update, watch)
        folder = RunFolder(Path(out))
        start_run(plan, folder, self._how_to_resume(folder))
        return train_run(plan, folder, self._how_to_resume(folder), on_update, watch)

    def resume(
        self,
        folder: str | os.PathLike,
        *,
        num_devices: int | None = None,
        on_update: OnUpdate = None,
        watch: Watch = None,
        observation: Encoder | None = None,
        net_architecture: nn.Module | None = None,
        reward: Callable | None = None,
        advantage: Callable | None = None,
        auxiliary: object = None,
        partners: Partners | None = None,
        rules: Sequence[Rule] | None = None,
        learner: object = None,
        plugins: Sequence[Source] = (),
    ) -> Run:
        """Train a run to its end from its newest checkpoint. Objects of your own must be given back."""
        run = RunFolder(Path(folder), Plugins(plugins), self.learner)
        given = {"observation": observation, "net_architecture": net_architecture, "learner": learner}
        given |= {"reward": reward, "advantage": advantage, "auxiliary": auxiliary}
        plan = stored_plan(run, run.record, num_devices, given | {"partners": partners, "rules": rules})
        return train_run(plan, run, self._how_to_resume(run), on_update, watch)

    def sweep(
        self,
        env: Env | str,
        vary: Mapping[str, Sequence[Any]],
        *,
        out: str | os.PathLike,
        seeds: Sequence[int] = (0,),
        memory_budget: float | None = None,
        name: str | None = None,
        init_from: str | os.PathLike | None = None,
        on_update: sweeps.OnUpdate = None,
        **options: Any,
    ) -> list[Row]:
        """Train every combination of the values in `vary`, with each seed. Returns the rows of `results.csv`.

        With an id as `env`, a member plays `make(id, ...)` with its values and the `options` that `make`
        takes. `memory_budget` is in GB for each device. `on_update` gets a member's number and its row of
        metrics. The same call again goes on from wherever the last one was stopped.
        """
        options |= {"name": name} | ({} if init_from is None else {"init_from": init_from})
        plans = sweeps.plan_members(self.learner, env, vary, seeds, options, memory_budget=memory_budget)
        folder = SweepFolder(Path(out), learner=self.learner)
        return sweeps.train_sweep(sweeps.Sweep(folder, list(vary), plans, memory_budget), on_update)

    def load(
        self,
        folder: str | os.PathLike,
        *,
        steps: int | None = None,
        observation: Encoder | None = None,
        net_architecture: nn.Module | None = None,
        partners: Partners | None = None,
        rules: Sequence[Rule] | None = None,
        plugins: Sequence[Source] = (),
    ) -> Run:
        """Do what `jaxstaghunt.load` does, for a run of this learner."""
        given = {"observation": observation, "net_architecture": net_architecture}
        run = RunFolder(Path(folder), Plugins(plugins), self.learner, steps)
        return load_run(run, given | {"partners": partners, "rules": rules})

    def _how_to_resume(self, folder: RunFolder) -> str:
        return f"go on with {self.learner.name}.resume, {hosts.or_by_command('train', folder.path)}"


def load(
    folder: str | os.PathLike,
    *,
    steps: int | None = None,
    observation: Encoder | None = None,
    net_architecture: nn.Module | None = None,
    partners: Partners | None = None,
    rules: Sequence[Rule] | None = None,
    learner: object = None,
    plugins: Sequence[Source] = (),
) -> Run:
    """Rebuild a run of any learner from its folder: as it ended, or with the weights kept at `steps`.

    A run that was trained with an encoder, a network, partners, rules or a learner of your own needs them
    back: by their keywords, or from `plugins`, the modules or files that define them.
    """
    given = {"observation": observation, "net_architecture": net_architecture}
    run = RunFolder(Path(folder), Plugins(plugins), steps=steps)
    return load_run(run, given | {"partners": partners, "rules": rules, "learner": learner})


def start_run(plan: Plan, folder: RunFolder, how_to_resume: str) -> None:
    """Make a new run's folder, with its record and its copies of any parent and partners."""
    with hosts.failing_together():
        if hosts.is_writer():
            create_folder(folder, plan, warm_starts([plan])[0], how_to_resume)


def train_run(
    plan: Plan, folder: RunFolder | None, how_to_resume: str, on_update: OnUpdate, watch: Watch = None
) -> Run:
    """Train one run to its end, from wherever its folder has come to."""

    def report(job: Job, weights: Callable[[], PyTree]) -> None:
        if on_update:
            on_update(job.rows[-1])
        if watch:
            watch(job.run_with(weights()))

    job = Job(plan, folder, how_to_resume)
    train_loop([job], 1, report)
    return job.result()
