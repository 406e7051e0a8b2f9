"""The tiles, drawn in a unit square. Things differ in shape and brightness, and not by colour alone."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont

INK, PAPER = "#1d2228", "#ffffff"
KIND_COLOURS = ("#0b5fa5", "#f7c948", "#00695c", "#f3b6d6", "#7b2d26", "#9fdcf7")  # Dark and light by turns.
BADGE_COLOURS = PAPER, "#ffe066", "#b8f2c9", "#ffd1e8"
SIZE = 128  # Sprites are drawn this large, and smoothed on the way down.

Points = Sequence[tuple[float, float]]
Tiles = UInt8[np.ndarray, "count tile tile 4"]


class Canvas:
    """A sprite that is being drawn, in coordinates from 0 to 1."""

    def __init__(self) -> None:
        self.image = Image.new("RGBA", (SIZE, SIZE))
        self._pen = ImageDraw.Draw(self.image)

    def fill(self, colour: str) -> None:
        self._pen.rectangle((0, 0, SIZE, SIZE), colour)

    def line(self, points: Points, colour: str, width: float) -> None:
        self._pen.line(self._scaled(points), colour, round(width * SIZE), joint="curve")

    def polygon(self, points: Points, colour: str, edge: str | None = None) -> None:
        self._pen.polygon(self._scaled(points), colour, edge, SIZE // 28)

    def oval(
        self, x: float, y: float, across: float, down: float, colour: str, edge: str | None = None
    ) -> None:
        self._pen.ellipse(
            self._scaled([(x - across, y - down), (x + across, y + down)]), colour, edge, SIZE // 28
        )

    def write(self, words: str, x: float, y: float, height: float, colour: str) -> None:
        font = ImageFont.load_default(height * SIZE)
        self._pen.text((x * SIZE, y * SIZE), words, colour, font, "mm", stroke_width=1, stroke_fill=colour)

    def _scaled(self, points: Points) -> list[tuple[float, float]]:
        return [(x * SIZE, y * SIZE) for x, y in points]


def _floor(canvas: Canvas) -> None:
    canvas.fill("#dfe9cf")
    canvas.line([(0, 1), (1, 1), (1, 0)], "#cfdcba", 0.06)


def _wall(canvas: Canvas) -> None:
    canvas.fill("#4a515b")
    for points in (
        [(0, 0.48), (1, 0.48)],
        [(0, 0.98), (1, 0.98)],
        [(0.25, 0), (0.25, 0.5)],
        [(0.75, 0.5), (0.75, 1)],
    ):
        canvas.line(points, "#343a42", 0.05)


def _sand(canvas: Canvas) -> None:
    canvas.fill("#e6d9b5")
    for x, y in ((0.25, 0.3), (0.7, 0.22), (0.5, 0.55), (0.2, 0.75), (0.78, 0.75)):
        canvas.oval(x, y, 0.035, 0.035, "#b5a274")


def _attack_beam(canvas: Canvas) -> None:
    for start in np.arange(-1, 1.1, 1 / 3):
        canvas.line([(start - 0.5, 1.5), (start + 1.5, -0.5)], "#f08c1e", 0.09)


def _punish_beam(canvas: Canvas) -> None:
    canvas.fill("#b79ad6")
    canvas.polygon(
        [(0.62, 0.1), (0.26, 0.56), (0.47, 0.56), (0.38, 0.9), (0.74, 0.42), (0.53, 0.42)], "#46207a"
    )


def _stag(canvas: Canvas) -> None:
    for side in (-1, 1):
        for tine in (
            [(0.08, 0.46), (0.24, 0.3), (0.4, 0.22), (0.43, 0.04)],
            [(0.24, 0.3), (0.26, 0.06)],
            [(0.15, 0.4), (0.1, 0.16)],
        ):
            canvas.line([(0.5 + side * x, y) for x, y in tine], "#2f1c0c", 0.06)
        canvas.polygon([(0.5 + side * x, y) for x, y in ((0.12, 0.46), (0.4, 0.42), (0.18, 0.62))], "#7a4520")
    canvas.polygon(
        [(0.34, 0.42), (0.66, 0.42), (0.71, 0.58), (0.58, 0.94), (0.42, 0.94), (0.29, 0.58)], "#7a4520"
    )
    canvas.oval(0.5, 0.88, 0.07, 0.05, INK)
    for side in (-1, 1):
        canvas.oval(0.5 + side * 0.1, 0.6, 0.035, 0.04, PAPER)


def _hare(canvas: Canvas) -> None:
    for side in (-1, 1):
        canvas.oval(0.5 + side * 0.11, 0.36, 0.085, 0.22, PAPER, "#4d4d4d")
    canvas.oval(0.5, 0.68, 0.22, 0.19, PAPER, "#4d4d4d")
    for x, y in ((0.42, 0.65), (0.58, 0.65), (0.5, 0.75)):
        canvas.oval(x, y, 0.028, 0.028, INK)


def _wound(canvas: Canvas) -> None:
    for colour, width in ((PAPER, 0.17), ("#d81b1b", 0.09)):
        canvas.line([(0.16, 0.76), (0.84, 0.36)], colour, width)


def _ice(canvas: Canvas) -> None:
    """Draw a frame with frost at its corners, through which the agent shows."""
    canvas.fill("#bfe9ff66")
    for x, y in ((0, 0), (0, 1), (1, 0), (1, 1)):
        canvas.polygon([(x, y), (abs(x - 0.34), y), (x, abs(y - 0.34))], PAPER, "#1b7fb8")
    canvas.line([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], "#1b7fb8", 0.12)


def _agent(canvas: Canvas, label: str, kind: int | None, facing: int | None) -> None:
    """Draw a drop that points along the facing. A hidden kind is grey, and a hidden facing round."""
    colour = "#6b7280" if kind is None else KIND_COLOURS[kind % len(KIND_COLOURS)]
    ink = INK if kind and kind % 2 else PAPER
    if facing is None:
        canvas.oval(0.5, 0.5, 0.36, 0.36, colour, INK)
        canvas.write(label, 0.5, 0.5, 0.76 / max(len(label), 2), ink)
        return
    angles = [(facing - 1) * math.pi / 2 + turn for turn in (0, *np.linspace(0.8, 2 * math.pi - 0.8, 24))]
    radii = [0.56, *[0.33] * 24]
    x, y = 0.5 - 0.06 * math.cos(angles[0]), 0.5 - 0.06 * math.sin(angles[0])
    outline = [
        (x + r * math.cos(angle), y + r * math.sin(angle)) for r, angle in zip(radii, angles, strict=True)
    ]
    canvas.polygon(outline, colour, INK)
    canvas.write(label, x, y, 0.76 / max(len(label), 2), ink)


def _drawn(tile: int, sprites: Sequence[Sequence[Callable[[Canvas], None]]]) -> Tiles:
    """Draw each sprite's layers in order, and shrink it to a tile."""
    images = []
    for layers in sprites:
        canvas = Canvas()
        for draw in layers:
            draw(canvas)
        images.append(np.asarray(canvas.image.resize((tile, tile), Image.Resampling.BOX)))
    return np.stack(images)


