"""A benchmark's files: the tidy table, Markdown tables and a page with plots."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rda_core.bench import tables
from rda_core.bench.harm import harm_sections
from rda_core.bench.questions import question_tables
from rda_core.bench.summary import has_note, summarise
from rda_core.files import atomic_path
from rda_core.report.page import COLOURS, label, plot, render
from rda_core.table.io.writing import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("results.csv", "summary.md", "report.html")
_PANELS_PER_ROW = 3
_PLOTTED_FAULTS = 20


def write_report(results: pd.DataFrame, folder: Path, is_paper: bool = False) -> None:
    csv, markdown, page = (folder / name for name in FILES)
    write_table(results, csv)
    sections = [
        (title, _plot_harms(part), [table]) for title, part, table in harm_sections(results)
    ]
    others = results[~has_note(results, "injected")]
    for title, part in tables.sections(summarise(others)):
        dataset, corruption = part.iloc[0][["dataset", "corruption"]]
        own = results[(results["dataset"] == dataset) & (results["corruption"] == corruption)]
        found = [*(question_tables(own) if is_paper else []), *tables.metric_tables(part)]
        sections.append((title, _plot(part), found))
    sections += [(title, "", found) for title, found in _refusals(others)]
    if (failed := tables.counted("Cells that failed", results, "failure")).rows:
        sections.insert(0, ("Failures", "", [failed]))
    lines = ["# Benchmark", "", legend(results), ""]
    for title, _, found in sections:
        lines += tables.markdown(title, found)
    with atomic_path(markdown) as draft:
        draft.write_text("\n".join(lines), encoding="utf-8")
    render("bench.html", page, title="Benchmark", legend=legend(results), sections=sections)


def headlines(results: pd.DataFrame) -> Iterator[tuple[str, list[tables.Table]]]:
    """The main tables under their titles, for a terminal."""
    others = results[~has_note(results, "injected")]
    yield from ((title, [table]) for title, _, table in harm_sections(results))
    for title, part in tables.sections(summarise(others)):
        yield title, tables.headline_tables(part)
    yield from _refusals(others)


def legend(results: pd.DataFrame) -> str:
    counts = results.groupby("dataset")["replication"].nunique()
    count = " to ".join(map(str, sorted({counts.min(), counts.max()})))
    figures = "Figures: mean ± standard error. Headings in percent are corruption levels."
    return f"{figures} Replications: {count}."


def _refusals(results: pd.DataFrame) -> list[tuple[str, list[tables.Table]]]:
    table = tables.counted("Cells that the model refused to answer", results, "refusal")
    return [("Refusals", [table])] if table.rows else []


def _plot_harms(part: pd.DataFrame) -> str:
    """A pair of bars for each of the most harmful faults."""
    worst = part[part["harm"] > 0].head(_PLOTTED_FAULTS)[::-1]

    def draw(figure: "Figure") -> None:
        panel, places = figure.subplots(), np.arange(len(worst))
        panel.barh(places + 0.2, worst["harm"], 0.4, color=COLOURS[1], label="unadapted")
        panel.barh(places - 0.2, worst["left"], 0.4, color=COLOURS[0], label=part["method"].iloc[0])
        names = zip(worst["fault"], worst["column"], worst["level"], strict=True)
        panel.set_yticks(places, [f"{f}: {label(c)}, {tables.percent(at)}" for f, c, at in names])
        panel.set_xlabel("Root mean square move of the effects")
        panel.legend(loc="lower right")

    return plot(draw, "The most harmful faults", (10, 1 + len(worst) / 4)) if len(worst) else ""


def _plot(part: pd.DataFrame) -> str:
    """Error against level, with a panel for each backbone and a line for each method."""
    metric, name = "error", tables.error_name(part)
    if part["error"].isna().all():
        metric, name = "average_error", tables.AVERAGE
    part = part[part[metric].notna()]
    if part.empty:
        return ""
    rows = -(-part["backbone"].nunique() // _PANELS_PER_ROW)
    draw = partial(_draw, part, metric, name, rows)
    return plot(draw, f"{name} against corruption level", (10, 1 + 2.4 * rows))


def _draw(part: pd.DataFrame, metric: str, name: str, rows: int, figure: "Figure") -> None:
    backbones, methods = part.groupby("backbone", sort=False), list(part["method"].unique())
    columns = min(_PANELS_PER_ROW, backbones.ngroups)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    lines = {}
    for panel, (backbone, own) in zip(panels, backbones, strict=False):
        for method, found in own.sort_values("level").groupby("method"):
            turn, colour = divmod(methods.index(method), len(COLOURS))
            lines[method] = panel.errorbar(
                100 * found["level"],
                found[metric],
                found[f"{metric}_se"].fillna(0),
                fmt=("o-", "s--", "^:")[turn % 3],
                color=COLOURS[colour],
                markersize=3,
                linewidth=1.3,
                elinewidth=0.4,
            )[0]
        panel.set_title(label(backbone or "no backbone"))
    for panel in panels[backbones.ngroups :]:
        panel.remove()
    figure.supxlabel("Corruption level, %")
    figure.supylabel(name)
    figure.legend([lines[m] for m in methods], list(map(label, methods)), loc="outside right upper")
