"""An evaluation's plots, by the section that each belongs to."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rda_core.population.assessment import Assessment
from rda_core.report.page import COLOURS, label, plot

_MOST_PANELS, _PANELS_ACROSS = 9, 3
_GREY = COLOURS[5]
# Draws one model's table for one arm, in a colour.
Draw = Callable[[Axes, pd.DataFrame, str], Any]


def plots(models: Mapping[Any, Assessment]) -> dict[str, Markup]:
    kinds: dict[str, tuple[str, str, Draw]] = {
        "measures": ("curve", "The Qini curve of each arm", _curve),
        "fifths": ("fifths", "Calibration of the effects", partial(_fifths, "effect")),
        "outcomes": ("outcomes", "Calibration of the outcomes", partial(_fifths, "outcome")),
    }
    found = {}
    for section, (table, description, draw) in kinds.items():
        frames = {name: getattr(own, table) for name, own in models.items()}
        if shown := [frame for frame in frames.values() if frame is not None]:
            arms = shown[0].index.unique(0)[:_MOST_PANELS].tolist()
            down, across = -(-len(arms) // _PANELS_ACROSS), min(len(arms), _PANELS_ACROSS)
            size = (min(1.5 + 3.5 * across, 9.5), 0.4 + 3 * down)
            panels = partial(_panels, frames, arms, (down, across), draw)
            found[section] = plot(panels, description, size)
    return found


def _panels(
    frames: Mapping[Any, pd.DataFrame | None],
    arms: list[Any],
    grid: tuple[int, int],
    draw: Draw,
    figure: Figure,
) -> None:
    """A panel for each arm, with a colour for each model."""
    drawn = {}
    for place, arm in enumerate(arms, 1):
        axes = figure.add_subplot(*grid, place, title=label(f"Arm {arm}"))
        for at, (name, frame) in enumerate(frames.items()):
            if frame is not None:
                own = frame[frame.index.get_level_values(0) == arm].droplevel(0)
                drawn[name] = draw(axes, own, COLOURS[at % len(COLOURS)])
    if list(frames) != [None]:
        figure.legend(drawn.values(), map(label, drawn), loc="outside upper left", ncols=4)


def _curve(axes: Axes, curve: pd.DataFrame, colour: str) -> Any:
    axes.axhline(0, color=_GREY, linestyle="--", linewidth=0.8)
    axes.fill_between(curve.index, curve["low"], curve["high"], color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="Share treated, best first", ylabel="Gain per row over a random order")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return axes.plot(curve.index, curve["value"], color=colour)[0]


def _fifths(quantity: str, axes: Axes, table: pd.DataFrame, colour: str) -> Any:
    table = table[table.index != "all"]
    predicted, observed = table["predicted"], table["observed"]
    axes.axline((predicted.mean(),) * 2, slope=1, color=_GREY, linestyle="--", linewidth=0.8)
    axes.vlines(predicted, table["low"], table["high"], color=colour, linewidth=1)
    axes.set(xlabel=f"Predicted {quantity}", ylabel=f"Observed {quantity}")
    return axes.plot(predicted, observed, "o", color=colour, markersize=4.5)[0]
