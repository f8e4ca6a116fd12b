"""The report's sentences and tables, which the terminal text and the page share."""

import math
from dataclasses import dataclass

from rda_core.report.findings import Adaptation, ColumnFinding, Findings
from rda_core.report.verdict import judge, percent
from rda_core.table.frames import listing

LIMITS = (
    "This report judges the runtime rows, not the model. It cannot see the model's own error on "
    "clean rows, confounders that training did not measure, or an effect that differs for the same "
    "kind of row in the new population."
)
_LISTED_ROWS, _MOST_FAULTS = 20, 60


@dataclass(frozen=True)
class Section:
    """`numbers` has the positions of the table's numeric columns."""

    title: str
    sentences: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    numbers: tuple[int, ...] = ()


def sections(report: Findings, most_columns: int | None = None) -> dict[str, Section]:
    """In reading order: first for the person who decides, then the technical part."""
    adaptation, found = report.adaptation, {}
    if report.faults:
        found["faults"] = _faults(report, most_columns or _MOST_FAULTS)
    if report.by:
        found["origins"] = _origins(report, most_columns)
    if adaptation is not None:
        found["action"] = _action(adaptation)
    found["columns"] = _columns(report, most_columns)
    found["notes"] = Section("Notes", (*report.notes, LIMITS))
    found["population"] = _population(report)
    if adaptation is not None:
        found["bound"] = _bound(adaptation)
        if losses := adaptation.discriminator_losses:
            found["losses"] = _losses(losses)
    return found


def opening(report: Findings) -> tuple[str, ...]:
    """What the effects are effects of, and how large they are."""
    adaptation = report.adaptation
    # A file of an earlier format does not say.
    if adaptation is None or not adaptation.effect_means:
        return ()
    outcome = repr(adaptation.outcome) if adaptation.outcome else "the outcome"
    arm = "arm " * adaptation.comparison[:1].isdigit()
    means = ", ".join(_figure(mean) for mean in adaptation.effect_means[:6])
    return (
        f"The effect of {arm}{adaptation.comparison} on {outcome}, from {adaptation.model}.",
        f"Over {report.runtime_rows:,} rows the mean effect is {means}, and the rows' own effects "
        f"lie about {_figure(adaptation.effect_sd)} around it.",
    )


def _faults(report: Findings, most: int) -> Section:
    sentences = [fault.sentence for fault in report.faults[:most]]
    if (rest := len(report.faults) - most) > 0:
        sentences.append(f"There are {rest:,} more, which the adapted model's `faults` lists.")
    return Section("Faults", tuple(sentences))


def _origins(report: Findings, most: int | None) -> Section:
    rows = []
    for name, own in report.by.items():
        faulty = [column.name for column in own.columns if column.false_rate > 0.02]
        mean = own.adaptation.effect_means[0] if own.adaptation else math.nan
        figures = f"{own.runtime_rows:,}", _figure(mean), _figure(own.expected_error)
        rows.append((str(name), judge(own).level, *figures, ", ".join(faulty[:6])))
    rows.sort(key=lambda row: (("bad", "caution", "good").index(row[1]), not row[-1]))
    rest = (
        (f"These are the worst {most} of {len(rows)}; the page has them all.",)
        if most and len(rows) > most
        else ()
    )
    header = "Origin", "Verdict", "Rows", "Mean effect", "Expected error", "False values in"
    return Section("Origins", rest, header, tuple(rows[:most]), (2, 3, 4))


def ranked(report: Findings) -> list[ColumnFinding]:
    """The columns in use, the costliest first, then the most damaged, then the most shifted."""

    def gravity(column: ColumnFinding) -> list[float]:
        figures = column.cost, column.missing_rate + column.false_rate, column.shift
        return [0 if math.isnan(figure) else -figure for figure in figures]

    return sorted((column for column in report.columns if column.is_used), key=gravity)


