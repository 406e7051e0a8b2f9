"""Draw run and sweep folders, or the JSON file that another command wrote."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxstaghunt import analysis
from jaxstaghunt._core import progress
from jaxstaghunt._core.files import read_json
from jaxstaghunt._core.options import Choice, ListOf, Real, option, subset, text
from jaxstaghunt.analysis.comparisons import DEFAULT_METRIC
from jaxstaghunt.cli import compare, flags, players, probe, results, score
from jaxstaghunt.cli.arguments import spelled
from jaxstaghunt.cli.output import say
from jaxstaghunt.cli.settings import Settings

FORMATS = (".png", ".pdf", ".svg")
ALWAYS = ("sources", "what", "out", "json", "plugin")
PLAYING = ("seed", "episodes", "steps", "env", *flags.ENVIRONMENT)
OF_PROBES = ("probes", "over_training", "groups", *probe.BY_ID)


def _curves(settings: Settings) -> tuple:
    metric = settings.get("metric")
    return analysis.learning_curves(settings["players"], metric or DEFAULT_METRIC), metric


def _conditions(settings: Settings) -> tuple:
    return (compare.by_condition(settings["players"], settings)["conditions"],)


def _of_play(measure: Callable) -> Callable[[Settings], tuple]:
    return lambda settings: (measure(*players.at_table(settings)[:2], **flags.sampling(settings)),)


# For each figure of folders: the arguments of its function in `plots`, and the flags that it reads.
OF_FOLDERS: dict[str, tuple[Callable[[Settings], tuple], tuple[str, ...]]] = {
    "learning_curves": (_curves, ("metric",)),
    "conditions": (_conditions, ("metric", "threshold", "groups", *PLAYING)),
    "punishment": (_of_play(analysis.evaluate), PLAYING),
    "occupancy": (_of_play(analysis.occupancy), PLAYING),
    "probes": (lambda settings: (probe.report(settings)["probes"],), (*OF_PROBES, *PLAYING)),
    "scores": (lambda settings: (score.scored(settings),), ("suite", "seed", "episodes", "steps")),
}
# The key that tells a report's kind, its figure, and whether that takes the whole report.
OF_REPORTS = {
    "suite": ("scores", True),
    "conditions": ("conditions", False),
    "probes": ("probes", False),
    "crossplay": ("crossplay", False),
    "dilemmas": ("payoffs", False),
    "schelling": ("schelling", True),
    "punished": ("punishment", True),
}
FLAGS = {
    "sources": option(None, ListOf(text), "run or sweep folders, a built-in player, or one JSON report"),
    "what": option("learning_curves", Choice(*OF_FOLDERS), "the figure of folders; a report decides its own"),
    "metric": option(None, text, f"what learning_curves and conditions draw (default: {DEFAULT_METRIC})"),
    "threshold": option(None, Real(), "for conditions: draw this level"),
    **subset(probe.FLAGS, ["steps", *OF_PROBES]),
    **subset(score.FLAGS, ["suite"]),
    **flags.ANALYSIS,
    "out": option(None, text, "new PNG, PDF or SVG file to draw (default: the figure's name)"),
    **flags.ENVIRONMENT,
}


def run(settings: Settings) -> None:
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
    for name in settings.keys() - {*ALWAYS, *(() if is_report else OF_FOLDERS[what][1])}:
        raise ValueError(f"{spelled(name)} has no effect on {'a report' if is_report else what}")
    if settings.get("what", what) != what:
        raise ValueError(f"{sources[0]} is drawn as {what}, not as {settings['what']}")
    out, draw = results.new_file(settings.get("out") or f"{what}.png", FORMATS), getattr(plots, what)
    if is_report:
        figure = _drawn_report(draw, table, sources[0])
    else:
        figure = draw(*OF_FOLDERS[what][0]({**settings, "players": sources}))
    results.write(out, as_image(figure, out.suffix))
    results.announce(settings, {"out": str(out), "what": what}, lambda: say(f"Drew {out}."))


def as_image(figure: Any, suffix: str) -> bytes:
    from matplotlib import rc_context

    image = io.BytesIO()
    with progress.stage("drawing"), rc_context({"pdf.fonttype": 42}):  # Many publishers refuse Type 3.
        figure.savefig(image, format=suffix[1:].lower())
    return image.getvalue()


def _report(path: Path) -> tuple[str, Any]:
    report = read_json(path) if path.suffix.lower() != ".csv" else None
    for key, (what, is_whole) in OF_REPORTS.items():
        if isinstance(report, dict) and key in report:
            return what, report if is_whole else report[key]
    raise ValueError(
        f"{path} is not the JSON of evaluate, score, compare, dilemma, probe or crossplay; "
        "write one with --out"
    )


def _drawn_report(draw: Callable, table: Any, source: str) -> Any:
    try:
        return draw(table)
    except (LookupError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise ValueError(f"{source} is damaged ({type(error).__name__}: {error}); write it again") from None
