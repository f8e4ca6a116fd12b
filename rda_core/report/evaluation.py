"""What `evaluate` returns."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import pandas as pd

from rda_core.population.assessment import Assessment, Difference
from rda_core.report.evaluation_sections import Summary
from rda_core.report.page import render
from rda_core.report.text import section_lines, wrapped
from rda_core.table.frames import listing
from rda_core.table.plain import jsonable


class _Shown:
    """Text for a terminal, and a page for a browser or a notebook."""

    @property
    def _summary(self) -> Summary:
        raise NotImplementedError

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One self-contained page with plots, which is also written to `path` if there is one."""
        return self._render("evaluation.html", path)

    def __repr__(self) -> str:
        summary = self._summary
        lines = [wrapped(summary.opening, ""), ""]
        lines += [wrapped(sentence, "") for sentence in summary.verdicts]
        for section in summary.sections(is_brief=True).values():
            lines += section_lines(section)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return self._render("evaluation-notebook.html")

    def _render(self, template: str, path: str | os.PathLike[str] | None = None) -> str:
        from rda_core.report.evaluation_plots import plots

        summary = self._summary
        parts = {"sections": summary.sections(is_brief=False), "plots": plots(summary.models)}
        return render(template, path, title="Evaluation", summary=summary, **parts)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(_Shown, Assessment):
    """How one model's predictions held up against real outcomes. Print it, or see `to_html`.

    Attributes
    ----------
    calibration, qini, gain : Interval
        Each has `value`, `low` and `high`. With several arms they pool those in `arms`.
    finds_heterogeneity : bool
    policy : PolicyValue
    average, fifths, curve, outcomes, scores : DataFrame
    by, outcomes_by : dict of DataFrames
    refusal : str or None
        Why the model would refuse these rows in use.
    problems, notes : tuple of str
        Why the result is not `reliable`, and what else to know.

    Examples
    --------
    >>> result = rda.evaluate(model, X, y, treatment=t, by="site")
    >>> result.calibration.value, result.by["site"]
    """

    refusal: str | None
    notes: tuple[str, ...]

    @property
    def problems(self) -> tuple[str, ...]:
        return self.evidence.problems

    @property
    def reliable(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """Everything but the rows' own scores, as JSON values, with None for NaN."""

        def plain(value: Any) -> Any:
            if isinstance(value, pd.DataFrame):
                keys = ["arm", "group"][: value.index.nlevels]
                return value.rename_axis(keys).reset_index().to_dict("records")
            if isinstance(value, dict):
                return {key: plain(item) for key, item in value.items()}
            return asdict(value) if hasattr(value, "__dataclass_fields__") else value

        names = (
            *("calibration", "qini", "gain", "finds_heterogeneity", "arms", "policy", "average"),
            *("fifths", "by", "curve", "outcome_bias", "outcomes", "outcomes_by", "refusal"),
            *("reliable", "problems", "notes"),
        )
        return dict(jsonable({name: plain(getattr(self, name)) for name in names}))

    @property
    def _summary(self) -> Summary:
        return Summary({None: self}, {None: self.refusal}, self.notes)


class Comparison(_Shown, Mapping[Any, Evaluation]):
    """Each model's `Evaluation` by its label, all on the same scores. Print it, or see `to_html`.

    Examples
    --------
    >>> both = rda.evaluate({"before": model, "after": adapted}, X, y, treatment=t)
    >>> both["after"].qini, both.difference("after", "before").qini
    """

    def __init__(self, results: Mapping[Any, Evaluation]) -> None:
        self._results: dict[Any, Evaluation] = dict(results)

    def __getitem__(self, label: Any) -> Evaluation:
        if label not in self._results:
            raise KeyError(f"there is no model {label!r}; the labels are {listing(self)}")
        return self._results[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def difference(self, first: Any, second: Any) -> Difference:
        """The first model's measures less the second's, with paired intervals.

        Parameters
        ----------
        first, second : label

        Returns
        -------
        Difference
            `calibration`, `qini`, `gain` and `policy`, each with `value`, `low` and `high`.
        """
        return self[first].against(self[second])

    def to_frame(self) -> pd.DataFrame:
        """A row for each model, and `value`, `low` and `high` under each measure."""
        measures = {
            name: pd.DataFrame([asdict(getattr(own, name)) for own in self.values()], list(self))
            for name in ("calibration", "qini", "gain")
        }
        return pd.concat(measures, axis=1).rename_axis("model")

    def to_dict(self) -> dict[str, Any]:
        """Each model's `to_dict`, and the difference of each later model from each earlier one."""
        differences = [
            {"first": later, "second": earlier, **asdict(self.difference(later, earlier))}
            for earlier, later in combinations(self, 2)
        ]
        models = {label: own.to_dict() for label, own in self.items()}
        return dict(jsonable({"models": models, "differences": differences}))

    @property
    def _summary(self) -> Summary:
        refusals = {label: own.refusal for label, own in self.items()}
        return Summary(self, refusals, next(iter(self.values())).notes)
