"""The two pictures that `train` leaves in a run folder."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxstaghunt.acting.play import Outcome, length_of, trajectory
from jaxstaghunt.cli import plot, results
from jaxstaghunt.cli.output import say
from jaxstaghunt.render.films import film, refuse_too_long
from jaxstaghunt.runs.loading import Run

FILM, CURVE = "episode.gif", "learning_curve.png"
MAX_TURNS = 1000


def leave_pictures(trained: Run, folder: Path, seed: int, outcome: Outcome) -> None:
    """The run is already safe, so a picture that cannot be made is only remarked on."""
    for name, draw in {FILM: lambda: _film(trained, seed, outcome), CURVE: lambda: _curve(trained)}.items():
        try:
            if not os.path.lexists(folder / name):
                results.write(folder / name, draw())
                say(f"Drew {folder / name}.")
        except (ValueError, OSError, ModuleNotFoundError) as error:
            say(f"No {name}: {error}")


def median_place(returns: ArrayLike) -> int:
    return int(np.argsort(returns, stable=True)[np.size(returns) // 2])


def _film(trained: Run, seed: int, outcome: Outcome) -> bytes:
    """Of the episodes that were evaluated, the one with the median return."""
    env, median = trained.env, median_place(outcome.mean_return)
    if env.game.max_turns > MAX_TURNS:
        raise ValueError(f"episodes are longer than {MAX_TURNS:,} turns; use jaxstaghunt render")
    refuse_too_long(env, length_of(env, seed, median))
    return film(env, trajectory(env, trained.policy, seed, median).states).gif


def _curve(trained: Run) -> bytes:
    from jaxstaghunt.analysis import plots

    return plot.as_image(plots.learning_curves(trained.metrics), ".png")
