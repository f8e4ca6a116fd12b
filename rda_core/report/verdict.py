"""Whether the effects can be trusted, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rda_core.report.findings import Adaptation, Findings
from rda_core.table.frames import listing

Level = Literal["good", "caution", "bad"]
Reason = tuple[Level, str]

_LEVELS: tuple[Level, ...] = ("good", "caution", "bad")
_LISTED = 4
_HEADLINES = {
    "good": "The effects for these rows can be trusted as far as the model itself can.",
    "caution": "Use the effects for these rows with caution.",
    "bad": "Do not rely on the effects for these rows.",
}


@dataclass(frozen=True)
class Verdict:
    """`level` is that of the gravest of the `reasons`, which comes first."""

    level: Level
    headline: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.headline, *self.reasons])


def judge(report: Findings) -> Verdict:
    found = [*_changes(report), *_origins(report), *_doubts(report)]
    if report.adaptation is not None:
        found += _error(report.adaptation, bool(report.faults))
    found += [*_damage(report), *_population(report)]
    found.sort(key=lambda reason: -_LEVELS.index(reason[0]))
    level = found[0][0]
    return Verdict(level, _HEADLINES[level], tuple(sentence for _, sentence in found))


def percent(share: float) -> str:
    """Whole percents, but never 0% or 100% for a share that is neither."""
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def _grade(value: float, caution: float, bad: float) -> Level:
    return "bad" if value > bad else "caution" if value > caution else "good"


def _changes(report: Findings) -> Iterator[Reason]:
    for change in report.changes[:_LISTED]:
        matters = report.adaptation is None or change.cost > report.adaptation.material
        what = (
            f"it is no longer so that {change.fault}" if change.has_gone else f"now {change.fault}"
        )
        sure = "is" if change.chance == 1 else "may be"
        yield (
            "bad" if matters and change.chance == 1 else "caution",
            f"The adaptation {sure} stale: {what}. Adapt again.",
        )


def _origins(report: Findings) -> Iterator[Reason]:
    levels = {name: judge(own).level for name, own in report.by.items()}
    for level in _LEVELS[:0:-1]:
        if names := [name for name, own in levels.items() if own == level]:
            yield (
                "caution",
                f"The verdict is {level!r} at {listing(names, _LISTED)}; see their own reports.",
            )


def _doubts(report: Findings) -> Iterator[Reason]:
    """Those that could matter, each with the way to settle it."""
    if report.adaptation is None:
        weighty = [doubt for doubt in report.doubts if doubt.chance > 0.25]
    else:
        least = report.adaptation.material
        weighty = [doubt for doubt in report.doubts if doubt.chance**0.5 * doubt.cost > least]
    for doubt in weighty[:_LISTED]:
        yield (
            "caution",
            f"It may be that {doubt.fault}. A truthful shift fits too, so the values were kept. "
            f"Ask the sender, then pass known=[rda.faults.{doubt.code}] "
            f"or trust={list(doubt.columns)!r}.",
        )


def _error(adaptation: Adaptation, has_faults: bool) -> Iterator[Reason]:
    error, size, spread = adaptation.expected_error, adaptation.effect_rms, adaptation.effect_sd
    if error <= 1e-3 * size:
        left = "is left after the repairs" if has_faults else "was found"
        yield "good", f"No gap or false value {left} that moves the effects."
        return
    yield (
        _grade(error, 0.25 * size, 0.7 * size),
        f"Gaps and false values move a row's effect by about {error:.2g}, where the effects "
        f"themselves are about {size:.2g} in size.",
    )
    if error > max(1.05 * adaptation.expected_error_unadapted, 0.05 * size):
        yield (
            "caution",
            f"Method {adaptation.method!r} is expected to do worse here than no adaptation.",
        )
    if error > max(0.5 * spread, 0.05 * size):
        yield (
            "caution",
            f"The effects differ between rows by about {spread:.2g}, so a ranking of the rows is "
            "less sure than their average.",
        )


def _damage(report: Findings) -> Iterator[Reason]:
    used = [column for column in report.columns if column.is_used]
    missing = sum(column.missing_rate for column in used) / len(used)
    false = sum(column.false_rate * (1 - column.missing_rate) for column in used) / len(used)
    # With a model, the expected error already says how much these cells matter.
    level = "good" if report.adaptation else _grade(missing + false, 0.05, 0.5)
    if missing or false:
        found = f"about {percent(false)} hold false values" if false else "none was found false"
        yield level, f"{percent(missing)} of the cells are missing, and {found}."
    else:
        yield level, "No cell is missing, and none was found false."
    if absent := [column.name for column in used if column.absent]:
        yield "good" if report.adaptation else "caution", f"Absent columns: {listing(absent, 6)}."
    many = max(0.1 * report.runtime_rows, 2)
    if unknown := [column.name for column in used if column.unseen > many]:
        yield "caution", f"Many values in {listing(unknown, 6)} never occur in the training rows."


def _population(report: Findings) -> Iterator[Reason]:
    worth, trained = report.effective_sample_size, report.training_rows
    checks: list[Reason] = [
        (
            _grade(report.outside_support_rate, 0.1, 0.5),
            f"{percent(report.outside_support_rate)} of the rows lie outside the range of the "
            "training rows, where a model can only extrapolate.",
        ),
        (
            _grade(1 - report.overlap, 0.1, 0.5),
            f"For {percent(1 - report.overlap)} of the rows, an arm was almost never given to "
            "similar rows in training.",
        ),
        (
            "bad"
            if worth < min(30, 0.1 * trained)
            else "caution"
            if worth < 0.2 * trained
            else "good",
            f"The population has moved: the {trained:,} training rows are worth about "
            f"{worth:,.0f} for this one.",
        ),
    ]
    yield from (check for check in checks if check[0] != "good")
