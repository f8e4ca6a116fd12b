"""The report's finding for each column."""

import numpy as np

from rda_core.detection.survey import Survey
from rda_core.detection.units import describe_ratio, unit_ratio
from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array
from rda_core.report.findings import ColumnFinding
from rda_core.report.support import column_shift
from rda_core.table.codes import is_code

_LISTED = 5
_LARGE_SHIFT = 0.2


def column_findings(found: Survey, costs: Array, outside: Array) -> tuple[ColumnFinding, ...]:
    """In the order of the training header. `outside` is each column's share of far-out cells."""
    schema = found.schema
    unused = {name: f"left out: {reason}" for name, reason in schema.left_out.items()}
    unused |= {name: f"a copy of {original}" for name, original in schema.copies.items()}
    findings = {name: ColumnFinding(name, use) for name, use in unused.items()}
    blanked = found.posterior.blank(found.rows)
    for at, column in enumerate(schema.columns):
        findings[column.name] = _finding(found, at, blanked[:, at], costs[at], outside[at])
    return tuple(findings[name] for name in schema.names)


def _finding(found: Survey, at: int, blanked: Array, cost: float, outside: float) -> ColumnFinding:
    column, repairs = found.schema.columns[at], found.posterior.repairs
    sent, cells = found.reading.rows[found.order, at], found.rows[:, at]
    marginal, present = found.posterior.profile.marginals[at], ~np.isnan(sent) | ~np.isnan(cells)
    faults = [fault for fault in repairs.corruption.faults if column.name in fault.columns]
    is_changed = present & (blanked != sent) & (column.name not in found.reading.absent)
    changed = is_changed.sum() / max(present.sum(), 1)
    doubtful = min(sum(fault.rate for fault in faults if fault in repairs.doubtful), 1)
    shift = column_shift(marginal, cells)
    unseen = found.unseen.get(column.name)

    said = ["absent, so inferred from the other columns"] if column.name in found.absent else []
    low, high = marginal.bounds
    impossible = sent[np.isnan(blanked) & ((sent < low) | (sent > high))]
    quoted = f" ({_name_values(impossible)})" if len(impossible) and not column.is_discrete else ""
    if len(impossible):
        said.append(f"{len(impossible) / present.sum():.1%} impossible{quoted}, so missing")
    said += [str(fault.at(None)).removeprefix(f"{column.name} ") for fault in faults]
    ratio = unit_ratio(marginal, cells) if isinstance(marginal, NumberMarginal) else None
    if ratio and not faults:
        said.append(f"{describe_ratio(ratio)} its training scale, perhaps a change of unit")
    if outside > 0.01:
        said.append(f"{outside:.0%} outside the training range, kept as given")
    elif not said and shift > _LARGE_SHIFT + 1 / np.sqrt(max(present.sum(), 1)):
        said.append("distributed differently; kept as given, for nothing shows it to be false")
    return ColumnFinding(
        name=column.name,
        use=column.kind,
        absent=column.name in found.absent,
        missing_rate=float(1 - present.mean()),
        false_rate=float(changed + (1 - changed) * doubtful),
        unseen=unseen.total() if unseen else 0,
        unseen_levels=tuple(level for level, _ in unseen.most_common(_LISTED)) if unseen else (),
        shift=shift,
        cost=float(cost),
        finding="; ".join(said),
        quoted="" if is_code(impossible).all() else quoted,
    )


def _name_values(values: Array) -> str:
    distinct, counts = np.unique(values, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:3]]
    return ", ".join(f"{value:.4g}" for value in commonest) + (", ..." if len(distinct) > 3 else "")
