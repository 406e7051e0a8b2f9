"""The two pictures that `train` leaves in a run folder."""

from pathlib import Path

from jaxstaghunt.cli import plot
from jaxstaghunt.cli.output import say
from jaxstaghunt.policies import rollout
from jaxstaghunt.render import film
from jaxstaghunt.runs.loading import Run

FILM, CURVE = "episode.gif", "learning_curve.png"
MAX_TURNS = 1000


def leave_pictures(trained: Run, folder: Path, seed: int) -> None:
    """The run is already safe, so a picture that cannot be made is only remarked on."""
    for name, draw in ((FILM, _film), (CURVE, _curve)):
        try:
            draw(trained, seed, folder / name)
            say(f"Drew {folder / name}.")
        except (ValueError, OSError, ModuleNotFoundError) as error:
            say(f"No {name}: {error}")


def _film(trained: Run, seed: int, path: Path) -> None:
    if trained.env.game.max_turns > MAX_TURNS:
        raise ValueError(f"episodes are longer than {MAX_TURNS:,} turns; use jaxstaghunt render")
    film(trained.env, rollout(trained.env, trained.policy, seed=seed).states).save(path)


def _curve(trained: Run, _: int, path: Path) -> None:
    from jaxstaghunt.analysis import plots

    plot.save(plots.learning_curves(trained.metrics), path)
