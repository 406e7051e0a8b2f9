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
        """Train agents with $algorithm in one compiled program, as a pure function.

        It works under `jit` and `vmap`, over keys and over swept parameters and options. Unlike `train`, it
        writes nothing, and does not stop if training diverges: check the metric `finite`.

        Args:
            env: The environment.
            key: A JAX random key.
            **hyperparameters: Options of training and of the algorithm.

        Returns:
            The trained policy, and a dict from each metric's name to an array with a value for each update.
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
        """Train agents with $algorithm, and save the run if `out` is given.

        It makes the same updates as `learn(env, jax.random.key(seed), ...)`.

        Args:
            env: The environment, from `jsh.make`.
            seed: The seed of all randomness.
            out: A new folder for the run's settings, metrics, checkpoints and weights.
            name: A label for the run's condition in tables and plots.
            init_from: A run folder, or a pretrained player's name, whose weights training starts from.
            on_update: A function that is called after each update with its dict of metrics.
            watch: A function that is called after each update with the `Run` so far, such as an
                `analysis.ProbeLog`.
            memory_budget: The memory that the run may use on each device, in GB. A run that seems to need
                more is refused. By default it is what the device has.
            **options: Options of training, of the algorithm and of saving.

        Returns:
            A `mappo.Run`, with the `env`, the trained `policy` and the `metrics` of each update.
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
        """Continue a run of $algorithm from its newest checkpoint to its end.

        A folder stores no code. Give back each object of your own that the run was trained with, by its
        keyword or through `plugins`.

        Args:
            folder: The run's folder.
            num_devices: The number of devices to use, if it is to differ from the run's own option.
            on_update: A function that is called after each update with its dict of metrics.
            watch: A function that is called after each update with the `Run` so far.
            observation: Your own `jsh.Encoder`.
            net_architecture: Your own flax module.
            reward: Your own reward function.
            advantage: Your own advantage function.
            auxiliary: Your own `mappo.Auxiliary`.
            partners: Your own partners, by seat.
            rules: The game's rules, if any are your own.
            learner: Your own `custom.Learner`.
            plugins: Modules or `.py` files in which to find those objects.

        Returns:
            The finished `mappo.Run`.
        """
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
        """Train $algorithm with every combination of the values in `vary`, once for each seed.

        Runs that differ only in seeds and swept values share a compilation, and train side by side. If a
        sweep is stopped, the same call continues it.

        Args:
            env: An environment, or its id. Changing `map`, `observation` or `num_agents` needs an id.
            vary: A dict from names to lists of values, as in `{"stag_reward": [6, 12]}`. A name is a keyword
                of `jsh.make`, an option of training or of the algorithm, or `init_from`.
            out: The sweep's folder, which gets a folder for each run, and `results.csv`.
            seeds: The seeds with which each combination is trained.
            memory_budget: The memory to use on each device, in GB, which limits how many runs train at once.
                By default it is half of what the device has.
            name: A label for the runs' conditions in tables and plots.
            init_from: A run folder, or a pretrained player's name, whose weights each run starts from.
            on_update: A function that is called after each update with a run's number and its dict of
                metrics.
            **options: What all runs share: options of `train`, and keywords of `jsh.make`.

        Returns:
            The rows of `results.csv`. Each has a `run`, its varied values, `seed`, `status` and `steps`, and
            the `mean_return`, `stags` and `hares` of its final policy.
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
        """Load a run of $algorithm from its folder. `jsh.load` does the same for any learner.

        Args:
            folder: The run's folder.
            steps: Use the weights that `keep_weights_every` kept after this many steps, not the final ones.
            observation: Your own `jsh.Encoder`.
            net_architecture: Your own flax module.
            partners: Your own partners, by seat.
            rules: The game's rules, if any are your own.
            plugins: Modules or `.py` files in which to find those objects.

        Returns:
            The `mappo.Run`.
        """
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
    """Load a run of any learner from its folder.

    A folder stores no code. Give back each of the objects below that the run was trained with, by its keyword
    or through `plugins`.

    Args:
        folder: The run's folder.
        steps: Use the weights that `keep_weights_every` kept after this many steps, not the final ones.
        observation: Your own `jsh.Encoder`.
        net_architecture: Your own flax module.
        partners: Your own partners, by seat.
        rules: The game's rules, if any are your own.
        learner: Your own `custom.Learner`.
        plugins: Modules or `.py` files in which to find those objects.

    Returns:
        A `mappo.Run`, with the `env`, the trained `policy` and the `metrics` of each update.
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
