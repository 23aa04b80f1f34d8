"""Charts as SVG geometry, for the macros of templates/charts.html.

Marks lie on a square grid that the page stretches to any width, while text and strokes keep their
size. A plotting library would take half of a report's three seconds, and fix the size besides.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeVar

from exact_boinc.reports.rendering import PALETTE, compact

T = TypeVar("T")
Point = tuple[float, float]

_GRID = 1000
_MOST_TICKS = 6
_PADDING = 0.04
_MOST_SAMPLES = 400
# The ticks within each decade, by how many decades an axis spans at most.
_LOG_TICKS = {1.3: (1, 2, 3, 5, 7), 2: (1, 2, 5), 3: (1, 3), math.inf: (1,)}
_QUIET, _USUAL_WIDTH = "#8d98a9", 2.25
_WIDTHS = {"crowd": 2.5, "dots": 6, "links": 1, "thin": 1.5}
_OPACITIES = {"solid": 0.85, "band": 0.2, "links": 0.35, "dots": 0.65} | {
    f"faded-{age}": opacity for age, opacity in enumerate((0.65, 0.48, 0.34, 0.22), 1)
}


class Look(NamedTuple):
    """What style.css makes of a series, for a file that has no style sheet."""

    colour: str
    width: float
    opacity: float
    is_dashed: bool


class Tick(NamedTuple):
    place: float
    label: str


@dataclass(frozen=True)
class Axis:
    """`low` and `high` are logarithms if `log`. With `whole`, no tick is a fraction."""

    title: str
    low: float
    high: float
    log: bool = False
    whole: bool = False
    percent: bool = False
    is_signed: bool = False

    @classmethod
    def over(
        cls,
        values: Sequence[float],
        title: str = "",
        *,
        log: bool = False,
        whole: bool = False,
        percent: bool = False,
    ) -> Self:
        """Returns an axis, logarithmic only where the positive values span most of a decade."""
        low, high = min(values), max(values)
        least_positive = min(filter(None, values), default=math.inf)
        if log := log and 8 * least_positive <= high:
            low, high = math.log10(least_positive), math.log10(high)
        padding = _PADDING * (high - low)
        if math.isclose(low, high, rel_tol=1e-4):
            padding = 0.05 * abs(high) or 0.5
        return cls(title, low - padding, high + padding, log, whole, percent, min(values) < 0)

    def place(self, value: float) -> float:
        """Maps the low end, where a logarithmic axis puts a zero, to 0 and the high end to 1."""
        if self.log:
            value = math.log10(value) if value else self.low
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[Tick]:
        values = self._decades() if self.log else self._multiples()
        return [Tick(self.place(value), self._label(value)) for value in values]

    def _multiples(self) -> list[float]:
        least = max((self.high - self.low) / _MOST_TICKS, self.whole)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = (count * step for count in counts if count >= 0 or self.is_signed)
        return [value for value in values if not self.percent or value < 1 + 1e-9]

    def _decades(self) -> list[float]:
        span = self.high - self.low
        factors = next(factors for widest, factors in _LOG_TICKS.items() if span <= widest)
        powers = range(math.floor(self.low), math.ceil(self.high), math.ceil(span / _MOST_TICKS))
        values = (factor * 10.0**power for power in powers for factor in factors)
        return [value for value in values if 0 <= self.place(value) <= 1]

    def _label(self, value: float) -> str:
        return f"{100 * value:g}%" if self.percent else compact(value, digits=6)


@dataclass(frozen=True)
class Series:
    """`style` names CSS classes; a series with a `name` is in the legend.

    steps: each value holds until the next point.
    band: the area between two such lines. Points come in pairs, the lower and the upper.
    links: a stroke between each pair of points.
    notes: if given, each point is a marker with its note as a tooltip.
    """

    shape: Literal["line", "steps", "band", "links", "dots"]
    points: Sequence[Point]
    style: str
    name: str = ""
    notes: Sequence[str] = ()

    @property
    def is_lone(self) -> bool:
        """Says whether it is a line through one point, which shows only as a dot."""
        return self.shape == "line" and len(self.points) == 1

    @property
    def look(self) -> Look:
        hue, *words = self.style.split()
        words += [self.shape, *["dots"] * self.is_lone]
        return Look(
            colour=_QUIET if hue == "quiet" else PALETTE[int(hue[1:])],
            width=next((it for word, it in _WIDTHS.items() if word in words), _USUAL_WIDTH),
            opacity=next((it for word, it in _OPACITIES.items() if word in words), 1),
            is_dashed="dashed" in words,
        )


@dataclass(frozen=True)
class Chart:
    """The first series is drawn on top."""

    x: Axis
    y: Axis
    series: Sequence[Series]

    def path(self, series: Series, width: int = _GRID, height: int = _GRID) -> str:
        spots = [
            (round(width * self.x.place(x)), round(height * (1 - self.y.place(y))))
            for x, y in series.points
        ]
        match series.shape:
            case "dots":
                return "".join(f"M{x} {y}h0" for x, y in dict.fromkeys(spots))
            case "links":
                pairs = dict.fromkeys(zip(spots[::2], spots[1::2], strict=True))
                return "".join(_line(pair) for pair in pairs)
            case "band":
                lower, upper = _stairs(spots[::2], width), _stairs(spots[1::2], width)
                return _line([*lower, *reversed(upper)]) + "Z"
            case "steps":
                return _line(_stairs(spots, width))
            case "line":
                return _line(spots) + "h0"


def band(lower: Sequence[Point], upper: Sequence[Point], style: str, name: str = "") -> Series:
    points = [point for pair in zip(lower, upper, strict=True) for point in pair]
    return Series("band", points, style, name)


def xs(series: Iterable[Series]) -> list[float]:
    return [x for each in series for x, _ in each.points]


def ys(series: Iterable[Series]) -> list[float]:
    return [y for each in series for _, y in each.points]


def colour(index: int) -> str:
    """Returns the style of one of twelve colours that are told apart easily."""
    return f"c{index % len(PALETTE)}"


def sampled(items: Sequence[T], most: int = _MOST_SAMPLES) -> Sequence[T]:
    """Returns evenly spaced items, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[step * (len(items) - 1) // (most - 1)] for step in range(most)]


def _stairs(spots: Sequence[Point], width: int) -> list[Point]:
    """Returns the corners of a staircase, whose last value holds to the right edge."""
    corners = [spots[0]]
    for x, y in spots:
        if y != (level := corners[-1][1]):
            corners += (x, level), (x, y)
    return [*corners, (width, corners[-1][1])]


def _line(spots: Iterable[Point]) -> str:
    return "M" + "L".join(f"{x} {y}" for x, y in spots)
