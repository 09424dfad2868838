"""Lays out stacked bar charts, with one stack for each day."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

Amounts = Mapping[tuple[date, str], float]
"""An amount for each day and series."""


@dataclass(frozen=True)
class Bar:
    """One segment of a stack. Every length is a percentage of the chart."""

    x: float
    y: float
    width: float
    height: float
    colour: str
    label: str


@dataclass(frozen=True)
class Chart:
    """A chart that is ready to draw."""

    title: str
    bars: list[Bar]
    ticks: list[str]
    """The labels of the vertical axis, from the top down."""
    colours: Mapping[str, str]


def chart_of(
    title: str,
    days: Sequence[date],
    amounts: Amounts,
    colours: Mapping[str, str],
    format_amount: Callable[[float], str],
) -> Chart:
    """Lay out a chart. `colours` names the series, from the bottom up."""
    top = _round_up(max(sum(amounts.get((day, name), 0) for name in colours) for day in days), amounts)
    slot, bars = 100 / len(days), []
    for place, day in enumerate(days):
        y = 100.0
        for name, colour in colours.items():
            if amount := amounts.get((day, name)):
                height = 100 * amount / top
                y -= height
                label = f"{day:%b} {day.day}, {name}: {format_amount(amount)}"
                bars.append(Bar((place + 0.15) * slot, y, 0.7 * slot, height, colour, label))
    used = {name: colour for name, colour in colours.items() if any(bar.colour == colour for bar in bars)}
    return Chart(title, bars, [format_amount(top), format_amount(top / 2), format_amount(0)], used)


def _round_up(most: float, amounts: Amounts) -> float:
    """Round the top of the axis up to a number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(most)) if most else 1
    top = next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= most * (1 - 1e-9))
    return top + top % 2 if all(isinstance(amount, int) for amount in amounts.values()) else top
