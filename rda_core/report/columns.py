"""The report's finding for each column."""

import numpy as np

from rda_core.detection.survey import Survey
from rda_core.detection.units import describe_ratio, unit_ratio
from rda_core.profile.marginals import NumberMarginal
from rda_core.protocols import Array
from rda_core.report.report import ColumnFinding
from rda_core.report.support import column_shift

_LISTED = 5
_LARGE_SHIFT = 0.2


def column_findings(found: Survey, costs: Array, outside: Array) -> tuple[ColumnFinding, ...]:
    """In the order of the training header. `outside` is each column's share of far-out cells."""
    schema, nan = found.schema, float("nan")
    unused = {name: f"left out: {reason}" for name, reason in schema.left_out.items()}
    unused |= {name: f"a copy of {original}" for name, original in schema.copies.items()}
    findings = {
        name: ColumnFinding(name, use, False, nan, nan, 0, (), nan, nan, "")
        for name, use in unused.items()
    }
    blanked = found.posterior.blank(found.rows)
    for at, column in enumerate(schema.columns):
        findings[column.name] = _finding(found, at, blanked[:, at], costs[at], outside[at])
    return tuple(findings[name] for name in schema.names)


def _finding(found: Survey, at: int, blanked: Array, cost: float, outside: float) -> ColumnFinding:
    column, cells = found.schema.columns[at], found.rows[:, at]
    marginal = found.posterior.profile.marginals[at]
    faults = found.posterior.corruption.faults[at]
    present = ~np.isnan(cells)
    impossible = cells[present & np.isnan(blanked)]
    impossible_rate = len(impossible) / max(present.sum(), 1)
    false_rate = impossible_rate + (1 - impossible_rate) * sum(fault.rate for fault in faults)
    shift = column_shift(marginal, cells)
    unseen = found.unseen.get(column.name)
    # A value that occurs once may be one person's own, and a report gets saved.
    examples = [level for level, _ in unseen.most_common(_LISTED)] if unseen else []
    examples = [level for level in examples if unseen and unseen[level] > 1]

    said = ["absent, so inferred from the other columns"] if column.name in found.absent else []
    if len(impossible):
        said.append(f"{impossible_rate:.1%} impossible ({_name_values(impossible)}), so missing")
    said += [f"about {fault.rate:.0%} {fault.describe(marginal)}" for fault in faults]
    ratio = unit_ratio(marginal, cells) if isinstance(marginal, NumberMarginal) else None
    if ratio:
        said.append(f"{describe_ratio(ratio)} its training scale, perhaps a change of unit")
    if outside > 0.01:
        said.append(f"{outside:.0%} outside the training range, kept as given")
    elif not said and shift > _LARGE_SHIFT + 1 / np.sqrt(max(present.sum(), 1)):
        said.append("distributed differently; kept as given, for nothing shows it to be false")
    return ColumnFinding(
        name=column.name,
        use=column.kind,
        absent=column.name in found.absent,
        missing_rate=float(np.isnan(found.all_rows[:, at]).mean()),
        false_rate=float(false_rate),
        unseen=unseen.total() if unseen else 0,
        unseen_levels=tuple(examples),
        shift=shift,
        cost=float(cost),
        finding="; ".join(said),
    )


def _name_values(values: Array) -> str:
    distinct, counts = np.unique(values, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:3]]
    return ", ".join(f"{value:.4g}" for value in commonest) + (", ..." if len(distinct) > 3 else "")
