"""Test whether a game is a stag hunt, by seating stag hunters and hare hunters in every proportion."""

from jaxstaghunt import analysis
from jaxstaghunt._core.options import option, subset, text
from jaxstaghunt.analysis.provenance import provenance, shared_provenance
from jaxstaghunt.cli import flags, players, results
from jaxstaghunt.cli.arguments import variations
from jaxstaghunt.cli.output import print_rows
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.runs.players import BuiltIn
from jaxstaghunt.runs.sweeps import combinations

FLAGS = {
    "cooperator": option("stag_hunter", text, players.WHO),
    "defector": option("hare_hunter", text, players.WHO),
    "vary": option(None, variations, "a swept parameter, and its values; may be repeated"),
    **flags.ANALYSIS,
    **flags.ENVIRONMENT,
}
CAPTION = "R: stag with stag, S: stag with hare, T: hare with stag, P: hare with hare"


def run(settings: Settings) -> None:
    results.optional_file(settings)
    words = {side: settings.get(side, BuiltIn(FLAGS[side].default)) for side in ("cooperator", "defector")}
    vary = settings.get("vary") or {}
    first = combinations(vary, fixed=settings)[0]  # Runs may differ in what is varied.
    env, found = players.meeting(list(words.values()), {**settings, **subset(first, flags.ENVIRONMENT)})
    sides = {side: found[word] for side, word in words.items()}
    rows = analysis.dilemma_sweep(env, vary, **sides, **flags.sampling(settings))

    def show() -> None:
        print_rows(rows, [*vary, *"RSTP"], CAPTION)
        print_rows(rows, [*vary, "is_stag_hunt", "game", "risk_dominant"])
        if not vary and rows[0]["players"] > 2:
            print_rows(rows[0]["schelling"], ["other_cooperators", "cooperator", "defector"])

    games = (provenance([env.replace(**each)], settings.get("seed", 0)) for each in combinations(vary))
    table = [row | game for row, game in zip(rows, games, strict=True)]
    results.deliver(
        settings, {"dilemmas": rows} | shared_provenance(table) if vary else table[0], table, show
    )
