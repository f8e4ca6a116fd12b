"""An evaluation's sentences and tables, which the terminal text and the page share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from operator import attrgetter
from typing import Any

import pandas as pd

from rda_core.population.assessment import Assessment, Difference, Measures
from rda_core.population.influence import Interval, in_digits
from rda_core.report.sections import Section
from rda_core.table.frames import listing

_MEASURES = ("calibration", "qini", "gain")
# With more models than this, each is set against the first alone.
_MOST_PAIRED = 4
_LEGEND = (
    "Calibration is the slope of true on predicted effects: 1 is right, and 0 is noise. Qini is "
    "the gain from treating rows in the model's order, over a random order. Gain is the drop in "
    "squared error against the best constant effect."
)
_CONFOUNDING = (
    "The propensity is estimated, so all this holds only if the covariates include every common "
    "cause of the treatment and the outcome."
)


@dataclass(frozen=True)
class Summary:
    """`models` and their `refusals` are by label, which is None for a model on its own."""

    models: Mapping[Any, Assessment]
    refusals: Mapping[Any, str | None]
    notes: Sequence[str]

    @property
    def opening(self) -> str:
        scores, (control, *others) = self._first.evidence, self._first.rule.arms.labels
        cluster = scores.labels.cluster
        clusters = "" if cluster is None else f" in {cluster.max() + 1:,} independent groups"
        return (
            f"Effects of {listing(others, 6)} against {control!r} on {len(scores.outcomes):,} "
            f"rows{clusters}, with {'a known' if scores.is_known else 'a cross-fitted'} propensity "
            f"and {100 * (1 - scores.alpha):g}% intervals."
        )

    @property
    def level(self) -> str:
        if self._first.evidence.problems:
            return "bad"
        return "good" if any(own.finds_heterogeneity for own in self.models.values()) else "caution"

    @property
    def verdicts(self) -> list[str]:
        """What was found, in words: any reason for doubt, each model, then each pair."""
        found = [f"Not reliable: {problem}." for problem in self._first.evidence.problems]
        for label, own in self.models.items():
            words = " ".join(_verdict(own, self.refusals[label]))
            found.append(words if label is None else f"{label}: {words}")
        return found + [_pair_verdict(*pair, found) for pair, found in self._pairs.items()]

    def sections(self, is_brief: bool) -> dict[str, Section]:
        """In reading order. `is_brief` leaves out what only the page has room for."""
        found = {"measures": self._measures()}
        if self._pairs:
            rows = [
                (f"{later} less {earlier}", *_cells(own), own.policy.brief)
                for (later, earlier), own in self._pairs.items()
            ]
            found["pairs"] = _section("Paired differences", ("", *_MEASURES, "policy"), rows, 1)
        found["policy"] = self._policy()
        found["average"] = self._predicted("Average effects", lambda own: own.average)
        if not is_brief or len(self.models) == 1:
            title = "Effects by fifth of the predicted effect"
            found["fifths"] = self._predicted(title, lambda own: own.fifths)
        outcomes = _overall_outcomes if is_brief else attrgetter("outcomes")
        found["outcomes"] = self._predicted("Outcomes by the arm received", outcomes)
        for name in self._first.groups:
            found |= {section.title: section for section in self._by(name)}
        caveat = [] if self._first.evidence.is_known else [_CONFOUNDING]
        notes = [f"{note[0].upper()}{note[1:]}." for note in self.notes]
        found["notes"] = Section("Notes", (*notes, *caveat))
        return {key: section for key, section in found.items() if section.rows or section.sentences}

    @property
    def _first(self) -> Assessment:
        return next(iter(self.models.values()))

    @cached_property
    def _pairs(self) -> dict[tuple[Any, Any], Difference]:
        return {
            (later, earlier): self.models[later].against(self.models[earlier])
            for earlier, later in combinations(self.models, 2)
            if len(self.models) <= _MOST_PAIRED or self.models[earlier] is self._first
        }

    def _measures(self) -> Section:
        rows = []
        for label, own in self.models.items():
            arms = own.arms if len(own.compared) > 2 else {}
            rows.append((label, "all" if arms else None, *_cells(own)))
            rows += [(label, arm, *_cells(measures)) for arm, measures in arms.items()]
        return _section("Measures", ("model", "arm", *_MEASURES), rows, 2, _LEGEND)

    def _by(self, name: str) -> Iterator[Section]:
        yield self._predicted(f"Effects by {name}", lambda own: own.by[name])
        yield self._predicted(f"Outcomes by {name}", lambda own: own.outcomes_by.get(name))

    def _predicted(self, title: str, table: Callable[[Assessment], pd.DataFrame | None]) -> Section:
        """Each model's table of predicted against observed, one below the other."""
        keys: list[str] = []
        rows = []
        for label, own in self.models.items():
            if (frame := table(own)) is not None:
                keys = frame.index.names
                for key, count, predicted, *observed in frame.itertuples():
                    cells = f"{count:,}", in_digits(predicted), Interval(*observed).brief
                    rows.append((label, *(key if len(keys) > 1 else [key]), *cells))
        header = ("model", *keys, "rows", "predicted", "observed")
        return _section(title, header, rows, 1 + len(keys))

    def _policy(self) -> Section:
        rule, rows = self._first.rule, []
        for label, own in self.models.items():
            control, policy = rule.arms.labels[0], own.policy
            for arm, gain in {control: policy.over_no_one, **policy.over_everyone}.items():
                rival = "treats no one" if arm == control else "gives it to everyone"
                rows.append((label, arm, f"{policy.shares[arm]:.0%}", gain.brief, rival))
        costs = dict(zip(rule.arms.labels, rule.costs, strict=True))
        priced = ", ".join(f"{in_digits(cost)} for {arm!r}" for arm, cost in costs.items() if cost)
        terms = (
            f"Each row gets the arm with the {'highest' if rule.sign > 0 else 'lowest'} predicted "
            "outcome"
            + (f", net of a cost of {priced}" if priced else "")
            + ("" if rule.budget is None else f", and at most {100 * rule.budget:g}% are treated")
            + ". A gain above 0 favours the model's policy."
        )
        header = ("model", "arm", "share of rows", "gain per row", "over a rule that")
        return _section("Policy", header, rows, 2, terms)


