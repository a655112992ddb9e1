"""The geometry of the report's charts, which the templates draw as SVG."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from geras.instruments.definition import Definition

WIDTH, HEIGHT = 300, 110
_BELOW_FRAIL = ("#c3d3d6", "#7fa6ad")
_FRAIL = ("#e0a03c", "#c4612b", "#7d2a26")
_NO_BAND = "#5b7f95"


@dataclass(frozen=True)
class Bar:
    x: float
    y: float
    width: float
    height: float
    colour: str
    people: int
    start: float


@dataclass(frozen=True)
class Histogram:
    bars: list[Bar]
    x_ticks: list[tuple[float, float]]  # Position and value.
    y_ticks: list[tuple[float, int]]


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10 and so on, at any scale, that is this wide."""
    scale = 10.0 ** math.floor(math.log10(least or 0.01))
    return next(multiple * scale for multiple in (1, 2, 5, 10) if multiple * scale >= least)


def band_colours(definition: Definition) -> dict[str, str]:
    """Cool colours below the frail bands and warm ones within, each darker than the last of its kind."""
    frail = definition.frail_bands
    others = [band.name for band in definition.bands if band.name not in frail]
    return {"": _NO_BAND} | _spread(others, _BELOW_FRAIL) | _spread(frail, _FRAIL if len(frail) > 2 else _FRAIL[1:])


def _spread(names: Sequence[str], colours: Sequence[str]) -> dict[str, str]:
    return {name: colours[place * len(colours) // len(names)] for place, name in enumerate(names)}


def histogram(bins: Mapping[int, Counter[str]], step: float, colours: Mapping[str, str], discrete: bool) -> Histogram:
    """Bars stacked by band. A `discrete` score has a bar for each value, centred on it."""
    first = min(bins) - 1 if min(bins) == max(bins) else min(bins)
    slots = max(max(bins) - first + 1, 8)
    width = WIDTH / slots
    y_step = max(1, round(round_step(max(bands.total() for bands in bins.values()) / 3)))
    top = y_step * math.ceil(max(bands.total() for bands in bins.values()) / y_step)
    bars = []
    for place, bands in sorted(bins.items()):
        y = float(HEIGHT)
        for band in (band for band in colours if bands[band]):
            height = max(0.8, HEIGHT * bands[band] / top)
            y -= height
            bars.append(
                Bar((place - first) * width + 0.5, y, width - 1, height, colours[band], bands[band], place * step)
            )
    x_step = max(round_step(slots * step / 6), step if step >= 1 else 0)
    values = (
        n * x_step
        for n in range(math.ceil(first * step / x_step - 1e-9), math.floor((first + slots) * step / x_step) + 1)
    )
    x_ticks = [((value / step - first + discrete / 2) * width, value) for value in values]
    y_ticks = [(HEIGHT - HEIGHT * count / top, count) for count in range(0, top + 1, y_step)]
    return Histogram(bars, [(x, value) for x, value in x_ticks if x <= WIDTH + 1], y_ticks)
