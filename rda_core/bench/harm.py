"""What each pipeline fault costs a model, and how much of that a method wins back."""

from collections.abc import Iterator
from math import floor, log10

import pandas as pd

from rda_core.bench.aiming import NO_FAULT, SEPARATOR
from rda_core.bench.plan import UNADAPTED
from rda_core.bench.summary import has_note, summarise
from rda_core.bench.tables import Table, figure, percent

_MODEL = ["dataset", "backbone"]
_CASE = [*_MODEL, "corruption", "level"]
# As a share of the effects' spread. Less harm than this leaves nothing to recover.
_SLIGHT = 0.01


def rank_harms(results: pd.DataFrame) -> pd.DataFrame:
    """Rank the pipeline faults in a benchmark's results, the most harmful first.

    Parameters
    ----------
    results : DataFrame
        What `benchmark` returned.

    Returns
    -------
    DataFrame
        One row for each data set, backbone, fault, column, level and method. `harm` is the root
        mean square move of the unadapted model's effects, `left` is the same under the method, and
        `recovered` is 1 - left / harm. `spread` is the effects' standard deviation on true rows.
        `is_refused` and `is_still_refused` say where no answer was given. A refusal comes last.

    Examples
    --------
    >>> rank_harms(rda.benchmark(preset="faults", datasets=Study(X, y, treatment)))
    """
    is_tried = has_note(results, "injected") | (results["corruption"] == NO_FAULT)
    summary = summarise(results[is_tried])
    is_unadapted, is_refused = summary["method"] == UNADAPTED, summary["refusals"] > 0
    before = summary[_CASE].assign(harm=summary["clean_distance"], is_refused=is_refused)
    after = summary.loc[~is_unadapted, [*_CASE, "method"]].assign(
        left=summary["clean_distance"][~is_unadapted], is_still_refused=is_refused[~is_unadapted]
    )
    # A fault keeps its place under a method that failed on it.
    methods = after[[*_MODEL, "method"]].drop_duplicates()
    harms = before[is_unadapted].merge(methods, how="left").merge(after, how="left")
    spread = summary.groupby(_MODEL)["clean_spread"].mean().rename("spread")
    harms = harms.join(spread, on=_MODEL).fillna({"method": ""})
    names = [name.partition(SEPARATOR) for name in harms["corruption"]]
    is_harmed = (harms["harm"] > _SLIGHT * harms["spread"]) & (harms["spread"] > 0)
    harms = harms.assign(
        fault=[name[0] for name in names],
        column=[name[2] for name in names],
        recovered=1 - harms["left"] / harms["harm"].where(is_harmed),
        is_still_refused=harms["is_still_refused"].eq(True),
    )
    order = [*_MODEL, "harm", "left"]
    ranked = harms.sort_values(order, ascending=[True, True, False, False], ignore_index=True)
    figures = ["harm", "left", "recovered", "spread", "is_refused", "is_still_refused"]
    return ranked[[*_MODEL, "fault", "column", "level", "method", *figures]]


def harm_sections(results: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, Table]]:
    """For each data set, backbone and method: a title, its part of `rank_harms`, and a table."""
    for (dataset, backbone, method), part in rank_harms(results).groupby([*_MODEL, "method"]):
        # Three digits of the largest figure, so that rounding error shows as zero.
        largest = part[["harm", "left", "spread"]].max(axis=None)
        decimals = max(2 - floor(log10(largest)), 0) if largest > 0 else 0
        rows = [
            [
                *(row.fault, row.column, percent(row.level)),
                _outcome(row.harm, row.is_refused, decimals),
                _outcome(row.left, row.is_still_refused, decimals),
                "" if pd.isna(row.recovered) else f"{round(100 * row.recovered)}%",
            ]
            for row in part.itertuples()
        ]
        title = (
            "Root mean square move of the effects, whose standard deviation is "
            f"{figure(part['spread'].iloc[0])}"
        )
        header = ["fault", "column", "rows", "harm", f"left after {method}", "recovered"]
        yield f"{dataset}, what could hurt {backbone}", part, Table(title, header, rows, 2)


def _outcome(distance: float, is_refused: bool, decimals: int) -> str:
    """Over several replications, a batch may be refused in some and answered in others."""
    answered = "" if pd.isna(distance) else f"{distance:.{decimals}f}"
    return " or ".join(filter(None, [answered, "refused" * is_refused]))
