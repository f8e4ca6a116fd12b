"""The report's plots, by the section that each belongs to."""

import math
from functools import partial

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rda_core.report.findings import Adaptation, ColumnFinding, Findings, Picture
from rda_core.report.page import COLOURS, label, plot
from rda_core.report.sections import ranked

_MOST_COLUMNS = 15
_BLUE, _ORANGE, _GREEN, _PURPLE, _, _GREY = COLOURS[:6]


def plots(report: Findings) -> dict[str, Markup]:
    """By section, or by the sentence that a picture follows."""
    columns, adaptation = ranked(report)[:_MOST_COLUMNS], report.adaptation
    draw, height = partial(_columns, columns, adaptation is not None), 0.9 + 0.22 * len(columns)
    found = {"columns": plot(draw, "Damage and shift of the worst columns", (9, height))}
    for fault in [fault for fault in report.faults if fault.picture][:_MOST_COLUMNS]:
        assert fault.picture is not None
        description = f"{fault.picture.column} in training, as sent and repaired"
        found[fault.sentence] = plot(partial(_fault, fault.picture), description, (8, 1.8))
    if adaptation is None:
        return found
    if adaptation.expected_error or adaptation.expected_error_unadapted:
        description = "Expected error beside the spread and size of the effects"
        found["action"] = plot(partial(_errors, adaptation), description, (7, 1.6))
    if losses := adaptation.discriminator_losses:
        found["losses"] = plot(partial(_losses, losses), "The discriminator's loss", (7, 2.4))
    return found


def _columns(columns: list[ColumnFinding], has_cost: bool, figure: Figure) -> None:
    damage, shift, *rest = figure.subplots(1, 2 + has_cost, sharey=True)
    places, missing = range(len(columns)), [column.missing_rate for column in columns]
    false = [column.false_rate * (1 - column.missing_rate) for column in columns]
    damage.barh(places, missing, color=_BLUE, label="missing")
    damage.barh(places, false, left=missing, color=_ORANGE, label="false")
    damage.set_yticks(places, [label(column.name) for column in columns])
    damage.set(xlim=(0, 1), ylim=(len(columns) - 0.4, -0.6), xlabel="Share of cells")
    damage.xaxis.set_major_formatter(PercentFormatter(1))
    damage.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderpad=0)
    _bars(shift, [column.shift for column in columns], _PURPLE, "Shift", 1)
    for cost in rest:
        _bars(cost, [column.cost for column in columns], _GREEN, "Cost, in outcome units")


def _fault(picture: Picture, figure: Figure) -> None:
    panels = {"Training": _GREY, "As sent": _ORANGE, "Repaired": _BLUE}
    shares = picture.training, picture.sent, picture.repaired
    for axes, (title, colour), own in zip(
        figure.subplots(1, 3, sharex=True), panels.items(), shares, strict=True
    ):
        if picture.labels:
            axes.bar(range(len(own)), own, color=colour)
            names = [label(name, 12) for name in picture.labels]
            axes.set_xticks(
                range(len(own)),
                names,
                rotation=30 * (len(names) > 3),
                ha="right" if len(names) > 3 else "center",
            )
            axes.set_ylim(0, 1.05 * max(map(max, shares)) or 1)
        else:
            axes.stairs(own, picture.edges, color=colour, fill=True)
        axes.set(title=title, xlabel=label(picture.column), yticks=[])
        axes.spines["left"].set_visible(False)
        if not any(own):
            axes.text(0.5, 0.5, "no known values", ha="center", transform=axes.transAxes)


def _errors(adaptation: Adaptation, figure: Figure) -> None:
    bars = {
        "Error, not adapted": adaptation.expected_error_unadapted,
        "Error, adapted": adaptation.expected_error,
        "Spread of the effects": adaptation.effect_sd,
        "Size of the effects": adaptation.effect_rms,
    }
    axes = figure.subplots()
    _bars(axes, list(bars.values()), [_ORANGE, _BLUE, _GREY, _GREY], "Outcome units")
    axes.set_yticks(range(len(bars)), list(bars))
    axes.invert_yaxis()


def _losses(losses: tuple[float, ...], figure: Figure) -> None:
    axes = figure.subplots()
    axes.plot(range(1, len(losses) + 1), losses, label="discriminator")
    axes.axhline(math.log(2), color=_GREY, linestyle="--", label="equilibrium")
    axes.set(xlabel="Course of training", ylabel="Loss", ylim=(0, 1.15 * max(*losses, 0.7)))
    axes.legend(loc="lower right")


def _bars(
    axes: Axes, values: list[float], colour: str | list[str], title: str, most: float | None = None
) -> None:
    axes.barh(range(len(values)), values, color=colour)
    axes.set(xlabel=title, xlim=(0, most))
