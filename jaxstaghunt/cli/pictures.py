"""The commands `plot` and `render`, and the two pictures that `train` leaves in a run folder."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxstaghunt import analysis
from jaxstaghunt._core import progress
from jaxstaghunt._core.files import read_json
from jaxstaghunt._core.options import Boolean, Choice, Integer, ListOf, Real, option, subset, text
from jaxstaghunt.acting.agents import has_python
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import (
    EPISODES,
    Outcome,
    in_batches,
    length_of,
    new_episodes,
    play_episodes,
    trajectory,
)
from jaxstaghunt.analysis.comparisons import DEFAULT_METRIC
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.cli import output, players
from jaxstaghunt.cli.analyses import OF_PROBES, comparison, probed
from jaxstaghunt.cli.flags import (
    ANALYSIS,
    COMMON,
    ENVIRONMENT,
    GROUPS,
    SAMPLING,
    Flags,
    Settings,
    command,
    spelled,
)
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.scores import BASELINES, OF_SUITES, scored
from jaxstaghunt.env import Env, with_encoder
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.policies.sight import encoder_in_seat
from jaxstaghunt.render import film, films, frames
from jaxstaghunt.render.text import checked_agent
from jaxstaghunt.runs.loading import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILM, CURVE = "episode.gif", "learning_curve.png"
MAX_TURNS = 1000  # Of the film that `train` leaves.
CANDIDATES = 31  # Episodes among which `render` finds a typical one.
FORMATS = (".png", ".pdf", ".svg")
ALWAYS = ("sources", "what", "out", "json", "plugin")
PLAYING = ("seed", "episodes", "steps", "env", *ENVIRONMENT)


def _curves(settings: Settings) -> tuple:
    metric = settings.get("metric")
    return analysis.learning_curves(settings["players"], metric or DEFAULT_METRIC), metric


def _conditions(settings: Settings) -> tuple:
    return (comparison(settings["players"], settings)["conditions"],)


def _of_play(measure: Callable) -> Callable[[Settings], tuple]:
    return lambda settings: (measure(*players.seated_policy(settings)[:2], **subset(settings, SAMPLING)),)


# For each figure of folders: the arguments of its function in `plots`, and the flags that it reads.
OF_FOLDERS: dict[str, tuple[Callable[[Settings], tuple], tuple[str, ...]]] = {
    "learning_curves": (_curves, ("metric",)),
    "conditions": (_conditions, ("metric", "threshold", "groups", *PLAYING)),
    "punishment": (_of_play(analysis.evaluate), PLAYING),
    "occupancy": (_of_play(analysis.occupancy), PLAYING),
    "probes": (lambda settings: (probed(settings)["probes"],), (*OF_PROBES, *GROUPS, *PLAYING)),
    "scores": (lambda settings: (scored(settings),), ("suite", "seed", "episodes", "steps", *BASELINES)),
}
# The key that tells a report's kind, its figure, and whether that takes the whole report.
OF_REPORTS = {
    "suite": ("scores", True),
    "conditions": ("conditions", False),
    "probes": ("probes", False),
    "crossplay": ("crossplay", False),
    "rest_points": ("evolution", True),
    "dilemmas": ("payoffs", False),
    "schelling": ("schelling", True),
    "punished": ("punishment", True),
}
OF_FILM: Flags = {
    "viewer": option(None, Integer(0, MAX_AGENTS - 1), "dim what this agent cannot see"),
    "fog": option(False, Boolean(), "leave out all that the viewer cannot know"),
    "caption": option(True, Boolean(), "show the turn and the scores"),
    "tile": option(None, frames.TILE, "pixels for a cell (default: 32, or fewer on a large grid)"),
    "fps": option(6, films.FPS, "turns a second"),
}


@command(
    {
        "sources": option(None, ListOf(text), "run or sweep folders, a built-in player, or one JSON report"),
        "what": option(
            "learning_curves", Choice(*OF_FOLDERS), "the figure of folders; a report decides its own"
        ),
        "metric": option(None, text, f"what learning_curves and conditions draw (default: {DEFAULT_METRIC})"),
        "threshold": option(None, Real(), "for conditions: draw this level"),
    },
    subset(players.SEATS, ["steps"]),
    OF_PROBES,
    GROUPS,
    subset(OF_SUITES, ["suite"]),
    BASELINES,
    ANALYSIS,
    {"out": option(None, text, "new PNG, PDF or SVG file to draw (default: the figure's name)")},
    ENVIRONMENT,
)
def plot(settings: Settings) -> None:
    """Draw run and sweep folders, or the JSON file that another command wrote."""
    from jaxstaghunt.analysis import plots

    if not (sources := settings.get("sources")):
        raise ValueError("name what to draw: run or sweep folders, or a JSON report")
    files = [source for source in sources if Path(source).is_file()]
    if files and len(sources) > 1:
        raise ValueError(
            f"{files[0]} is a file, and a report is drawn by itself; plot each in turn or, for one figure, "
            "give all their folders to one score, compare or probe, and plot its report"
        )
    is_report = bool(files)
    what, table = _report(Path(sources[0])) if is_report else (settings.get("what", "learning_curves"), None)
    if unused := settings.keys() - {*ALWAYS, *(() if is_report else OF_FOLDERS[what][1])}:
        raise ValueError(f"{spelled(min(unused))} has no effect on {'a report' if is_report else what}")
    if settings.get("what", what) != what:
        raise ValueError(f"{sources[0]} is drawn as {what}, not as {settings['what']}")
    out, draw = output.new_file(settings.get("out") or f"{what}.png", FORMATS), getattr(plots, what)
    if is_report:
        figure = _drawn_report(draw, table, sources[0])
    else:
        figure = draw(*OF_FOLDERS[what][0]({**settings, "players": sources}))
    output.write(out, as_image(figure, out.suffix))
    output.announce(settings, {"out": str(out), "what": what}, lambda: say(f"Drew {out}."))


def as_image(figure: "Figure", suffix: str) -> bytes:
    image = io.BytesIO()
    with progress.stage("drawing"):
        figure.savefig(image, format=suffix[1:].lower())
    return image.getvalue()


def _report(path: Path) -> tuple[str, Any]:
    report = read_json(path) if path.suffix.lower() != ".csv" else None
    for key, (what, is_whole) in OF_REPORTS.items():
        if isinstance(report, dict) and key in report:
            return what, report if is_whole else report[key]
    raise ValueError(
        f"{path} is not the JSON of evaluate, score, compare, dilemma, probe, crossplay or evolution; "
        "write one with --out"
    )


def _drawn_report(draw: Callable, table: Any, source: str) -> "Figure":
    try:
        return draw(table)
    except (LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(f"{source} is damaged ({type(error).__name__}: {error}); write it again") from None


@command(
    players.SEATS,
    COMMON,
    {
        "out": option(FILM, text, "new GIF file to write"),
        "episode": option(
            None, Integer(0, EPISODES.high), "which of evaluate's episodes (default: a typical one)"
        ),
    },
    OF_FILM,
    ENVIRONMENT,
)
def render(settings: Settings) -> None:
    """Film a typical episode of a run, or of scripted players, as a GIF."""
    out = output.new_file(settings.get("out") or FILM, [".gif"])
    env, policy, _ = players.seated_policy(settings, "reciprocator")
    seed, episode, viewer = settings.get("seed", 0), settings.get("episode"), settings.get("viewer")
    if viewer is None and settings.get("fog"):
        raise ValueError("fog needs a viewer")
    seen = env
    if viewer is not None:
        seen = with_encoder(env, encoder_in_seat(env, policy, checked_agent(env, "viewer", viewer)))
    films.refuse_too_long(env, length_of(env, seed, episode or 0), **subset(settings, ("caption", "tile")))
    episode = _typical(env, policy, seed, viewer) if episode is None else episode
    states = trajectory(env, policy, seed, episode).states
    if viewer is not None and not states.spawned[0, viewer]:
        raise ValueError(f"viewer {viewer} did not spawn in episode {episode}; choose another of either")
    output.write(out, film(seen, states, **subset(settings, OF_FILM)).gif)
    turns, returns = int(states.turn[-1]), states.last_reward.sum(axis=0, dtype=float).tolist()
    report = {"out": str(out), "episode": episode, "turns": turns, "returns": returns}
    message = f"Filmed the {turns} turns of episode {episode} in {out}."
    output.announce(settings, report | provenance([env], seed), lambda: say(message))


def _typical(env: Env, policy: Policy, seed: int, viewer: int | None) -> int:
    """Return the episode with the median return, among the first ones in which any viewer spawned."""
    numbers = np.arange(CANDIDATES)
    if viewer is not None:
        spawned = in_batches(
            env, CANDIDATES, lambda batch: new_episodes(env, seed, batch).state.spawned[:, viewer]
        )
        numbers = numbers[np.concatenate(list(spawned))]
    if not len(numbers) or has_python(policy):  # Such an agent may be slow, and need not play alike twice.
        return int(numbers[0]) if len(numbers) else 0
    return int(numbers[_median_place(play_episodes(env, policy, seed, CANDIDATES).mean_return[numbers])])


def leave_pictures(trained: Run, folder: Path, seed: int, outcome: Outcome) -> None:
    """Draw a run's film and curve. The run is already safe, so a failure here is only remarked on."""
    for name, draw in {FILM: lambda: _film(trained, seed, outcome), CURVE: lambda: _curve(trained)}.items():
        try:
            if not os.path.lexists(folder / name):
                output.write(folder / name, draw())
                say(f"Drew {folder / name}.")
        except (ValueError, OSError, ModuleNotFoundError) as error:
            say(f"No {name}: {error}")


def _median_place(returns: ArrayLike) -> int:
    return int(np.argsort(returns, stable=True)[np.size(returns) // 2])


def _film(trained: Run, seed: int, outcome: Outcome) -> bytes:
    """Film the episode with the median return, among those that were evaluated."""
    env, median = trained.env, _median_place(outcome.mean_return)
    if env.game.max_turns > MAX_TURNS:
        raise ValueError(f"episodes are longer than {MAX_TURNS:,} turns; use jaxstaghunt render")
    films.refuse_too_long(env, length_of(env, seed, median))
    return film(env, trajectory(env, trained.policy, seed, median).states).gif


def _curve(trained: Run) -> bytes:
    from jaxstaghunt.analysis import plots

    return as_image(plots.learning_curves(trained.metrics), ".png")
