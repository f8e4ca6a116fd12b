"""Finding each origin's own faults in a table that several sites, clients or apps have sent.

A search for each origin would be slow, and a small one says little. So a fault that is found in
the pooled rows, or at any one origin, is offered to the others, where it needs no search and less
evidence. Each origin still has to show it in its own rows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rda_core.detection.evidence import RATES
from rda_core.detection.inquiry import evident
from rda_core.detection.pooling import Case
from rda_core.detection.sampling import searched, take
from rda_core.detection.screen import SURPRISING, surprise
from rda_core.detection.search import Detection, detect
from rda_core.detection.setting import Setting
from rda_core.detection.trials import ColumnTrial, trial_of
from rda_core.faults.base import CellFault, Fault, Proposal, significant
from rda_core.faults.preimages import likelihood
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.restoration.corruption import is_undone, undo
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading
from rda_core.threads import single_threaded

# The log prior odds that an origin shares another's fault: in all its rows, or at any one rate.
_SHARED = np.log(np.where(RATES == 1, 0.1, 0.1 / 50))
# The log odds that it then needs, and the rough gain in nats from which it is tested at all.
_CONVINCING, _WORTH_TESTING = 2.0, 3.0
_SCREENED_ROWS, _LEAST_SCREENED = 6_000, 30
# Searching stops after this many origins in a row that show nothing new.
_PATIENCE = 3
# With no more origins than this, each is searched whatever the screen says.
FEW_ORIGINS = 8


@single_threaded()
def detect_by(
    starts: Sequence[Posterior],
    reading: Reading,
    rows: Sequence[Array],
    distrusted: Collection[int],
) -> list[Detection]:
    """From each origin's declared faults, and the positions of its `rows` in a shuffled order."""
    each, every = (
        _Origins(reading, rows, [Detection(start) for start in starts]),
        range(len(starts)),
    )
    mixed, _ = each.repaired(every)
    mixed = searched(each.plain.profile, mixed, np.arange(len(mixed.rows)))
    pooled = detect(Setting(each.plain, mixed), distrusted)
    offered = [*pooled.posterior.corruption.faults, *(found.fault for found in pooled.doubts)]
    # Until an origin has been searched, it takes only faults that leave no doubt.
    each.offer(offered, every, must_be_undone=True)
    is_few = len(starts) <= FEW_ORIGINS or bool(distrusted)
    scores, fruitless = np.full(len(starts), np.inf) if is_few else each.surprises(every), 0
    for _ in track(every, "Looking at each origin"):
        at = int(scores.argmax())
        if scores[at] < SURPRISING + np.log(len(starts)) or (fruitless >= _PATIENCE and not is_few):
            break
        before = each.found[at].posterior
        each.found[at], scores[at] = detect(Setting(before, each.sample(at)), distrusted), -np.inf
        found = each.found[at].posterior.corruption.faults[len(before.corruption.faults) :]
        new = [
            fault
            for fault in found
            if fault in each.found[at].posterior.repairs.undone or not _has_like(offered, fault)
        ]
        offered, fruitless = offered + new, 0 if new else fruitless + 1
        takers = each.offer(new, [other for other in every if other != at], must_be_undone=True)
        if waiting := [other for other in takers if np.isfinite(scores[other])]:
            scores[waiting] = each.surprises(waiting)
    each.offer(offered, every, must_be_undone=False)
    return each.found


