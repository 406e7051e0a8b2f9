"""The functions that users call, for any learner."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from jaxstaghunt.acting.interface import PolicyLike
from jaxstaghunt.env import Env
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.rule import Rule
from jaxstaghunt.runs import formats, hosts, loading, partner_runs, signals, sweeps
from jaxstaghunt.runs.inheritance import inheritances
from jaxstaghunt.runs.jobs import Job
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.loop import work_through
from jaxstaghunt.runs.members import plan_members
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plans import Plan, advise_on_size, make_plan, stored_plan
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.runs.starts import create_folder
from jaxstaghunt.training import updates
from jaxstaghunt.training.learner import Learner, make_experiment
from jaxstaghunt.training.metrics import as_scalars
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy

Folder = str | os.PathLike
OnUpdate = Callable[[Row], None] | None
Watch = Callable[[Run], None] | None


@dataclasses.dataclass(frozen=True)
class Trainer:
    learner: Learner

    def learn(
        self, env: Env, key: PRNGKeyArray, **hyperparameters: Any
    ) -> tuple[TrainedPolicy, dict[str, jax.Array]]:
        """Train from a key. Returns the policy, and each metric as an array with a value for each update.

        It works under `jit` and `vmap`, over keys, swept parameters and continuous hyperparameters.
        """
        partners, _ = partner_runs.found(env, hyperparameters.get("partners"), Plugins())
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
        out: Folder | None = None,
        name: str | None = None,
        init_from: Folder | None = None,
        on_update: OnUpdate = None,
        watch: Watch = None,
        memory_budget: float | None = None,
        **options: Any,
    ) -> Run:
        """Train as `learn(env, jax.random.key(seed), ...)` does, and write a run folder at `out` if given.

        `name` labels its condition. `init_from` is a run folder whose weights to start from. After each
        update, `on_update` gets its row of metrics, and `watch` the `Run` so far. A run that seems not to
        fit the device is refused, unless it fits a `memory_budget`, in GB.
        """
        labels = {"name": name, "init_from": init_from}
        plan = make_plan(self.learner, env, seed, options | labels, Plugins(), memory_budget)
        advise_on_size(self.learner, options)
        if out is not None:
            claim(Path(out), plan, _how_to_resume(plan, Path(out)))
            return finish(plan, Path(out), on_update, watch)
        for option in (option for option, value in plan.record["saving"].items() if value):
            raise ValueError(f"{option} needs a run folder: give out")
        return finish(plan, None, on_update, watch)

    def resume(
        self,
        folder: Folder,
        *,
        num_devices: int | None = None,
        on_update: OnUpdate = None,
        watch: Watch = None,
        observation: Encoder | None = None,
        net_architecture: Any = None,
        reward: Callable | None = None,
        partners: Mapping[int, PolicyLike] | None = None,
        rules: Sequence[Rule] | None = None,
        learner: Any = None,
        plugins: Sequence[Source] = (),
    ) -> Run:
        """Train a run to its end from its newest checkpoint. Objects of your own must be given back."""
        own = {"observation": observation, "net_architecture": net_architecture, "partners": partners}
        own |= {"rules": rules, "learner": learner}
        path, learners = Path(folder), {self.learner.name: self.learner}
        record = formats.read_run(path, learners)
        plan = stored_plan(record, path, learners, num_devices, own | {"reward": reward}, Plugins(plugins))
        return finish(plan, path, on_update, watch)

    def sweep(
        self,
        env: Env | str,
        vary: Mapping[str, Sequence[Any]],
        *,
        out: Folder,
        seeds: Sequence[int] = (0,),
        memory_budget: float | None = None,
        name: str | None = None,
        init_from: Folder | None = None,
        on_update: sweeps.OnUpdate = None,
        **options: Any,
    ) -> list[Row]:
        """Train every combination of the values in `vary`, with each seed. Returns the rows of `results.csv`.

        With an id as `env`, a member plays `make(id, ...)` with its values and the `options` that `make`
        takes. `memory_budget` is in GB for each device. `on_update` gets a member's number and its row of
        metrics. The same call again goes on from wherever the last one was stopped.
        """
        options |= {"name": name} | ({} if init_from is None else {"init_from": init_from})
        plans = plan_members(self.learner, env, vary, seeds, options, Plugins(), memory_budget)
        return sweeps.start(sweeps.Sweep(Path(out), list(vary), plans, memory_budget), on_update)

    def load(
        self,
        folder: Folder,
        *,
        steps: int | None = None,
        observation: Encoder | None = None,
        net_architecture: Any = None,
        partners: Mapping[int, PolicyLike] | None = None,
        rules: Sequence[Rule] | None = None,
        plugins: Sequence[Source] = (),
    ) -> Run:
        """`jaxstaghunt.load`, for a run of this learner."""
        own = {"observation": observation, "net_architecture": net_architecture, "partners": partners}
        own |= {"rules": rules}
        return loading.load(Path(folder), {self.learner.name: self.learner}, steps, own, Plugins(plugins))


def claim(folder: Path, plan: Plan, how_to_resume: str) -> None:
    with hosts.failing_together():
        if hosts.is_writer():
            create_folder(folder, plan, inheritances([plan])[0], how_to_resume)


def finish(
    plan: Plan, folder: Path | None, on_update: OnUpdate, watch: Watch = None, how_to_resume: str = ""
) -> Run:
    def report(job: Job, weights: Callable[[], Any]) -> None:
        if on_update:
            on_update(job.rows[-1])
        if watch:
            watch(job.with_weights(weights()))

    job = Job(plan, folder, how_to_resume or _how_to_resume(plan, folder or Path()))
    work_through([job], 1, report)
    return job.result()


def _how_to_resume(plan: Plan, folder: Path) -> str:
    return f"go on with {plan.record['learner']}.resume, {signals.or_by_command('train', folder)}"
