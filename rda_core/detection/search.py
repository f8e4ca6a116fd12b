"""Alternating between what the rows say about each cell, and what that says about each column."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeVar

from rda_core import registry
from rda_core.detection.admission import SELF_EVIDENT, Admission, Finding
from rda_core.detection.evidence import Evidence
from rda_core.detection.pooling import Case, Verdict, pool
from rda_core.detection.setting import Setting
from rda_core.detection.trials import ColumnTrial, RowTrial
from rda_core.faults.base import CellFault, Fault, RowFault, significant
from rda_core.faults.suspect import Suspect
from rda_core.profile.marginals import WILD
from rda_core.progress import track
from rda_core.restoration.corruption import is_undone
from rda_core.restoration.posterior import Posterior
from rda_core.table.column import Column
from rda_core.threads import single_threaded

Kind = TypeVar("Kind", bound=Fault)

LEAST_ROWS = 10
_MOST_ROUNDS = 10
# In nats: the suspicion from which a number is searched, and one that has a fault already.
_SUSPECT, _STILL_SUSPECT = 3.0, 10.0
# Past this many faulty columns, the search keeps to the kinds of fault that they show.
_MANY = 16
# The log odds from which a fault is clear.
_CLEAR = 3.0


@dataclass(frozen=True)
class Detection:
    """The `posterior` under all faults, the `findings` among them, and the `doubts` not taken.

    `has_moved` says whether the population differs from that of training.
    """

    posterior: Posterior
    findings: tuple[Finding, ...] = ()
    doubts: tuple[Finding, ...] = ()
    has_moved: bool = False


@single_threaded()
def detect(
    setting: Setting, distrusted: Collection[int] = (), spared: Collection[int] = ()
) -> Detection:
    """Find the faults of shuffled runtime rows, beyond those that their posterior has."""
    posterior, reading = setting.posterior, setting.reading
    search = _Search(setting, distrusted, list(posterior.corruption.faults))
    dates = {at for at, column in enumerate(posterior.corruption.columns) if column.kind == "date"}
    judged = sorted(
        set(range(reading.rows.shape[1])) - {*dates, *spared, *posterior.corruption.trusted}
    )
    for _ in track(range(_MOST_ROUNDS), "Looking for false values"):
        if not (judged and search.run_round(judged)):
            break
    # A column may have a second fault.
    if 0 < len(search.open) <= _MANY:
        doubts, faulty = search.doubts, list(search.open)
        search.settle(search.open.values())
        search.run_round(faulty, is_second_look=True)
        search.doubts = doubts
    findings = (*search.final, *search.open.values())
    posterior = _with_tails(search.current, judged)
    return Detection(posterior, findings, tuple(search.doubts), bool(search.drift))


@dataclass
class _Search:
    """`settled` faults stay, and the `open` findings are weighed again in each round."""

    start: Setting
    distrusted: Collection[int]
    settled: list[Fault]
    final: list[Finding] = field(default_factory=list)
    open: dict[int, Finding] = field(default_factory=dict)
    doubts: list[Finding] = field(default_factory=list)
    drift: int = 0
    sure: dict[int, Case] = field(default_factory=dict)

    @property
    def has_many(self) -> bool:
        return len(self.open) > _MANY

    @property
    def current(self) -> Setting:
        faults = [*self.settled, *(found.fault for found in self.open.values())]
        return self.start.under(self.start.posterior.with_faults(faults))

    def settle(self, findings: Collection[Finding]) -> None:
        self.settled += [found.fault for found in findings]
        self.final += findings
        self.open = {at: found for at, found in self.open.items() if found not in self.final}

    def run_round(self, judged: list[int], is_second_look: bool = False) -> bool:
        """Weigh the columns under the faults found so far. Returns whether those changed."""
        setting = self.current
        if plain := [fault for fault in evident(setting, judged) if fault not in self.settled]:
            self.settled += plain
            return True
        if len(setting.reading.rows) < LEAST_ROWS:
            return False
        weighed = [at for at in judged if at not in self.sure]
        trials = {each.column: each for each in ColumnTrial.of(setting, weighed, self.settled)}
        cases = self._cases(trials) | self.sure
        self.drift, verdicts = pool(
            [cases[at] for at in judged], self.drift if is_second_look else None
        )
        findings = [
            self.open[at] if at in self.sure else _finding(trials[at], verdict)
            for at, verdict in zip(judged, verdicts, strict=True)
            if verdict
        ]
        before, is_deferred = self.open, False
        is_crowded = self.has_many or sum(found.is_self_evident for found in findings) > _MANY
        if not is_crowded and not is_second_look:
            is_deferred = any(f.is_in_shape and min(f.columns) not in before for f in findings)
            findings += self._row_findings(setting, trials, is_deferred)
        # Once many faults are allowed for, their echoes are too faint to keep a clear one waiting.
        clear = [min(f.columns) for f in findings if self.has_many and f.verdict.odds > _CLEAR]
        decided = Admission(setting.posterior.profile.associations).decide(
            findings, [*before, *clear]
        )
        self.open = {min(found.columns): found for found in decided.taken if not found.is_final}
        self.settle(final := [found for found in decided.taken if found.is_final])
        self.doubts = decided.doubts
        # Among many faults, one that was fitted under the others and is beyond doubt stays as it is.
        self.sure = {
            at: replace(cases[at], is_faulty=True)
            for at, found in self.open.items()
            if min(len(before), len(self.open)) > _MANY and found.verdict.odds > SELF_EVIDENT
        }
        # Among many faulty columns, a few more or less hardly change what the rows say.
        changes = len(before.keys() ^ self.open.keys()) + decided.waiting
        return bool(final) or is_deferred or changes > 0.15 * len(self.open)

    def _cases(self, trials: dict[int, ColumnTrial]) -> dict[int, Case]:
        """The most suspect columns go first, since they tell the others what to look for."""
        shown, cases = {at: type(found.fault) for at, found in self.open.items()}, {}
        for at in sorted(trials, key=lambda at: -trials[at].suspicion):
            usual = _usual_kinds(shown, self.start.posterior.corruption.columns)
            cases[at] = self._case(trials[at], usual)
            verdict = None if at in shown else cases[at].verdict(self.drift)
            if verdict and min(verdict.odds, verdict.gain_alone) > SELF_EVIDENT:
                shown[at] = type(verdict.evidence.proposal.fault)
        return cases

    def _case(self, trial: ColumnTrial, usual: Collection[type]) -> Case:
        at, sent = trial.column, trial.suspect.sent
        is_distrusted = at in self.distrusted and not trial.known
        is_searched = trial.is_suspect(_STILL_SUSPECT if trial.known else _SUSPECT)
        # Levels are quick to search, and a common cause may show in none of them alone.
        is_searched |= not trial.known and (not sent.is_number or self.has_many)
        is_searched |= is_distrusted or at in self.open
        return Case(
            trial.selection,
            self._evidence(trial, usual if sent.is_number else ()) if is_searched else [],
            sent.is_number,
            trial.setting.withheld[at],
            is_distrusted,
            at in self.open and self.open[at].verdict.odds > SELF_EVIDENT,
        )

    def _evidence(self, trial: ColumnTrial, usual: Collection[type]) -> list[Evidence]:
        """For the `usual` kinds of fault, and for the others if those leave the shape unexplained."""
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
        if explained < trial.suspicion and trial.is_suspect(_SUSPECT):
            others = (kind for kind in kinds if kind not in likely)
            evidence += [trial.weigh(each) for kind in others for each in kind.propose(suspect)]
        return evidence

    def _row_findings(
        self, setting: Setting, trials: dict[int, ColumnTrial], is_deferred: bool
    ) -> Iterator[Finding]:
        ranked = sorted(trials.values(), key=lambda trial: -trial.suspicion)
        suspects = {
            trial.column: trial.suspect
            for trial in ranked
            if trial.suspicion > _SUSPECT and trial.column not in setting.posterior.repairs.by_cell
        }
        is_searched = any(trials[at].is_suspect(_SUSPECT) for at in suspects)
        for kind in _kinds(RowFault) if is_searched else ():  # type: ignore[type-abstract]
            is_due = not (is_deferred and kind.keeps_shapes)
            for proposal in kind.propose(setting.tested, suspects) if is_due else ():
                columns = setting.posterior.corruption.positions(proposal.fault)
                is_new = not any(
                    type(f) is kind and set(f.columns) & set(proposal.fault.columns)
                    for f in self.settled
                )
                # A row's likelihood leaves out its own cells' faults, so it would claim those too.
                if is_new and all(at in trials and not trials[at].known for at in columns):
                    trial = RowTrial(setting, [trials[at] for at in columns])
                    if verdict := Case(trial.trial.selection, [trial.weigh(proposal)]).verdict(
                        self.drift
                    ):
                        yield _finding(trial, verdict)


def _usual_kinds(shown: Mapping[int, type], columns: Sequence[Column]) -> set[type]:
    """The kinds of fault that the numbers often have, once many columns have `shown` theirs."""
    kinds = [kind for at, kind in shown.items() if columns[at].kind == "number"]
    if len(shown) <= _MANY or len(kinds) < _MANY / 3:
        return set()
    return {kind for kind, count in Counter(kinds).items() if count > len(kinds) / 5}


def _with_tails(setting: Setting, judged: list[int]) -> Posterior:
    """The posterior, in which a wild value is true where a long tail leads up to it."""
    posterior, stretched = setting.posterior, []
    for at in set(judged) - set(posterior.repairs.by_cell):
        if (sent := setting.batch.sent(at)).is_number:
            beyond = sent.number.beyond(sent.values)
            if ((beyond > 1) & (beyond <= WILD)).sum() > 3 * max((beyond > WILD).sum(), 1):
                stretched.append(at)
    return replace(
        posterior, corruption=replace(posterior.corruption, stretched=tuple(sorted(stretched)))
    )


def _finding(trial: ColumnTrial | RowTrial, verdict: Verdict) -> Finding:
    fault = trial.fitted(verdict.evidence.proposal.fault, significant(verdict.rate, 3))  # type: ignore[arg-type]
    columns = frozenset(trial.setting.posterior.corruption.positions(fault))
    is_final = isinstance(fault, RowFault) or is_undone(fault, trial.setting.tested)
    return Finding(fault, verdict, columns, is_final, trial.trial.is_far)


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
