"""What `average_effect` returns."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rda_core.population.influence import in_digits
from rda_core.protocols import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_ROWS = 30
_TARGETS = {"ate": "all training rows", "att": "the treated rows", "runtime": "the runtime rows"}


@dataclass(frozen=True, eq=False, repr=False)
class AverageEffect:
    """The effect of `treated` against `control` in the target population.

    `weights` has one entry per training row: mean 1 in each of the two arms, 0 in any other.
    `balance` has, for each column or level, each arm's distance from the target's mean in
    standard deviations, before and after weighting. `problems` says why it is not `reliable`.
    Only `d2vd` fills in `confounders` and `adjustment_variables`.
    """

    value: float
    low: float
    high: float
    alpha: float
    method: str
    target: str
    treated: Any
    control: Any
    effective_sample_sizes: dict[Any, float]
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    weights: Array = field(metadata={"bulky": True})
    balance: pd.DataFrame = field(metadata={"bulky": True})
    confounders: tuple[str, ...] | None = None
    adjustment_variables: tuple[str, ...] | None = None

    @property
    def reliable(self) -> bool:
        return not self.problems

    @property
    def effective_sample_size(self) -> float:
        """That of the arm that has less."""
        return min(self.effective_sample_sizes.values())

    def to_dict(self) -> dict[str, Any]:
        """Everything but the weights, as JSON values."""
        plain = {f.name: getattr(self, f.name) for f in fields(self) if not f.metadata}
        return plain | {
            "reliable": self.reliable,
            "effective_sample_size": self.effective_sample_size,
            "balance": self.balance.to_dict("index"),
        }

    def lines(self) -> list[str]:
        """The result in plain words, the figure first."""
        sizes = ", ".join(f"{n:,.0f} in arm {a!r}" for a, n in self.effective_sample_sizes.items())
        lines = [
            f"Effect of {self.treated!r} against {self.control!r} in {_TARGETS[self.target]}, "
            f"by {self.method}: {in_digits(self.value, 4)} ({100 * (1 - self.alpha):g}% interval "
            f"{in_digits(self.low, 4)} to {in_digits(self.high, 4)})",
            *(f"Not reliable: {problem}" for problem in self.problems),
            f"Effective rows: {sizes}",
            *self.notes,
        ]
        if self.confounders is not None and self.adjustment_variables is not None:
            lines.append(f"Confounders: {', '.join(self.confounders) or 'none'}")
            lines.append(f"Adjustment variables: {', '.join(self.adjustment_variables) or 'none'}")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def plot(self, figure: Figure | None = None) -> Figure:
        """The balance before and after weighting, for the columns that were furthest out.

        Draws on `figure`, or on a new one that pyplot does not know of.
        """
        from matplotlib.figure import Figure

        worst = self.balance.abs().max(axis=1).sort_values(kind="stable").index[-_PLOTTED_ROWS:]
        shown, heights = self.balance.loc[worst], np.arange(len(worst))
        if figure is None:
            figure = Figure(figsize=(8, 3), layout="constrained")
        figure.set_figheight(1.6 + 0.25 * len(shown))
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for panel, role in zip(panels, ("treated", "control"), strict=True):
            before, after = shown[f"{role}_before"], shown[f"{role}_after"]
            panel.axvspan(-0.1, 0.1, color="0.92")
            panel.hlines(heights, before, after, color="0.7", linewidth=1)
            panel.plot(before, heights, "o", color="0.45", markerfacecolor="white", label="before")
            panel.plot(after, heights, "o", color="#1f6feb", markersize=4.5, label="weighted")
            panel.set_title(f"{role.capitalize()}: {getattr(self, role)}"[:45], parse_math=False)
        panels[0].set_yticks(heights, [name[:40] for name in shown.index], parse_math=False)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        figure.supxlabel("Distance from the target's mean, in standard deviations", size="medium")
        return figure
