"""A figure at the size at which it is printed, so that a point of type is a point on paper."""

import functools
import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLUMN, PAGE = 3.3, 6.9  # Widths in inches, like all lengths here.
SMALL, NORMAL = 7, 8  # Sizes of type, in points.
LETTER, LINE = 0.056, 0.12  # The room that small type takes, on average.
GREY, FAINT = "0.35", "0.94"
STYLE: dict[Any, Any] = {
    **dict.fromkeys(("font.size", "xtick.labelsize", "ytick.labelsize", "legend.fontsize"), SMALL),
    **dict.fromkeys(("axes.labelsize", "axes.titlesize", "figure.labelsize"), NORMAL),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width", "hatch.linewidth"), 0.6),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.major.pad", "ytick.major.pad"), 2.5),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.grid", "legend.frameon"), False),
    "text.usetex": False,  # TeX would run users' names as commands.
    "axes.titlepad": 4,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "legend.handlelength": 3,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "legend.borderaxespad": 0.1,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # Many publishers refuse Type 3.
    "ps.fonttype": 42,
}

Arguments = ParamSpec("Arguments")


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Draw in our style, and then give the user's own settings back."""

    @functools.wraps(draw)
    def in_style(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Figure:
        with rc_context(STYLE):
            return draw(*arguments, **keywords)

    return in_style


class _PaperFigure(Figure):
    """A figure that keeps its style when it is saved, and that a notebook shows without pyplot."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with rc_context(STYLE):
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=self.dpi)
        return png.getvalue()


def new_figure(width: float, height: float, note: str = "") -> Figure:
    """Make an empty figure, with further room for any `note` that says how to read it."""
    lines = textwrap.wrap(note.replace(" %", "\N{NO-BREAK SPACE}%"), int(width / LETTER) - 4)
    figure = _PaperFigure((width, height + LINE * len(lines)), dpi=150, layout="constrained")
    if lines:
        figure.supxlabel("\n".join(lines), fontsize=SMALL, color=GREY)
    return figure


def panels(figure: Figure, count: int, cols: int) -> list[Axes]:
    """Add so many panels in reading order."""
    grid = figure.add_gridspec(rows_for(count, cols), cols)
    return [figure.add_subplot(grid[place]) for place in range(count)]


def rows_for(count: int, cols: int) -> int:
    return -(-count // cols)


def columns_for(count: int, most: int) -> int:
    """Return the fewest columns that need no more rows than the `most` would."""
    return rows_for(count, rows_for(count, most))


def add_legend(figure: Figure, grid: Iterable[Axes], order: Sequence[str] = ()) -> None:
    """Put one legend above all panels, in as many columns as fit, and make the figure taller by as much."""
    entries = {
        label: handle
        for axes in grid
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    entries = {label: entries[label] for label in order or entries if label in entries}
    for cols in range(min(len(entries), 6), 0, -1):
        legend = figure.legend(
            entries.values(), entries, loc="outside upper center", ncols=columns_for(len(entries), cols)
        )
        width, height = np.divide(legend.get_window_extent().size, figure.dpi)
        if width < figure.get_figwidth() - 0.1 or cols == 1:
            figure.set_figheight(figure.get_figheight() + height)
            return
        legend.remove()


def width_of(labels: Iterable[str]) -> float:
    return LETTER * max(len(line) for label in labels for line in label.split("\n"))


def height_of(labels: Iterable[str]) -> float:
    return LINE * max(label.count("\n") + 1 for label in labels)
