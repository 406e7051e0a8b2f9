"""The host loop: it reports and saves between compiled updates, for one run or a sweep's several."""

import contextlib
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax

from jaxstaghunt._core import progress
from jaxstaghunt.runs import hosts, signals
from jaxstaghunt.runs.jobs import Job
from jaxstaghunt.runs.programs import advance_all, pick, warm_up
from jaxstaghunt.runs.starts import find_start
from jaxstaghunt.runs.weights import FINAL
from jaxstaghunt.training.metrics import Metrics
from jaxstaghunt.training.sharding import REPLICATED
from jaxstaghunt.training.updates import LAYOUT, Training

CHECKPOINT_SECONDS = 60

Report = Callable[[Job, Callable[[], Any]], None]
"""Takes a job that has made an update, and a function that fetches its weights in case they are wanted."""


def work_through(jobs: Sequence[Job], width: int, on_update: Report) -> None:
    """Train runs that share a program, side by side, until each has finished or diverged.

    They need not be equally far on. The program has `width` places; what spare ones compute is dropped.
    """
    must_wait = jax.process_count() > 1  # They have to stop together. One alone waits once it has trained.
    has_folder, how_to_resume = jobs[0].folder is not None, jobs[0].how_to_resume
    with contextlib.ExitStack() as stack:
        caught = stack.enter_context(
            signals.deferred(has_folder, lambda: must_wait, f"stopped; {how_to_resume}")
        )
        experiments, trainings = _open(jobs, width, stack)
        minute_began = time.monotonic()
        while running := {place: job for place, job in enumerate(jobs) if job.is_running}:
            trainings, measured = advance_all(experiments, trainings)
            measured, must_wait = hosts.to_host(measured), True
            is_late = time.monotonic() > minute_began + CHECKPOINT_SECONDS
            signal, minute_is_up = hosts.greatest(max(caught, default=0), is_late)
            minute_began = time.monotonic() if minute_is_up else minute_began
            _record(running, measured, trainings, bool(signal), bool(minute_is_up))
            _report(running, trainings, on_update)
            if signal:
                caught.append(signal)
                break
    if caught:  # Even one that came too late to stop this work must stop whatever is next.
        raise signals.exception(caught[0], f"stopped and saved; {how_to_resume}")


def _open(jobs: Sequence[Job], width: int, stack: contextlib.ExitStack) -> Any:
    """Each place's experiment and state, on the devices. All processes read before the first writes."""
    with hosts.failing_together():
        for job in jobs:
            job.lock(stack)
    if not all(job.folder and (job.folder / FINAL).exists() for job in jobs):
        with progress.stage("compiling"):
            warm_up(jobs[0].plan.experiment.of_any_length(), width)
    starts = [find_start(job.plan, job.folder) for job in progress.counted("finding where to start", jobs)]
    with hosts.failing_together():
        for job, start in zip(jobs, starts, strict=True):
            job.take_up(start, stack)
    pairs = enumerate(zip(jobs, starts, strict=True))
    places = {
        at: (job.plan.experiment.of_any_length(), start.training)
        for at, (job, start) in pairs
        if start.training
    }
    if not places:
        return None, None
    filled = [places.get(at) or places[min(places)] for at in range(width)]
    return hosts.to_devices(jobs[0].plan.setup.device_count, (REPLICATED, LAYOUT), filled)


def _record(jobs: dict[int, Job], measured: Metrics, trainings: Training, *occasion: bool) -> None:
    with hosts.failing_together():
        for place, job in jobs.items():
            job.record(pick(measured, place))
    if saving := {place: job for place, job in jobs.items() if job.wants_training(*occasion)}:
        whole = hosts.to_host(trainings)
        with hosts.failing_together():
            for place, job in progress.counted("saving", saving.items()):
                job.save(pick(whole, place), *occasion)


def _report(jobs: dict[int, Job], trainings: Training, on_update: Report) -> None:
    def weights(place: int) -> Any:
        """A copy, since the next update overwrites their buffers."""
        return pick(hosts.to_host(trainings.learners.weights, copy=True), place)

    with hosts.failing_together():
        for place, job in jobs.items():
            if not job.failure:
                on_update(job, partial(weights, place))
