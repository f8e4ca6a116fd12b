"""Finding each origin's own faults in a table that several sites, clients or apps have sent.

A search for each origin would be slow, and a small one says little. So a fault that is found in
the pooled rows, or at any one origin, is offered to the others, where it needs no search and less
evidence. Each origin still has to show it in its own rows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rda_core.detection.evidence import RATES, K
from rda_core.detection.pooling import Case
from rda_core.detection.sampling import join, searched, take
from rda_core.detection.screen import SURPRISING, surprise
from rda_core.detection.search import Detection, detect, evident
from rda_core.detection.setting import Setting
from rda_core.detection.trials import ColumnTrial, trial_of
from rda_core.faults.base import CellFault, Fault, Proposal, significant
from rda_core.faults.preimages import likelihood
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.restoration.corruption import undo
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading
from rda_core.threads import single_threaded

# The log prior odds that an origin shares another's fault: in all its rows, or at any one rate.
_SHARED = np.log(np.where(RATES == 1, K("SHA", 0.05), K("SHA", 0.05) / 50))
# In nats: an origin is tested for a fault from this rough gain on.
_WORTH_TESTING = 3.0
_SCREENED_ROWS = 12_000
# With no more origins than this, each is searched whatever the screen says.
_FEW_ORIGINS = 8


@single_threaded()
def detect_by(
    starts: Sequence[Posterior], samples: Sequence[Reading], distrusted: Collection[int]
) -> list[Detection]:
    """From each origin's declared faults and its shuffled rows."""
    profile = starts[0].profile
    readings = [searched(profile, sample) for sample in samples]
    each = _Origins([Detection(start) for start in starts], readings)
    pooled = detect(each.plain, searched(profile, each.repaired(range(len(starts)))[0]), distrusted)
    every = list(range(len(starts)))
    for fault in (*pooled.posterior.corruption.faults, *(found.fault for found in pooled.doubts)):
        each.offer(fault, every)
    scores = each.surprises(every)
    if len(starts) <= _FEW_ORIGINS or distrusted:
        scores += np.inf
    for _ in track(every, "Looking at each origin"):
        if scores[at := int(scores.argmax())] < SURPRISING:
            break
        before = each.found[at].posterior.corruption.faults
        each.found[at], scores[at] = (
            detect(each.found[at].posterior, readings[at], distrusted),
            -np.inf,
        )
        for fault in each.found[at].posterior.corruption.faults[len(before) :]:
            takers = each.offer(fault, [other for other in every if other != at])
            if waiting := [other for other in takers if SURPRISING <= scores[other] < np.inf]:
                scores[waiting] = each.surprises(waiting)
    return each.found


@dataclass
class _Origins:
    found: list[Detection]
    readings: list[Reading]

    @property
    def plain(self) -> Posterior:
        return self.found[0].posterior.with_faults(())

    def repaired(self, origins: Collection[int]) -> tuple[Reading, Array]:
        """Some rows of each of these origins with their sure faults undone, and each row's origin."""
        most = max(_SCREENED_ROWS // len(origins), 50)
        parts = [take(self.readings[at], slice(most)) for at in origins]
        rows = [
            self.found[at].posterior.repairs.undo(part, is_blind=True)
            for at, part in zip(origins, parts, strict=True)
        ]
        order = np.random.default_rng(0).permutation(sum(map(len, rows)))
        joined = replace(join(parts), rows=np.vstack(rows))
        return take(joined, order), np.repeat(np.arange(len(rows)), list(map(len, rows)))[order]

    def surprises(self, origins: Collection[int]) -> Array:
        reading, group = self.repaired(origins)
        return np.asarray(surprise(Setting(self.plain, reading), group).max(1))

    def offer(self, fault: Fault, origins: Sequence[int]) -> list[int]:
        """Give the fault to each origin whose own rows bear it out. Returns those origins."""
        takers = []
        origins = [at for at in origins if not _has_kind(self.found[at].posterior, fault)]
        for at, gain in zip(origins, self._rough_gains(fault, origins), strict=True):
            posterior = self.found[at].posterior
            if gain > _WORTH_TESTING and (own := _borne_out(posterior, self.readings[at], fault)):
                faults = (*posterior.corruption.faults, own)
                self.found[at] = replace(self.found[at], posterior=posterior.with_faults(faults))
                takers.append(at)
        return takers

    def _rough_gains(self, fault: Fault, origins: Sequence[int]) -> Array:
        """Each origin's gain in likelihood, from one pass over them all."""
        if not origins:
            return np.empty(0)
        reading, group = self.repaired(origins)
        setting = Setting(self.plain, reading)
        cells = trial_of(setting, fault)
        if isinstance(cells, ColumnTrial) and isinstance(fault, CellFault):
            sent = cells.suspect.sent
            false = likelihood(fault.preimages(sent), cells.given)
            ratio = np.where(np.isnan(sent.values), 1, false / cells.given.density(sent.values))
            if fault.reads_labels:
                ratio[np.isnan(sent.values) > np.isnan(undo(fault, setting.batch)[:, 0])] = 100
        else:
            ratio = cells.false(fault).given / cells.trial.true.given  # type: ignore[arg-type]
        rates = (0.999, 0.3, 0.05, min(fault.rate, 0.999))
        return np.asarray(
            np.max([np.bincount(group, np.log1p(rate * (ratio - 1))) for rate in rates], axis=0)
        )


def _has_kind(posterior: Posterior, fault: Fault) -> bool:
    return any(
        type(own) is type(fault) and own.columns == fault.columns
        for own in posterior.corruption.faults
    )


def _borne_out(posterior: Posterior, reading: Reading, fault: Fault) -> Fault | None:
    """The fault at an origin's own rate, if that origin has it."""
    setting = Setting(posterior, reading)
    if any(fault == own for own in evident(setting, posterior.corruption.positions(fault))):
        return fault
    cells = trial_of(setting, fault)
    evidence = cells.weigh(Proposal(fault))
    drift = int(setting.moved(posterior.corruption.positions(fault)) > 0.1)
    verdict = Case(cells.trial, [evidence]).verdict(drift, _SHARED)
    if verdict is None or verdict.odds < K("BOR", 2.0):
        return None
    return cells.fitted(fault, significant(verdict.rate, 3))  # type: ignore[arg-type]
