"""The report on a table from several origins: each one's own, and all of them together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rda_core.models.backbone import Backbone
from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.report.costs import try_out
from rda_core.report.findings import Adaptation, Bound, ColumnFinding
from rda_core.report.measure import Brief, measure, restore
from rda_core.report.part import Part
from rda_core.report.population import ROWS, Training
from rda_core.report.report import Report
from rda_core.table.frames import listing
from rda_core.threads import single_threaded

# Past this many origins, only the largest and some faulty ones get every figure.
_MOST_IN_FULL = 12
_BRIEF_ROWS = 40


@single_threaded()
def measure_by(parts: Sequence[Part], training: Training, model: Backbone) -> Report:
    def prominence(part: Part) -> tuple[bool, int]:
        return bool(part.found.posterior.corruption.faults), part.found.count

    ranked = sorted(parts, key=prominence, reverse=True)
    briefs = _briefs(ranked[_MOST_IN_FULL:], model)
    reports = [
        measure(part.found, training, model, part.method, briefs.get(part.name))
        for part in track(parts, "Reporting on each origin")
    ]
    counts = np.array([report.runtime_rows for report in reports])
    shares = counts / counts.sum()
    # Each origin gives its share of the rows that stand for the whole table.
    sizes = {part.name: math.ceil(ROWS * part.found.count / counts.sum()) for part in parts}
    sent = np.vstack([p.found.reading.rows[p.found.order[: sizes[p.name]]] for p in parts])
    drawn = [
        restore(alike[0].found.posterior, np.vstack([p.found.rows[: sizes[p.name]] for p in alike]))
        for alike in _alike(parts)
    ]
    named = {
        part.name: report
        for part, report in zip(parts, reports, strict=True)
        if part.name is not None
    }
    notes = [
        f"{note} This holds for {listing(n for n, r in named.items() if note in r.notes)}."
        for note in dict.fromkeys(n for r in named.values() for n in r.notes)
    ]
    if strangers := sum(part.found.count for part in parts if part.name is None):
        notes.append(f"{strangers:,} rows come from no known origin, and get no origin's repairs.")
    outside = [
        part.positions[list(report.outside_support)]
        for part, report in zip(parts, reports, strict=True)
    ]
    return Report(
        columns=tuple(
            _column(own, shares, parts) for own in zip(*(r.columns for r in reports), strict=True)
        ),
        training_rows=reports[0].training_rows,
        runtime_rows=int(counts.sum()),
        auc=training.auc(sent),
        non_iid_index=training.non_iid_index(sent),
        effective_sample_size=training.effective_sample_size(np.vstack(drawn)),
        overlap=_mean([report.overlap for report in reports], shares),
        outside_support=tuple(np.sort(np.concatenate(outside)).tolist()),
        outside_support_rate=_mean([report.outside_support_rate for report in reports], shares),
        notes=tuple(notes),
        adaptation=_adaptation([r.adaptation for r in reports if r.adaptation], shares),
        faults=tuple({f.sentence: f for report in reports for f in report.faults}.values()),
        doubts=tuple(doubt for report in reports for doubt in report.doubts),
        changes=tuple(change for report in reports for change in report.changes),
        origins=tuple(named),
        origin_reports=tuple(named.values()),
    )


def _briefs(parts: Sequence[Part], model: Backbone) -> dict[Any, Brief]:
    """A few rows cost nearly as much as many, so like origins' rows are answered together."""
    briefs: dict[Any, Brief] = {}
    for alike in _alike(parts):
        samples, posterior = [p.found.sample(_BRIEF_ROWS) for p in alike], alike[0].found.posterior
        sample = replace(
            samples[0],
            rows=np.vstack([each.rows for each in samples]),
            frame=pd.concat([each.frame for each in samples]),
        )
        starts = np.cumsum([len(each.rows) for each in samples[:-1]], dtype=int)
        restored = np.split(restore(posterior, posterior.repairs.undo(sample)), starts)
        tried = np.split(try_out(model, alike[0].method, posterior, sample), starts, axis=1)
        briefs |= {p.name: Brief(*own) for p, *own in zip(alike, restored, tried, strict=True)}
    return briefs


def _alike(parts: Sequence[Part]) -> list[list[Part]]:
    """Grouped by their faults and their method."""
    groups = defaultdict(list)
    for part in parts:
        groups[part.found.placed(None).posterior.corruption, id(part.method)].append(part)
    return list(groups.values())


def _column(
    findings: Sequence[ColumnFinding], shares: Array, parts: Sequence[Part]
) -> ColumnFinding:
    faulty = [
        p.name
        for p, own in zip(parts, findings, strict=True)
        if own.false_rate > 0.02 and p.name is not None
    ]
    said = {own.finding for own in findings}
    first, where = findings[0], f"false values at {listing(faulty, 6)}" * bool(faulty)
    return replace(
        first if len(said) == 1 else replace(first, finding=where, quoted=""),
        missing_rate=_mean([own.missing_rate for own in findings], shares),
        false_rate=_mean([own.false_rate for own in findings], shares),
        unseen=sum(own.unseen for own in findings),
        unseen_levels=tuple(
            dict.fromkeys(level for own in findings for level in own.unseen_levels)
        )[:5],
        shift=_mean([own.shift for own in findings], shares),
        cost=_mean([own.cost**2 for own in findings], shares) ** 0.5,
    )


def _adaptation(each: Sequence[Adaptation], shares: Array) -> Adaptation:
    def pooled(name: str) -> float:
        return float(_mean([getattr(own, name) ** 2 for own in each], shares) ** 0.5)

    def bound(stage: str) -> Bound:
        terms = zip(*(vars(getattr(own, stage)).values() for own in each), strict=True)
        return Bound(*(_mean(term, shares) for term in terms))

    means = np.array([own.effect_means for own in each])
    between = (shares @ (means - shares @ means) ** 2).mean()
    return replace(
        each[int(shares.argmax())],
        expected_error=pooled("expected_error"),
        expected_error_unadapted=pooled("expected_error_unadapted"),
        effect_sd=float(np.sqrt(pooled("effect_sd") ** 2 + between)),
        effect_rms=pooled("effect_rms"),
        effect_means=tuple((shares @ means).tolist()),
        before=bound("before"),
        after=bound("after"),
    )


def _mean(figures: Sequence[float], shares: Array) -> float:
    """Over the origins that have the figure."""
    is_known = ~np.isnan(figures)
    return (
        float(np.average(np.array(figures)[is_known], weights=shares[is_known]))
        if is_known.any()
        else float("nan")
    )
