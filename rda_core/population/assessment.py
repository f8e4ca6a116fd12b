"""One model's predictions, held against the scores of real outcomes."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.policy import ROUNDING, Policy
from rda_core.population import measures
from rda_core.population.groups import fifths
from rda_core.population.influence import Interval, Statistic
from rda_core.population.scores import Scores
from rda_core.protocols import Array

_SHARES = np.linspace(0, 1, 21)
_COLUMNS = ["rows", "predicted", "observed", "low", "high"]
_UNDEFINED = Interval(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Measures:
    """The three measures of one arm's effects, or their differences between two models."""

    calibration: Interval
    qini: Interval
    gain: Interval


@dataclass(frozen=True)
class Difference(Measures):
    """One model's measures less another's. `policy` is what its policy gains over the other's."""

    policy: Interval


@dataclass(frozen=True)
class PolicyValue:
    """What following `recommend` would have brought.

    Attributes
    ----------
    outcome : Interval
        The mean outcome, net of costs.
    shares : dict
        The share of rows that each arm gets.
    over_no_one : Interval
        The gain per row over treating no one. Above 0 is better, also where a lower outcome is.
    over_everyone : dict
        For each arm but the control, the gain over giving it to everyone.
    """

    outcome: Interval
    shares: dict[Any, float]
    over_no_one: Interval
    over_everyone: dict[Any, Interval]


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """`responses` is (rows, compared arms), whose positions among the rows' arms are `compared`.

    The control comes first. `rule` is the policy, and `groups` has the rows of each named column.
    """

    evidence: Scores
    compared: tuple[int, ...]
    responses: Array
    has_outcomes: bool
    rule: Policy
    groups: Mapping[str, Mapping[Any, Array]]

    @property
    def calibration(self) -> Interval:
        """The slope of true on predicted effects: 1 if their spread is right, 0 if it is noise."""
        return self.evidence.interval(self._statistics[0])

    @property
    def qini(self) -> Interval:
        """The area under the Qini curve: the gain from targeting by the model, over chance."""
        return self.evidence.interval(self._statistics[1])

    @property
    def gain(self) -> Interval:
        """The drop in the effects' mean squared error, against the best constant effect."""
        return self.evidence.interval(self._statistics[2])

    @property
    def finds_heterogeneity(self) -> bool:
        """Whether the true effects rise with the predicted ones by more than chance explains."""
        return self.calibration.low > 0 or self.qini.low > 0

    @cached_property
    def arms(self) -> dict[Any, Measures]:
        """The measures of each arm against the control, which those above pool."""
        return {
            arm: Measures(*map(self.evidence.interval, self._measure([arm])))
            for arm in self._contrasts
        }

    @property
    def scores(self) -> pd.DataFrame:
        """Each row's doubly robust score for the effect of each arm."""
        return pd.DataFrame({arm: scores for arm, (_, scores) in self._contrasts.items()})

    @cached_property
    def average(self) -> pd.DataFrame:
        """Each arm's mean predicted effect, and its observed one."""
        everyone = {"all": np.arange(len(self.responses))}
        return self._effects(dict.fromkeys(self._contrasts, everyone), "group").droplevel(1)

    @cached_property
    def fifths(self) -> pd.DataFrame:
        """Predicted against observed effects, by arm and by fifth of the predicted effect."""
        return self._effects({arm: fifths(p) for arm, (p, _) in self._contrasts.items()}, "fifth")

    @cached_property
    def by(self) -> dict[str, pd.DataFrame]:
        """For each column of `by=`: predicted against observed effects, by arm and group."""
        return {
            name: self._effects(dict.fromkeys(self._contrasts, groups), name)
            for name, groups in self.groups.items()
        }

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The Qini curve, by arm and by the share that is treated, with pointwise intervals."""
        points = {
            (arm, round(share, 2)): astuple(self.evidence.interval(point))
            for arm, (_, scores) in self._contrasts.items()
            for share, point in zip(
                _SHARES, self._rankings[arm].curve(self.rule.sign * scores, _SHARES), strict=True
            )
        }
        return _table(points, "share", ["value", "low", "high"])

    @cached_property
    def outcomes(self) -> pd.DataFrame | None:
        """Predicted against observed outcomes, by the arm received and by fifth of the prediction.

        None if the model predicts effects only.
        """
        groups = {
            arm: {"all": rows} | {n: rows[at] for n, at in fifths(self._factual[rows]).items()}
            for arm, rows in self._received.items()
        }
        return self._outcomes(groups, "fifth") if self.has_outcomes else None

    @cached_property
    def outcomes_by(self) -> dict[str, pd.DataFrame]:
        """`outcomes` for each column of `by=`, if the model has them."""

        def within(groups: Mapping[Any, Array]) -> dict[Any, dict[Any, Array]]:
            return {
                arm: {label: np.intersect1d(at, rows, True) for label, at in groups.items()}
                for arm, rows in self._received.items()
            }

        named = self.groups.items() if self.has_outcomes else ()
        return {name: self._outcomes(within(groups), name) for name, groups in named}

    @property
    def outcome_bias(self) -> Interval | None:
        """The mean of predicted less observed outcomes, if the model has them."""
        rows = np.concatenate(list(self._received.values()))
        errors = self._factual - self.evidence.labels.outcome
        return self.evidence.mean(errors, rows) if self.has_outcomes else None

    @cached_property
    def policy(self) -> PolicyValue:
        """The value of `recommend` under the given `cost`, `budget` and `minimise`."""
        labels, mean = self.rule.arms.labels, self.evidence.mean
        shares = np.bincount(self._chosen, minlength=len(labels)) / len(self._chosen)
        over_no_one, *over_everyone = (mean(self._worth - net) for net in self._net.T)
        return PolicyValue(
            mean(self.rule.sign * self._worth),
            dict(zip(labels, shares.tolist(), strict=True)),
            over_no_one,
            dict(zip(labels[1:], over_everyone, strict=True)),
        )

    def against(self, other: "Assessment") -> Difference:
        """This model's measures less those of another, which was held against the same scores."""
        if other.evidence is not self.evidence:
            raise ValueError("only models from one call of evaluate can be compared in pairs")
        pairs = zip(self._statistics, other._statistics, strict=True)
        calibration, qini, gain = (self.evidence.interval(own - its) for own, its in pairs)
        return Difference(calibration, qini, gain, self.evidence.mean(self._worth - other._worth))

    @cached_property
    def _contrasts(self) -> dict[Any, tuple[Array, Array]]:
        """For each arm but the control, the predicted effects and the scores."""
        found = {}
        for at, arm in enumerate(self.compared[1:], 1):
            predicted = self.responses[:, at] - self.responses[:, 0]
            middle, size = np.median(predicted), self.rule.scale + np.abs(predicted).mean()
            step = ROUNDING * (size or 1)
            predicted = middle + step * np.round((predicted - middle) / step)
            found[self.rule.arms.labels[at]] = predicted, self.evidence.effects(arm)
        return found

    @cached_property
    def _rankings(self) -> dict[Any, measures.Ranking]:
        sign = self.rule.sign
        return {arm: measures.Ranking(sign * p) for arm, (p, _) in self._contrasts.items()}

    @cached_property
    def _statistics(self) -> tuple[Statistic, Statistic, Statistic]:
        return self._measure(self._contrasts)

    def _measure(self, arms: Iterable[Any]) -> tuple[Statistic, Statistic, Statistic]:
        pairs = {arm: self._contrasts[arm] for arm in arms}
        areas = [self._rankings[arm].qini(self.rule.sign * s) for arm, (_, s) in pairs.items()]
        return (
            measures.calibration(*zip(*pairs.values(), strict=True)),
            Statistic.average(areas),
            Statistic.average([measures.gain(*pair) for pair in pairs.values()]),
        )

    @cached_property
    def _received(self) -> dict[Any, Array]:
        """The rows of each compared arm."""
        labels = self.evidence.labels
        return {labels.arms.labels[arm]: np.flatnonzero(labels.arm == arm) for arm in self.compared}

    @cached_property
    def _factual(self) -> Array:
        """The response under the arm that each row received."""
        factual = np.full(len(self.responses), np.nan)
        for responses, rows in zip(self.responses.T, self._received.values(), strict=True):
            factual[rows] = responses[rows]
        return factual

    @cached_property
    def _chosen(self) -> Array:
        return self.rule.choose(self.responses)

    @cached_property
    def _net(self) -> Array:
        """Each row's score under each compared arm, net of its cost. Higher is better."""
        outcomes = self.evidence.outcomes[:, list(self.compared)]
        return np.asarray(self.rule.sign * outcomes - self.rule.costs)

    @cached_property
    def _worth(self) -> Array:
        return np.asarray(self._net[np.arange(len(self._net)), self._chosen])

    def _effects(self, groups: Mapping[Any, Mapping[Any, Array]], name: str) -> pd.DataFrame:
        labels, found = self.evidence.labels, {}
        for at, (arm, (predicted, scores)) in zip(
            self.compared[1:], self._contrasts.items(), strict=True
        ):
            for label, rows in groups[arm].items():
                # Without rows of both arms, a group's scores would only repeat the outcome model.
                is_observed = all((labels.arm[rows] == side).sum() > 1 for side in (0, at))
                observed = self.evidence.mean(scores, rows) if is_observed else _UNDEFINED
                found[arm, label] = len(rows), predicted[rows].mean(), *astuple(observed)
        return _table(found, name, _COLUMNS)

    def _outcomes(self, groups: Mapping[Any, Mapping[Any, Array]], name: str) -> pd.DataFrame:
        found = {
            (arm, label): (
                len(rows),
                self._factual[rows].mean(),
                *astuple(self.evidence.mean(self.evidence.labels.outcome, rows)),
            )
            for arm, own in groups.items()
            for label, rows in own.items()
            if len(rows) > 1
        }
        return _table(found, name, _COLUMNS)


def _table(rows: Mapping[tuple[Any, Any], Any], name: str, columns: list[str]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(rows), names=["arm", name])
    return pd.DataFrame(list(rows.values()), index, columns)
