"""Alternating between what the rows say about each cell, and what that says about each column."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from rda_core.detection.admission import Admission, Finding
from rda_core.detection.inquiry import LEAST_ROWS, MANY, Inquiry, evident
from rda_core.detection.pooling import SELF_EVIDENT, Case, pool
from rda_core.detection.setting import Setting
from rda_core.detection.trials import ColumnTrial
from rda_core.faults.base import Fault
from rda_core.profile.marginals import WILD
from rda_core.progress import track
from rda_core.restoration.posterior import Posterior
from rda_core.threads import single_threaded

_MOST_ROUNDS = 10
# The log odds from which a fault, among many, does not wait for a round of its own.
_CLEAR = 8.0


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
    if 0 < len(search.open) <= MANY:
        doubts, faulty = search.doubts, list(search.open)
        search.settle(search.open.values())
        search.run_round(faulty, is_second_look=True)
        search.doubts = doubts
    findings = (*search.final, *search.open.values())
    posterior = _with_tails(search.current, judged)
    return Detection(posterior, findings, tuple(search.doubts), bool(search.drift))


@dataclass
class _Search:
    """`settled` faults stay, and the `open` findings are weighed again in each round.

    Among many faults, one that is `sure` under the others keeps its case instead.
    """

    start: Setting
    distrusted: Collection[int]
    settled: list[Fault]
    final: list[Finding] = field(default_factory=list)
    open: dict[int, Finding] = field(default_factory=dict)
    doubts: list[Finding] = field(default_factory=list)
    drift: int = 0
    is_first: bool = True
    sure: dict[int, Case] = field(default_factory=dict)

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
        before, has_many = self.open, len(self.open) > MANY
        inquiry = Inquiry(setting, trials, self.settled, before, self.distrusted)
        cases, self.is_first = inquiry.cases(self.is_first) | self.sure, False
        self.drift, verdicts = pool(
            [cases[at] for at in judged], self.drift if is_second_look else None
        )
        findings = [
            before[at] if at in self.sure else Finding.of(trials[at], verdict)
            for at, verdict in zip(judged, verdicts, strict=True)
            if verdict
        ]
        is_crowded = has_many or sum(found.is_self_evident for found in findings) > MANY
        is_pending = False
        if not is_crowded and not is_second_look:
            is_pending = any(f.is_in_shape and min(f.columns) not in before for f in findings)
            findings += inquiry.row_findings(self.drift, is_pending)
        clear = [min(f.columns) for f in findings if has_many and f.verdict.odds > _CLEAR]
        admission = Admission(setting.posterior.profile.associations)
        decided = admission.decide(findings, {*before, *clear})
        self.open = {min(found.columns): found for found in decided.taken if not found.is_final}
        self.settle(final := [found for found in decided.taken if found.is_final])
        self.doubts = decided.doubts
        self.sure = {
            at: replace(cases[at], is_faulty=True)
            for at, found in self.open.items()
            if has_many and len(self.open) > MANY and found.verdict.odds > SELF_EVIDENT
        }
        # Among many faulty columns, a few more or less hardly change what the rows say.
        changes = len(before.keys() ^ self.open.keys()) + decided.waiting
        return bool(final or inquiry.postponed) or is_pending or changes > 0.15 * len(self.open)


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
