"""Which columns one round searches, and for which kinds of fault."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from rda_core import registry
from rda_core.detection.admission import Finding
from rda_core.detection.evidence import Evidence
from rda_core.detection.pooling import SELF_EVIDENT, Case
from rda_core.detection.setting import Setting
from rda_core.detection.trials import ColumnTrial, RowTrial
from rda_core.faults.base import CellFault, Fault, RowFault
from rda_core.faults.suspect import Suspect

Kind = TypeVar("Kind", bound=Fault)

LEAST_ROWS = 10
# Past this many faulty columns, the search keeps to the kinds of fault that they show.
MANY = 16
# In nats: the suspicion from which a number is searched, and one that has a fault already.
_SUSPECT, _STILL_SUSPECT = 3.0, 10.0


@dataclass
class Inquiry:
    """One round's `trials`, under the `settled` faults and the `open` findings.

    In the first round, one fault in most rows, or many faults, make every other column look false.
    The numbers whose own shape shows nothing are then `postponed`.
    """

    setting: Setting
    trials: Mapping[int, ColumnTrial]
    settled: Sequence[Fault]
    open: Mapping[int, Finding]
    distrusted: Collection[int]
    postponed: list[int] = field(default_factory=list)

    def cases(self, is_first: bool) -> dict[int, Case]:
        """The most suspect columns go first, since they tell the others what to look for."""
        shown = {at: type(found.fault) for at, found in self.open.items()}
        cases, is_swept = {}, False
        for trial in self._ranked():
            at, is_number = trial.column, trial.suspect.sent.is_number
            is_searched = self._is_searched(trial)
            is_clouded = is_first and is_number and (is_swept or len(shown) > MANY)
            if is_searched and is_clouded and trial.selection < SELF_EVIDENT:
                self.postponed.append(at)
                is_searched = False
            cases[at] = Case(
                trial.selection,
                self._evidence(trial, self._usual(shown) if is_number else ())
                if is_searched
                else [],
                is_number,
                self.setting.withheld[at],
                at in self.distrusted and not trial.known,
                at in self.open and self.open[at].verdict.odds > SELF_EVIDENT,
            )
            verdict = None if at in shown else cases[at].verdict(drift=0)
            if verdict and verdict.is_beyond_doubt:
                shown[at] = type(verdict.evidence.proposal.fault)
                is_swept |= verdict.rate > 0.5 and verdict.evidence.lead[1].max() > SELF_EVIDENT
        return cases

    def row_findings(self, drift: int, is_shape_pending: bool) -> Iterator[Finding]:
        """While a fault that shows in a column's shape is pending, broken ties prove nothing."""
        setting, trials = self.setting, self.trials
        suspects = {
            trial.column: trial.suspect
            for trial in self._ranked()
            if trial.suspicion > _SUSPECT and trial.column not in setting.posterior.repairs.by_cell
        }
        if not any(trials[at].is_suspect(_SUSPECT) for at in suspects):
            return
        for kind in _kinds(RowFault):  # type: ignore[type-abstract]
            if is_shape_pending and kind.keeps_shapes:
                continue
            mended = {name for f in self.settled if type(f) is kind for name in f.columns}
            for proposal in kind.propose(setting.tested, suspects):
                columns = setting.posterior.corruption.positions(proposal.fault)
                # A row's likelihood leaves out its own cells' faults, so it would claim those too.
                is_sound = all(at in trials and not trials[at].known for at in columns)
                if is_sound and mended.isdisjoint(proposal.fault.columns):
                    trial = RowTrial(setting, [trials[at] for at in columns])
                    case = Case(trial.trial.selection, [trial.weigh(proposal)])
                    if verdict := case.verdict(drift):
                        yield Finding.of(trial, verdict)

    def _ranked(self) -> list[ColumnTrial]:
        return sorted(self.trials.values(), key=lambda trial: -trial.suspicion)

    def _is_searched(self, trial: ColumnTrial) -> bool:
        if trial.column in self.open:
            return True
        if trial.known:
            return trial.is_suspect(_STILL_SUSPECT)
        # Levels are quick to search, and a common cause may show in no column alone.
        is_routine = not trial.suspect.sent.is_number or len(self.open) > MANY
        return is_routine or trial.column in self.distrusted or trial.is_suspect(_SUSPECT)

    def _usual(self, shown: Mapping[int, type]) -> set[type]:
        """The kinds of fault that numbers often have, once many columns have `shown` theirs."""
        columns = self.setting.batch.columns
        kinds = [kind for at, kind in shown.items() if columns[at].kind == "number"]
        if len(shown) <= MANY or len(kinds) < MANY / 3:
            return set()
        return {kind for kind, count in Counter(kinds).items() if count > len(kinds) / 5}

    def _evidence(self, trial: ColumnTrial, usual: Collection[type]) -> list[Evidence]:
        """For any `usual` kinds of fault, and for the others if those explain too little."""
        suspect, found = trial.suspect, self.open.get(trial.column)
        mended = {type(fault) for fault in self.settled if suspect.sent.name in fault.columns}
        has_cells = len(suspect.sample.values) >= LEAST_ROWS / 2
        kinds = [
            kind
            for kind in _kinds(CellFault)  # type: ignore[type-abstract]
            if (has_cells or kind.reads_labels) and kind not in mended
        ]
        likely = [k for k in kinds if not usual or k in usual or (found and type(found.fault) is k)]
        evidence = [trial.weigh(each) for kind in likely for each in kind.propose(suspect)]
        explained = max((each.given.max() for each in evidence), default=0)
        if usual and explained < trial.suspicion and trial.is_suspect(_SUSPECT):
            others = (kind for kind in kinds if kind not in likely)
            evidence += [trial.weigh(each) for kind in others for each in kind.propose(suspect)]
        return evidence


def evident(setting: Setting, judged: list[int]) -> Iterator[Fault]:
    """The faults of these columns that need no weighing."""
    for at in judged:
        sent = setting.batch.sent(at)
        low, high = sent.marginal.bounds
        if ((sent.values < low) | (sent.values > high)).any():
            for kind in _kinds(CellFault):  # type: ignore[type-abstract]
                yield from kind.evident(Suspect(sent, sent.marginal.alone))


def _kinds(base: type[Kind]) -> list[type[Kind]]:
    return [kind for kind in _loaded(registry.installed()) if issubclass(kind, base)]


@lru_cache(maxsize=1)
def _loaded(plugins: registry.Registry) -> list[type[Fault]]:
    return [plugins.load("fault", name) for name in plugins.names("fault")]
