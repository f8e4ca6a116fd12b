"""The report's sentence and picture for each fault."""

import numpy as np

from rda_core.detection.survey import Survey
from rda_core.faults.base import Fault, significant
from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array
from rda_core.report.findings import FaultFinding, Picture
from rda_core.table.limits import MIN_GROUP

_MOST_PICTURES, _MOST_LEVELS, _BINS = 12, 12, 30


def fault_findings(found: Survey, restored: Array, has_pictures: bool) -> tuple[FaultFinding, ...]:
    """`restored` has one posterior draw for each of the first rows of the survey's sample."""
    faults, sent = found.posterior.corruption.faults, found.sample(len(restored)).rows
    findings = []
    for index, fault in enumerate(faults):
        at, picture = found.posterior.corruption.positions(fault)[0], None
        if has_pictures and index < _MOST_PICTURES:
            picture = _picture(found, at, sent[:, at], restored[:, at])
        declared = ", as declared" if index < found.posterior.corruption.declared else ""
        findings.append(FaultFinding(f"{fault}{declared}; {_remedy(found, fault)}.", picture))
    return tuple(findings)


def _remedy(found: Survey, fault: Fault) -> str:
    if fault in found.posterior.repairs.doubtful:
        return "each row is averaged over what it may truly be"
    return fault.remedy()


def _picture(found: Survey, at: int, sent: Array, repaired: Array) -> Picture:
    column, marginal = found.schema.columns[at], found.posterior.profile.marginals[at]
    edges, labels = np.arange(min(len(column.levels), _MOST_LEVELS) + 1) - 0.5, column.levels
    if isinstance(marginal, NumberMarginal):
        usual = marginal.alone.quantiles(np.array([[0.005], [0.98]]))[:, 0]
        arrived = (
            np.quantile(sent[np.isfinite(sent)], [0.05, 0.95]) if np.isfinite(sent).any() else usual
        )
        low, high = min(usual[0], arrived[0]), max(usual[1], arrived[1])
        margin = significant(0.05 * (high - low) or marginal.scale, 1)
        edges = np.linspace((low // margin - 1) * margin, (high // margin + 2) * margin, _BINS + 1)

    def shares(cells: Array) -> tuple[float, ...]:
        counts = np.histogram(cells[np.isfinite(cells)], edges)[0]
        # A report gets saved, and a bin of few rows would describe them.
        return tuple(
            np.round(counts * (counts >= MIN_GROUP) / max(np.isfinite(cells).sum(), 1), 3).tolist()
        )

    training = np.round(np.diff(marginal.alone.below(edges[:, None])[:, 0]), 3)
    cuts, names = () if labels else tuple(edges.tolist()), tuple(map(str, labels[:_MOST_LEVELS]))
    return Picture(
        column.name, cuts, names, tuple(training.tolist()), shares(sent), shares(repaired)
    )
