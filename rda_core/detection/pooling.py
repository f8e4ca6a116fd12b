"""Weighing all columns' evidence together.

One column of a short table says little. But the population has moved or has not, and faults may
have a common cause, which gives the numbers that it reaches one kind of fault, and the other
columns another, all at like rates. Given those two facts, the columns are independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rda_core.detection.evidence import RATES, RULED_OUT, Evidence, truthful
from rda_core.profile.distributions import log_sum, normalised
from rda_core.protocols import Array

# A column's chance of a fault of its own, which is as likely to befall all rows as some.
_FAULTY = 0.02 * np.r_[normalised(np.log(np.gradient(np.sqrt(RATES[:-1])))), 1] / 2
# In nats: the benefit of the doubt that values as sent get, which grows with the rows at stake.
_BENEFIT = 1.0 + 3.0 * RATES
_DISTRUSTED_ODDS = 9
# The chance of a common cause: among all columns, and among those that have lost cells.
_COMMON, _COMMON_WITH_GAPS = 0.01, 0.7
# The shares of those columns that it may reach, and how far their rates stray, in logarithms.
_REACHES, _RATE_SPREAD = (0.4, 0.97), 0.25
_COMMON_RATES = RATES[(RATES > 0.02) & (RATES < 0.5)]
# In nats: one column's shift alone does not show that the population has moved.
_ONE_COLUMN = 2.0
# The log odds from which a fault in under half the rows is used. Its rate shrinks with them.
ACCEPTED = -1.0
# In nats: a fault with this much in its favour from its column's shape alone is no other's echo.
SELF_EVIDENT = 15.0


@dataclass(frozen=True)
class Case:
    """One trial's `selection`, and its `evidence` for each proposal.

    `withheld` is the share of new gaps.
    """

    selection: float
    evidence: Sequence[Evidence]
    is_number: bool = False
    withheld: float = 0.0
    is_distrusted: bool = False
    is_faulty: bool = False

    @cached_property
    def kinds(self) -> list[type]:
        return [type(each.proposal.fault) for each in self.evidence]

    @cached_property
    def own_odds(self) -> Array:
        """The log prior odds of each rate of a fault that has no common cause, for any one kind."""
        odds = (
            _DISTRUSTED_ODDS * _around(0.15, 1) + _FAULTY
            if self.is_distrusted
            else _FAULTY * np.exp(-_BENEFIT)
        )
        return np.asarray(np.log(odds / max(len(set(self.kinds)), 1)))

    def verdict(self, drift: int, common_odds: Array | float = -np.inf) -> "Verdict | None":
        """`common_odds` are the log prior odds (proposals, rates) that a common cause adds."""
        if not self.evidence:
            return None
        priors = np.logaddexp(self.own_odds, common_odds)
        odds = priors + [e.lead[drift] for e in self.evidence]
        lenient = np.logaddexp(self.own_odds + _BENEFIT, common_odds) + [
            e.lenient[drift] for e in self.evidence
        ]
        total = float(log_sum(odds.ravel()))
        # Once the column is known to have a fault, a shift in it alone has no say in which.
        fits = priors + [e.unshifted[drift] for e in self.evidence]
        deciding = fits if total > SELF_EVIDENT else odds if total > ACCEPTED else lenient
        best = int(log_sum(deciding).argmax())
        own, chances = self.evidence[best], normalised(deciding[best])
        gains = own.given[drift, chances.argmax()], own.alone[chances.argmax()]
        return Verdict(own, _mean_rate(chances), total, float(log_sum(lenient[best])), *gains)


@dataclass(frozen=True)
class Verdict:
    """The likeliest fault: its `evidence` and `rate`, and the log `odds` that there is one.

    `lenient_odds` give the values as sent no benefit of the doubt. The gains are the evidence's
    `given` and `alone` at that rate.
    """

    evidence: Evidence
    rate: float
    odds: float
    lenient_odds: float
    gain: float
    gain_alone: float

    @property
    def is_beyond_doubt(self) -> bool:
        """Whether the whole test, and the column's shape alone, both leave no doubt of it."""
        return min(self.odds, self.gain_alone) > SELF_EVIDENT


def pool(cases: Sequence[Case], drift: int | None = None) -> tuple[int, list[Verdict | None]]:
    """Whether the population has moved, unless `drift` says so, and each column's verdict."""
    causes = _Causes(cases)
    if drift is None:
        drift = int(causes.fit_of_shapes(1) > causes.fit_of_shapes(0) + _ONE_COLUMN)
    _, odds = causes.weigh([[each.lead[drift] for each in case.evidence] for case in cases])
    return drift, [
        case.verdict(drift, own[[causes.kinds[kind] for kind in case.kinds]])
        for case, own in zip(cases, odds, strict=True)
    ]


