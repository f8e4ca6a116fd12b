"""The summary as tables of text, for a terminal, Markdown or a page."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from rda_core.bench.held_out import ENDINGS, MEASURES
from rda_core.bench.plan import UNADAPTED
from rda_core.bench.summary import has_note
from rda_core.population.influence import Interval
from rda_core.table.plain import printable

AVERAGE = "Error of the average effect"
_DISTANCE = "Distance from the clean answers"
_ENTRY = ["backbone", "method"]
_TIMES = {"fit_seconds": "fit", "adapt_seconds": "adapt", "predict_seconds": "predict"}


@dataclass(frozen=True)
class Table:
    """`labels` counts the leading columns that hold text; the others hold figures."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int

    def markdown(self) -> list[str]:
        """Lines that are aligned, so that they read as well in a terminal."""
        cells = [[_escaped(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        rule = ["-" * (w - 1) + ("-" if at < self.labels else ":") for at, w in enumerate(widths)]

        def line(row: list[str]) -> str:
            padded = (
                cell.ljust(widths[at]) if at < self.labels else cell.rjust(widths[at])
                for at, cell in enumerate(row)
            )
            return f"| {' | '.join(padded)} |"

        return [f"### {_escaped(self.title)}", "", *map(line, [cells[0], rule, *cells[1:]]), ""]


def markdown(title: str, tables: Sequence[Table]) -> list[str]:
    return [f"## {_escaped(title)}", "", *(line for table in tables for line in table.markdown())]


def sections(summary: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each data set under each corruption, with a title."""
    for (dataset, corruption), part in summary.groupby(["dataset", "corruption"], sort=False):
        yield f"{dataset}, corruption {corruption}", part


def error_name(part: pd.DataFrame) -> str:
    if part["root_pehe"].notna().any():
        return "Root-PEHE"
    has_gain = part["gain"].notna().any()
    return "Squared error, less the best constant effect's" if has_gain else _DISTANCE


def headline_tables(part: pd.DataFrame) -> list[Table]:
    """The error of each entry, whether it gives each row's effect or only the average."""
    tables = [*_error_tables(part), by_level(AVERAGE, part[part["error"].isna()], "average_error")]
    return [table for table in tables if table.rows]


def metric_tables(part: pd.DataFrame) -> list[Table]:
    tables = [
        *_error_tables(part),
        by_level(_DISTANCE, part[part["gain"].notna()], "clean_distance"),
        by_level(AVERAGE, part, "average_error"),
        by_level("Volatility: change from the in-sample error, %", part, "volatility"),
        by_level("Coverage of 90% intervals", part, "coverage"),
        means("CPU seconds", part, _TIMES),
    ]
    return [table for table in tables if table.rows]


def by_level(title: str, part: pd.DataFrame, metric: str, rows: Sequence[str] = _ENTRY) -> Table:
    """One metric as mean and standard error, with a column for each level."""
    part = part[part[metric].notna()]
    levels = sorted(part["level"].unique())
    lines = []
    for entry, found in _entries(part, rows):
        figures = map(figure, found[metric], found.get(f"{metric}_se", [None] * len(found)))
        at_level = dict(zip(found["level"], figures, strict=True))
        lines.append([*entry, *(at_level.get(level, "") for level in levels)])
    return Table(title, [*rows, *map(percent, levels)], lines, len(rows))


def means(
    title: str, part: pd.DataFrame, metrics: dict[str, str], rows: Sequence[str] = _ENTRY
) -> Table:
    """Several metrics, each averaged over the levels. `metrics` gives their headings."""
    part = part.dropna(subset=list(metrics), how="all")
    lines = [
        [*entry, *map(figure, found[list(metrics)].mean())] for entry, found in _entries(part, rows)
    ]
    return Table(title, [*rows, *metrics.values()], lines, len(rows))


def ranking(part: pd.DataFrame) -> Table:
    """At each level, the entries from the highest held-out gain down."""
    part = part[part["gain"].notna()].sort_values(["level", "gain"], ascending=[True, False])
    rows = [
        [
            *(percent(row["level"]), *(str(row[name]) for name in _ENTRY)),
            *(str(Interval(*(row[name + end] for end in ENDINGS))) for name in MEASURES),
        ]
        for _, row in part.iterrows()
    ]
    title = "Held-out scores, the best gain first, with one split's 95% intervals"
    return Table(title, ["level", *_ENTRY, *MEASURES], rows, 1 + len(_ENTRY))


def counted(title: str, results: pd.DataFrame, note: str) -> Table:
    """How many cells have each text in the column `note`."""
    header = ["dataset", *_ENTRY, note]
    counts = results[has_note(results, note)].groupby(header, sort=False).size()
    rows = [[*map(str, entry), str(count)] for entry, count in counts.items()]
    return Table(title, [*header, "cells"], rows, len(header))


def figure(mean: float, error: float | None = None) -> str:
    """About three significant digits, whatever the outcome's unit."""
    if pd.isna(mean):
        return ""
    size = max(abs(mean), 0 if pd.isna(error) else error or 0)
    decimals = sum(size < bound for bound in (100, 10, 1, 0.01)) if size else 0
    if 0 < size < 1e-3:
        return f"{mean:.1e}" + ("" if pd.isna(error) else f" ± {error:.0e}")
    return f"{mean:.{decimals}f}" + ("" if pd.isna(error) else f" ± {error:.{decimals}f}")


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def _error_tables(part: pd.DataFrame) -> list[Table]:
    adapted = part[part["method"] != UNADAPTED]
    if (ranked := ranking(part)).rows:
        gains = adapted.assign(difference=0 - adapted["difference"])
        return [ranked, by_level("Paired gain over the unadapted model", gains, "difference")]
    return [
        by_level(error_name(part), part, "error"),
        by_level("Paired difference from the unadapted model", adapted, "difference"),
    ]


def _entries(part: pd.DataFrame, rows: Sequence[str]) -> Iterator[tuple[list[str], pd.DataFrame]]:
    """Groups in the order in which each label first appears, so a backbone's rows stay together."""
    order = part.sort_values(list(rows), key=lambda labels: pd.Series(pd.factorize(labels)[0]))
    for entry, found in order.groupby(list(rows), sort=False):
        yield list(map(str, entry)), found


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(text))