def _action(adaptation: Adaptation) -> Section:
    sentences = [f"The method is {adaptation.method!r}: it {adaptation.action}."]
    if adaptation.expected_error or adaptation.expected_error_unadapted:
        sentences.append(
            f"The expected error is {_figure(adaptation.expected_error)} with adaptation and "
            f"{_figure(adaptation.expected_error_unadapted)} without: the root mean square "
            "distance from what the model would say of the complete, true rows."
        )
    return Section("What was done", tuple(sentences))


def _columns(report: Findings, most: int | None) -> Section:
    used, width = ranked(report), 5 if report.adaptation else 4
    rows = []
    for column in used[:most]:
        said = [column.finding] if column.finding else []
        if column.unseen:
            examples = f" ({listing(column.unseen_levels)})" if column.unseen_levels else ""
            said.append(f"{column.unseen:,} unknown{examples}, so missing")
        rates = _share(column.missing_rate), _share(column.false_rate)
        figures = (column.name, *rates, _fixed(column.shift), _figure(column.cost))
        rows.append((*figures[:width], "; ".join(said)))
    sentences = ["Shift runs from 0, as in training, to 1, with no value in common."]
    if report.adaptation:
        sentences[0] += " Cost is how far the column's gaps and false values move the effects."
    if len(used) > len(rows):
        sentences.append(f"These are the worst {len(rows)} of {len(used)}; the page has them all.")
    if unused := [f"{c.name!r} ({c.use})" for c in report.columns if not c.is_used]:
        rest = f" and {len(unused) - most} more" if most and len(unused) > most else ""
        sentences.append(f"Not used: {', '.join(unused[:most])}{rest}.")
    header = (*("Column", "Missing", "False", "Shift", "Cost")[:width], "Finding")
    return Section("Columns", tuple(sentences), header, tuple(rows), tuple(range(1, width)))


def _population(report: Findings) -> Section:
    rows = [
        ("Classifier AUC", _fixed(report.auc), "0.5 if runtime rows look like training rows"),
        ("Non-I.I.D. Index", _fixed(report.non_iid_index), "0 if the two have the same means"),
        (
            "Effective sample size",
            f"{report.effective_sample_size:,.0f}",
            "what the training rows are worth for this population",
        ),
        (
            "Treatment overlap",
            _share(report.overlap),
            "needs the treatment" if math.isnan(report.overlap) else "rows that could get any arm",
        ),
        (
            "Outside the support",
            _share(report.outside_support_rate),
            "rows beyond the training range",
        ),
    ]
    sentences = [
        f"{report.runtime_rows:,} runtime rows against {report.training_rows:,} in training."
    ]
    if report.outside_support:
        positions = listing(report.outside_support, _LISTED_ROWS)
        sentences.append(f"The rows outside the support, counted from 0: {positions}.")
    return Section(
        "Technical: the population",
        tuple(sentences),
        ("Measure", "Value", "Meaning"),
        tuple(rows),
        (1,),
    )


def _bound(adaptation: Adaptation) -> Section:
    terms = {
        "factual_error": "Factual error",
        "arm_distance": "Distance between arms",
        "runtime_distance": "Distance between training and runtime",
    }
    stages = adaptation.before, adaptation.after
    rows = [(term, *(_figure(getattr(s, name)) for s in stages)) for name, term in terms.items()]
    sentence = (
        "By Theorem 1 of Wen et al., these terms bound the error on runtime rows, up to unknown "
        "factors. Lower is better."
    )
    return Section(
        "Technical: the error bound", (sentence,), ("Term", "Before", "After"), tuple(rows), (1, 2)
    )


def _losses(losses: tuple[float, ...]) -> Section:
    last = losses[-max(len(losses) // 10, 1) :]
    sentence = (
        f"Its loss began at {losses[0]:.2f} and ended near {sum(last) / len(last):.2f}. At 0.69 it "
        "cannot tell training encodings from runtime ones."
    )
    return Section("Technical: the discriminator", (sentence,))


def _figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _fixed(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.2f}"


def _share(value: float) -> str:
    return "-" if math.isnan(value) else percent(value)