class _Causes:
    """The common causes that a table may have, of which the first is none.

    Each has a `prior`, a chance to `reach` each column, and chances of the `rates`.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases, withheld = cases, np.array([case.withheld for case in cases])
        self.kinds = {
            kind: at for at, kind in enumerate(dict.fromkeys(k for c in cases for k in c.kinds))
        }
        scopes: list[tuple[Array, float, Array]] = [(np.ones(len(cases)), _COMMON, _COMMON_RATES)]
        if withheld.any():
            # Whatever drops cells may falsify them too, at any rate or about as often.
            typical = np.median(withheld[withheld > 0], keepdims=True)
            scopes += [(withheld > 0, _COMMON_WITH_GAPS / 2, r) for r in (_COMMON_RATES, typical)]
        causes = [(1 - sum(chance for _, chance, _ in scopes), 0 * withheld, 0 * RATES)] + [
            (chance / len(rates) / len(_REACHES), reach * scope, around)
            for scope, chance, rates in scopes
            for around in _around(rates[:, None], _RATE_SPREAD)
            for reach in _REACHES
        ]
        self.prior, self.reach, self.rates = map(np.array, zip(*causes, strict=True))

    def fit_of_shapes(self, drift: int) -> float:
        """The log likelihood of the columns alone, since a failing profile breaks any tie."""
        as_sent = [truthful(case.selection)[drift] * (not case.is_faulty) for case in self.cases]
        shapes = [
            [
                np.minimum(each.alone - own, each.lead[drift]) * (not case.is_faulty)
                for each in case.evidence
            ]
            for case, own in zip(self.cases, as_sent, strict=True)
        ]
        return float(sum(as_sent) + self.weigh(shapes)[0])

    def weigh(self, leads: Sequence[Sequence[Array]]) -> tuple[float, Array]:
        """From each proposal's log Bayes factors: the table's, and what the causes add to each
        column's log prior odds (columns, kinds, rates), given the other columns."""
        by_kind = np.full((len(self.cases), len(self.kinds) or 1, len(RATES)), RULED_OUT)
        is_proposed = np.zeros(by_kind.shape[:2], dtype=bool)
        for at, (case, own) in enumerate(zip(self.cases, leads, strict=True)):
            for kind, lead in zip(case.kinds, own, strict=True):
                by_kind[at, self.kinds[kind]] = np.maximum(by_kind[at, self.kinds[kind]], lead)
                is_proposed[at, self.kinds[kind]] = True
        own_odds = np.array([case.own_odds for case in self.cases])[:, None]
        unreached = np.logaddexp(0, log_sum((by_kind + own_odds).reshape(len(by_kind), -1)))
        # A kind that did not propose itself for a column would make little difference there.
        by_kind[~is_proposed] = 0
        top = np.maximum(by_kind.max(2), unreached[:, None])
        reached = np.einsum("hr,ckr->hck", self.rates, np.exp(by_kind - top[..., None]))
        reach = self.reach[:, :, None]
        each = top + np.log(
            reach * reached + (1 - reach) * np.exp(unreached[:, None] - top) + 1e-300
        )

        is_number = np.array([case.is_number for case in self.cases])
        groups = [group for group in (is_number, ~is_number) if group.any()]
        by_group = []
        for group in groups:
            is_met = is_proposed[group].any(0) | ~is_proposed[group].any()
            by_group.append(each[:, group].sum(1) + np.log(is_met / is_met.sum() + 1e-300))
        by_cause = np.log(self.prior) + sum(map(log_sum, by_group))
        odds = np.empty_like(by_kind)
        for group, logs in zip(groups, by_group, strict=True):
            others = ((by_cause - log_sum(logs))[:, None] + logs)[:, None] - each[:, group]
            chances = np.exp(others - others.max((0, 2), keepdims=True))
            false = np.einsum("hck,hr->ckr", chances * reach[:, group], self.rates)
            true = (chances * (1 - reach[:, group])).sum((0, 2))
            odds[group] = np.log(false / true[:, None, None] + 1e-300)
        return float(log_sum(by_cause)), odds


def _around(rate: Array | float, spread: float) -> Array:
    """A log-normal prior over the `RATES`, short of those that leave few values true."""
    logs = np.log(RATES)
    return normalised(
        np.log(np.gradient(logs)) - ((logs - np.log(rate)) / spread) ** 2 / 2 - 50 * (RATES > 0.6)
    )


def _mean_rate(chances: Array) -> float:
    if chances[-1] > 0.5:
        return 1.0
    near = slice(max(chances.argmax() - 1, 0), min(chances.argmax() + 2, len(RATES) - 1))
    # A peak that is narrower than the spacing of the rates lies between them.
    if chances.max() > 0.6 and (chances[near] > 1e-100).sum() == 3:
        curve, slope, _ = np.polyfit(RATES[near], np.log(chances[near]), 2)
        return float(-slope / (2 * curve))
    return float(chances[:-1] @ RATES[:-1] / chances[:-1].sum())
