"""Whether rows still have the faults that were learned or declared, and no others."""

from dataclasses import dataclass, replace

import numpy as np

from rda_core.detection.admission import Finding
from rda_core.detection.evidence import Likelihood
from rda_core.detection.inquiry import LEAST_ROWS
from rda_core.detection.search import Detection, detect
from rda_core.detection.selection import selection_gain
from rda_core.detection.setting import Setting
from rda_core.detection.trials import ColumnTrial, trial_of
from rda_core.faults.base import CellFault, Fault, Proposal
from rda_core.protocols import Array
from rda_core.restoration.corruption import is_undone, undo
from rda_core.restoration.posterior import Posterior
from rda_core.table.schema import Reading
from rda_core.threads import single_threaded

# In nats: the lead that makes a change likely, and one that makes it plain.
_LIKELY, PLAIN = 4.0, 12.0
# Below this rate, a new fault is a few stray cells.
_LEAST_RATE = 0.03


@dataclass(frozen=True)
class Change:
    """A fault that has appeared or gone.

    One that `is_plain` could not be the work of any truthful shift, or of the rows' order. One
    that is not `is_sure` fits no better than such a shift.
    """

    fault: Fault
    has_gone: bool
    is_sure: bool
    is_plain: bool


@single_threaded()
def changes(before: Setting, excess: Array) -> tuple[list[Change], Detection]:
    """The changes in shuffled rows, and the faults that those rows have now.

    `excess` is each column's `surprise`, beyond what the rows at `adapt` gave.
    """
    posterior, reading = before.posterior, before.reading
    if len(reading.rows) < LEAST_ROWS:
        return [], Detection(posterior)
    found, kept, borne_out = [], posterior, _borne_out(before)
    for fault in (fault for fault in posterior.corruption.faults if fault not in borne_out):
        lead, lenient = refutation(kept, reading, fault)
        if lenient > _LIKELY:
            # Under a fault in a minority of rows, a value is presumed true anyway.
            found.append(Change(fault, True, lead > _LIKELY, lead > PLAIN and fault.rate > 0.5))
            kept = kept.without(fault)
        elif _is_idle(kept, reading, fault):
            found.append(Change(fault, True, True, False))
    # A column that surprises less than it did at `adapt` has no new fault.
    now = detect(before.under(kept), spared=np.flatnonzero(excess < 0).tolist())
    setting = before.under(now.posterior)
    found += [
        Change(each.fault, False, True, _is_plain(each, setting, now.has_moved))
        for each in now.findings
        if each.fault.rate > _LEAST_RATE
    ]
    weighed = [*kept.corruption.faults, *(each.fault for each in now.findings)]
    found += [
        Change(f, False, True, False)
        for f in now.posterior.corruption.faults
        if f not in weighed and _share_changed(now.posterior, reading, f) > _LEAST_RATE
    ]
    found += [
        Change(f.fault, False, False, False) for f in now.doubts if f.verdict.lenient_odds > 0.0
    ]
    return found, now


def _borne_out(setting: Setting) -> list[CellFault]:
    """The doubtful faults that make their cells likelier, found in one pass over the rows."""
    by_cell, kept = setting.posterior.repairs.by_cell, []
    for trial in ColumnTrial.of(setting, by_cell, setting.posterior.corruption.faults):
        sent, given = trial.suspect.sent, trial.given
        for fault in trial.known:
            without = replace(trial, known=tuple(f for f in trial.known if f != fault))
            ratio = trial.suspect.density(sent, given) / without.suspect.density(sent, given)
            if np.log(ratio[~np.isnan(sent.values)]).sum() > 0:
                kept.append(fault)
    return kept