@functools.lru_cache(8)
def grounds(tile: int) -> Tiles:
    """The tiles of floor, wall, sand, and floor under an attack, under a punishment and under both."""
    beams = [_attack_beam], [_punish_beam], [_punish_beam, _attack_beam]
    return _drawn(tile, [[_floor], [_wall], [_sand], *([_floor, *beam] for beam in beams)])


@functools.lru_cache(8)
def figures(
    tile: int, labels: tuple[str, ...], kinds: tuple[int, ...], hidden: tuple[str, ...] = ()
) -> Tiles:
    """The tiles of nothing, a stag, a hare, the two wounded, and then each agent in each facing."""

    def agent(label: str, kind: int, facing: int) -> Callable[[Canvas], None]:
        label = ("?" if "kind" in hidden else label[0]) + ("" if "id" in hidden else label[1:])
        return functools.partial(
            _agent,
            label=label,
            kind=None if "kind" in hidden else kind,
            facing=None if "facing" in hidden else facing,
        )

    agents = [[agent(*each, facing)] for each in zip(labels, kinds, strict=True) for facing in range(4)]
    return _drawn(tile, [[], [_stag], [_hare], [_stag, _wound], [_hare, _wound], *agents])


@functools.lru_cache(8)
def covers(tile: int) -> Tiles:
    """The tiles of nothing, and of the ice round a frozen agent."""
    return _drawn(tile, [[], [_ice]])


@functools.lru_cache(8)
def badges(tile: int, corner: int) -> Tiles:
    """The ASCII characters in a bubble at one corner of a tile, indexed by their codes. 0 is nothing."""

    def draw(canvas: Canvas, character: str) -> None:
        x, y = ((0.8, 0.2), (0.2, 0.2), (0.2, 0.72), (0.8, 0.72))[corner % 4]
        canvas.oval(x, y, 0.21, 0.21, BADGE_COLOURS[corner % 4], INK)
        canvas.write(character if character.isprintable() else "?", x, y, 0.35, INK)

    return _drawn(tile, [[], *([functools.partial(draw, character=chr(code))] for code in range(1, 128))])


@functools.lru_cache(8)
def glyphs(height: int) -> UInt8[np.ndarray, "128 height width 3"]:
    """The printable ASCII characters, light on dark, indexed by their codes."""

    def draw(canvas: Canvas, character: str) -> None:
        canvas.fill(INK)
        canvas.write(character if character.isprintable() else " ", 0.5, 0.5, 0.74, PAPER)

    margin = round(0.24 * height)
    squares = _drawn(height, [[functools.partial(draw, character=chr(code))] for code in range(128)])
    return squares[:, :, margin : height - margin, :3]