def _verdict(own: Assessment, refusal: str | None) -> Iterator[str]:
    slope = own.calibration
    if refusal:
        yield f"In use it refuses these rows: {refusal}. Its answers are scored anyway."
    if pd.isna(slope.value):
        yield "It predicts one effect for all rows, or all but a few, so it shows no heterogeneity."
    elif own.finds_heterogeneity:
        yield "There is evidence of heterogeneity: true effects rise with the predicted ones."
        if not slope.low <= 1 <= slope.high:
            yield f"The predictions vary too {'much' if slope.value < 1 else 'little'}."
    elif slope.high < 0 or own.qini.high < 0:
        yield "It ranks the rows the wrong way round: true effects fall as the predicted ones rise."
    else:
        yield "There is no evidence of heterogeneity along its predictions."
        if slope.high >= 1:
            yield "These rows are too few to rule out that it is right."
    if not pd.isna(slope.value) and (own.gain.low > 0 or own.gain.high < 0):
        yield f"It is {'more' if own.gain.value > 0 else 'less'} accurate than a constant effect."
    bias, overall = own.outcome_bias, _overall_outcomes(own)
    if bias is not None and overall is not None and (bias.low > 0 or bias.high < 0):
        share = overall["rows"] / overall["rows"].sum()
        show = "{:.1%}".format if own.evidence.labels.is_binary else in_digits
        predicted, observed = (show(share @ overall[name]) for name in ("predicted", "observed"))
        yield f"Its mean outcome is off: {predicted} predicted, against {observed} observed."


def _pair_verdict(later: Any, earlier: Any, difference: Difference) -> str:
    traits = (
        (difference.gain, "is more accurate", "is less accurate"),
        (difference.qini, "ranks the rows better", "ranks the rows worse"),
    )
    found = [up if own.low > 0 else down for own, up, down in traits if own.low > 0 or own.high < 0]
    if not found:
        return f"These rows cannot tell {later!r} from {earlier!r}."
    return f"Against {earlier!r}, {later!r} {' and '.join(found)}."


def _overall_outcomes(own: Assessment) -> pd.DataFrame | None:
    return None if own.outcomes is None else own.outcomes.xs("all", level=1)


def _cells(measures: Measures | Assessment) -> list[str]:
    return [getattr(measures, name).brief for name in _MEASURES]


def _section(
    title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], labels: int, *sentences: str
) -> Section:
    """The first `labels` columns name a row. One that is None throughout is left out."""
    rows = list(rows)
    kept = [at for at in range(len(header)) if any(row[at] is not None for row in rows)]
    return Section(
        title,
        sentences,
        tuple(header[at] for at in kept),
        tuple(tuple(str(row[at]) for at in kept) for row in rows),
        tuple(place for place, at in enumerate(kept) if at >= labels),
    )