def refutation(posterior: Posterior, reading: Reading, fault: Fault) -> tuple[float, float]:
    """The log Bayes factors for a fault's absence: the one test, with the two sides exchanged.

    The second gives the fault no benefit of the doubt.
    """
    setting = Setting(posterior.without(fault), reading)
    if not fault.is_refutable or _is_needed(setting, fault):
        return -np.inf, -np.inf
    columns, cells = posterior.corruption.positions(fault), trial_of(setting, fault)
    trial, rate = cells.trial, min(fault.rate, 1 - 1e-4)
    if len(trial.true.alone) < LEAST_ROWS:
        return -np.inf, -np.inf
    parts = zip(trial.true, cells.false(fault), strict=True)  # type: ignore[arg-type]
    faulty = Likelihood(*((1 - rate) * true + rate * false for true, false in parts))
    selection = _selection_left(Setting(posterior, reading), columns)
    reverse = replace(trial, true=faulty, selection=selection, unfollowed=np.zeros(2), is_far=False)
    evidence = reverse.weigh(Proposal(fault, rates=(1, 1)), trial.true)
    drift = setting.drift(columns)
    return float(evidence.lead[drift, -1]), float(
        evidence.given[drift, -1] if evidence.lenient[drift, -1] > -_LIKELY else -np.inf
    )


def _is_needed(setting: Setting, fault: Fault) -> bool:
    """Whether most cells of a column can be read only under this fault."""
    if not is_undone(fault, setting.batch):
        return False
    sent = setting.batch.rows[:, setting.posterior.corruption.positions(fault)]
    return bool((np.isnan(sent).mean(0) - np.isnan(undo(fault, setting.batch)).mean(0)).max() > 0.5)


def _selection_left(setting: Setting, columns: list[int]) -> float:
    """How far the repaired columns are from their shape in training: their `selection_gain`."""
    posterior, rows = setting.posterior, setting.tested.rows.copy()
    for at in set(columns) & set(posterior.repairs.by_cell):
        present = ~np.isnan(rows[:, at])
        belief = posterior.belief(at, rows[present, at], posterior.profile.marginals[at].alone)
        rows[present, at] = belief.quantiles(np.random.default_rng(0).random((1, present.sum())))[0]
    return max(
        selection_gain(posterior.profile.marginals[at], rows[:, at], setting.weight)
        for at in columns
    )


def _share_changed(posterior: Posterior, reading: Reading, fault: Fault) -> float:
    """The share of rows that undoing the fault changes."""
    others = posterior.without(fault).repairs
    batch = others.batch(others.undo(reading, is_blind=True), reading)
    sent, undone = batch.rows[:, posterior.corruption.positions(fault)], undo(fault, batch)
    return float(((sent != undone) & ~(np.isnan(sent) & np.isnan(undone))).any(1).mean())


def _is_idle(posterior: Posterior, reading: Reading, fault: Fault) -> bool:
    """Whether a fault of names or labels finds none of them any more."""
    reads_labels = getattr(fault, "reads_labels", False) and fault in posterior.repairs.undone
    has_cells = ~np.isnan(reading.rows[:, posterior.corruption.positions(fault)]).all()
    return bool(reads_labels and has_cells and not _share_changed(posterior, reading, fault))


def _is_plain(found: Finding, setting: Setting, has_moved: bool) -> bool:
    """Whether no truthful shift, and no order of the rows, could have given this finding.

    A sorted table's chunks are narrow in some columns, and the profile is least exact there.
    """
    if found.verdict.odds < PLAIN:
        return False
    columns, rows = sorted(found.columns), setting.reading.rows
    is_constant = np.fmax.reduce(rows) == np.fmin.reduce(rows)
    has_varied = [each.alone.chances.max() < 0.9 for each in setting.posterior.profile.marginals]
    constants = (is_constant & has_varied).sum()
    is_lossless = (
        found.fault in setting.posterior.repairs.undone
        and not np.isnan(setting.batch.rows[:, columns]).all()
    )
    if (has_moved or constants > 1) and not is_lossless:
        return False
    return (
        found.verdict.gain - found.verdict.gain_alone > PLAIN
        or _selection_left(setting, columns) < PLAIN
    )
