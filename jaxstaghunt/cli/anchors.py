"""Measure the two returns that score 0 and 1 in each scenario of a suite."""

from jaxstaghunt._core.options import option, subset
from jaxstaghunt.acting.play import EPISODES
from jaxstaghunt.analysis.provenance import provenance
from jaxstaghunt.analysis.suites.reading import DEFAULT_SUITE, read_suite
from jaxstaghunt.analysis.suites.scenarios import ANCHOR_EPISODES
from jaxstaghunt.analysis.suites.scores import anchors_of
from jaxstaghunt.cli import flags, results, score
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings

FLAGS = {
    **subset(score.FLAGS, score.FLAGS.keys() - {"players", "steps"}),
    "episodes": option(ANCHOR_EPISODES, EPISODES, "episodes to play for each anchor"),
}


def run(settings: Settings) -> None:
    results.optional_file(settings)
    suite = read_suite(settings.get("suite") or DEFAULT_SUITE, settings["plugin"])
    rows = anchors_of(suite, **flags.sampling(settings))

    def show() -> None:
        print_rows(rows, ["scenario", "random_return", "frozen_random", "anchors"])
        print_rows(
            rows, ["scenario", "best_player", "best_return", "frozen_best"], "means with 95 % intervals"
        )

    played = provenance((each.env for each in suite.scenarios), settings.get("seed", 0))
    results.deliver(settings, {"anchors": rows} | played, rows, show)
