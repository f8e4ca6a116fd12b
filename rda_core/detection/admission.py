"""Which of one round's findings to take, since a fault makes the columns tied to it look false."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from rda_core.detection.pooling import ACCEPTED, SELF_EVIDENT, Verdict
from rda_core.detection.trials import ColumnTrial, RowTrial
from rda_core.faults.base import Fault, RowFault, significant
from rda_core.protocols import Array
from rda_core.restoration.corruption import is_undone

# Columns tied this closely can make each other look false.
_ENTANGLED = 0.3
_LEAST_DOUBT = 0.05


@dataclass(frozen=True)
class Finding:
    """The likeliest fault in some `columns`. One that `is_final` is not weighed again."""

    fault: Fault
    verdict: Verdict
    columns: frozenset[int]
    is_final: bool
    is_far: bool

    @classmethod
    def of(cls, trial: ColumnTrial | RowTrial, verdict: Verdict) -> "Finding":
        fault = trial.fitted(verdict.evidence.proposal.fault, significant(verdict.rate, 3))  # type: ignore[arg-type]
        columns = frozenset(trial.setting.posterior.corruption.positions(fault))
        is_final = isinstance(fault, RowFault) or is_undone(fault, trial.setting.tested)
        return cls(fault, verdict, columns, is_final, trial.trial.is_far)

    @property
    def is_self_evident(self) -> bool:
        return self.verdict.gain_alone > SELF_EVIDENT

    @property
    def is_in_shape(self) -> bool:
        """Whether the column's shape shows it beyond doubt, and is not just a population's."""
        verdict = self.verdict
        is_mainly_shape = self.is_final or verdict.gain_alone > verdict.gain / 2
        return is_mainly_shape and verdict.is_beyond_doubt

    @property
    def chance(self) -> float:
        """For one that was not taken. Where the rows cannot decide, it is even."""
        return min(float(expit(self.verdict.lenient_odds)), 0.5)


@dataclass
class Admission:
    """The findings that are `taken`, those left as `doubts`, and those `waiting` for a round."""

    associations: Array
    taken: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)
    waiting: int = 0

    def decide(self, findings: Sequence[Finding], earlier: Collection[int]) -> "Admission":
        """Doubtful faults in the `earlier` columns are no echoes, and need not wait."""
        new: list[Finding] = []
        for found in _ranked(findings):
            if any(found.columns & other.columns for other in self.taken):
                continue
            if not self._is_convincing(found):
                self.doubts += [found] * (found.chance > _LEAST_DOUBT)
                continue
            if found.is_final or not found.columns <= set(earlier):
                if any(self._may_echo(found, stronger) for stronger in new):
                    self.waiting += 1
                    continue
                new.append(found)
            if found.fault.rate < 0.5:
                rate = significant(found.fault.rate * expit(found.verdict.odds), 3)
                found = replace(found, fault=replace(found.fault, rate=rate))
            self.taken.append(found)
        return self

    def _is_convincing(self, found: Finding) -> bool:
        # A broken tie whose likelier culprit is let off must not be blamed on another column.
        spared = [other for other in self.doubts if other.verdict.lenient_odds > 0]
        if not found.is_self_evident and any(self._is_entangled(found, other) for other in spared):
            return False
        return found.verdict.odds > ACCEPTED * (found.fault.rate < 0.5)

    def _may_echo(self, found: Finding, stronger: Finding) -> bool:
        is_entangled = self._is_entangled(found, stronger)
        if found.is_final:
            return is_entangled or not found.is_far
        return (is_entangled or stronger.fault.rate > 0.5) and not found.is_self_evident

    def _is_entangled(self, one: Finding, other: Finding) -> bool:
        ties = (self.associations.item(a, b) for a in one.columns for b in other.columns)
        return max(ties) > _ENTANGLED and not one.columns & other.columns


def _ranked(findings: Sequence[Finding]) -> list[Finding]:
    """The strongest first. A fault that explains each of several columns counts for them all."""
    own: dict[int, float] = {}
    for found in findings:
        if len(found.columns) == 1:
            own.setdefault(min(found.columns), max(found.verdict.gain, 0))

    def strength(found: Finding) -> float:
        parts = [own.get(at, 0) for at in found.columns]
        return max(found.verdict.gain, sum(parts) if found.verdict.gain >= max(parts) else -np.inf)

    return sorted(findings, key=strength, reverse=True)
