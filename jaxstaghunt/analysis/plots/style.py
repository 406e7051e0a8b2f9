"""What all figures share. Series differ in marker and dash as well as in colour."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from jaxstaghunt.runs.user_code import brief

Table = Sequence[Mapping[str, Any]]

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's.
MARKERS = "os^DvPX*"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
WORDS = {
    "mean_return": "return",
    "learner_return": "learners' return",
    "stags": "stags an episode",
    "hares": "hares an episode",
}
LOSSES = "diverged", "unfinished"


class Sheet(Figure):
    """It needs no pyplot and no screen, and a notebook shows it."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=100)
        return png.getvalue()


def panels(count: int = 1, cols: int = 1, size: tuple[float, float] = (6, 3.6)) -> tuple[Figure, list[Any]]:
    """In at most `cols` columns. `size` is that of one panel, in inches."""
    rows, cols = -(-count // cols), min(count, cols)
    figure = Sheet((size[0] * cols, size[1] * rows), dpi=150, layout="constrained")
    grid = [figure.add_subplot(rows, cols, place + 1) for place in range(count)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def look(series: int) -> dict[str, Any]:
    choices = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {name: values[series % len(values)] for name, values in choices.items()}


def literal(value: Any, width: int = 60) -> str:
    """Users' text stays text: matplotlib would read dollars as mathematics, and drop a label like `_x`."""
    words = "".join(character if character.isprintable() else "?" for character in str(value))
    lines = textwrap.wrap(
        f"'{words}'" if words.startswith("_") else words, width, max_lines=4, placeholder="..."
    )
    return "\n".join(lines).replace("$", r"\$")


def labels(conditions: Table, separator: str = ", ") -> list[str]:
    """Names stand for all the settings, if they tell the conditions apart."""
    names = [condition.get("name") for condition in conditions]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return [literal(name, 30) for name in names]
    return [described(condition, separator) for condition in conditions]


def losses(condition: Mapping[str, Any]) -> str:
    """A further line of its label for each kind of seed that its figures lack."""
    return "".join(f"\n({int(condition[status])} {status})" for status in LOSSES if condition.get(status))


def described(condition: Mapping[str, Any], separator: str = ", ") -> str:
    return separator.join(literal(f"{name} {_brief(value)}", 40) for name, value in condition.items())


def _brief(value: Any) -> str:
    is_words = isinstance(value, list) and all(isinstance(item, str) for item in value)
    return ("+".join(value) or "none") if is_words else brief(value)


def axis_label(metric: str) -> str:
    return WORDS.get(metric, literal(metric.replace("_", " ")))


def other_columns(rows: Table, *known: str) -> list[str]:
    """Those that name a condition."""
    if not rows:
        raise ValueError("the table is empty, so there is nothing to plot")
    return [name for name in rows[0] if name.removesuffix("_interval") not in known]


def margins(row: Mapping[str, Any], name: str) -> list[float]:
    """How far an interval reaches down and up."""
    low, high = row[f"{name}_interval"] or [row[name]] * 2
    return [row[name] - low, high - row[name]]