@dataclass
class _Origins:
    reading: Reading
    rows: Sequence[Array]
    found: list[Detection]

    def __post_init__(self) -> None:
        self.plain = self.found[0].posterior.with_faults(())

    def sample(self, origin: int) -> Reading:
        return searched(self.plain.profile, self.reading, self.rows[origin])

    def repaired(self, origins: Sequence[int]) -> tuple[Reading, Array]:
        """Shuffled rows of these origins with their sure faults undone, and each row's origin."""
        most = max(_SCREENED_ROWS // len(origins), _LEAST_SCREENED)
        rows = [self.rows[at][:most] for at in origins]
        group = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        order = np.random.default_rng(0).permutation(len(group))
        sent, group = take(self.reading, np.concatenate(rows)[order]), group[order]
        alike, undone = defaultdict(list), sent.rows.copy()
        for index, at in enumerate(origins):
            alike[self.found[at].posterior.corruption].append(index)
        for corruption, indexes in alike.items():
            if corruption.faults:
                repairs, own = (
                    self.found[origins[indexes[0]]].posterior.repairs,
                    np.isin(group, indexes),
                )
                undone[own] = repairs.undo(take(sent, own), is_blind=True)
        return replace(sent, rows=undone), group

    def surprises(self, origins: Sequence[int]) -> Array:
        reading, group = self.repaired(origins)
        return np.asarray(surprise(Setting(self.plain, reading), group).max(1))

    def offer(
        self, faults: Sequence[Fault], origins: Sequence[int], must_be_undone: bool
    ) -> list[int]:
        """Give each origin the faults that its rows bear out, best first. Returns the takers."""
        if not faults or not origins:
            return []
        reading, group = self.repaired(origins)
        setting, takers = Setting(self.plain, reading), []
        gains = np.transpose(
            [_rough_gains(setting, fault, group, must_be_undone) for fault in faults]
        )
        for at, own in zip(origins, gains, strict=True):
            for index in np.argsort(-own)[: (own > _WORTH_TESTING).sum()]:
                posterior = self.found[at].posterior
                if _has_like(posterior.corruption.faults, faults[index]):
                    continue
                taken = _borne_out(posterior, self.sample(at), faults[index])
                if taken and (not must_be_undone or is_undone(taken, setting.batch)):
                    posterior = posterior.with_faults([*posterior.corruption.faults, taken])
                    self.found[at] = replace(self.found[at], posterior=posterior)
                    takers.append(at)
        return list(dict.fromkeys(takers))


def _rough_gains(setting: Setting, fault: Fault, group: Array, is_whole: bool) -> Array:
    """Each origin's gain in likelihood, from one pass over them all."""
    cells = trial_of(setting, fault)
    if isinstance(cells, ColumnTrial) and isinstance(fault, CellFault):
        sent = setting.batch.sent(cells.column)
        false = likelihood(fault.preimages(sent), cells.given)
        ratio = np.where(np.isnan(sent.values), 1, false / cells.given.density(sent.values))
        if fault.reads_labels:
            ratio[np.isnan(sent.values) > np.isnan(undo(fault, setting.batch)[:, 0])] = 100
    else:
        ratio = cells.false(fault).given / cells.trial.true.given  # type: ignore[arg-type]
    rates = (0.999,) if is_whole else (0.999, 0.3, min(fault.rate, 0.999))
    if not fault.is_refutable:
        return np.bincount(group, ratio > 1) * 100
    gains = [np.bincount(group, np.log1p(rate * (ratio - 1))) for rate in rates]
    return np.asarray(np.max(gains, axis=0))


def _has_like(faults: Iterable[Fault], fault: Fault) -> bool:
    return any(type(own) is type(fault) and own.columns == fault.columns for own in faults)


def _borne_out(posterior: Posterior, reading: Reading, fault: Fault) -> Fault | None:
    """The fault at an origin's own rate, if that origin has it."""
    setting, columns = Setting(posterior, reading), posterior.corruption.positions(fault)
    if not fault.is_refutable:
        return fault if any(type(own) is type(fault) for own in evident(setting, columns)) else None
    cells = trial_of(setting, fault)
    verdict = Case(cells.trial.selection, [cells.weigh(Proposal(fault))]).verdict(
        setting.drift(columns), _SHARED
    )
    if verdict is None or verdict.odds < _CONVINCING:
        return None
    return cells.fitted(fault, significant(verdict.rate, 3))  # type: ignore[arg-type]
