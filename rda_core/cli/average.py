"""`rda average`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rda_core.cli import options
from rda_core.cli.output import say, show, show_json
from rda_core.population import EFFECT_METHODS

if TYPE_CHECKING:
    from rda_core.population.result import AverageEffect

_SHOWN_ROWS = 10


@click.command()
@click.argument("data", type=options.INPUT)
@options.outcome
@options.event
@options.drop_missing_outcome
@options.treatment
@options.control
@click.option("--treated", metavar="ARM", help="The arm to compare, where there are three or more.")
@click.option(
    "--target",
    default="ate",
    show_default=True,
    metavar="ate|att|FILE",
    help="The population: all rows, the treated rows, or the rows of another file.",
)
@click.option(
    "-m",
    "--method",
    type=click.Choice(list(EFFECT_METHODS)),
    default="dr",
    show_default=True,
    help="How each arm is made to resemble the target.",
)
@options.alpha
@options.columns
@options.exclude
@options.weights
@options.cluster
@options.html
@options.encoding
@options.sheets
@options.seed
@options.as_json
def average(
    data: Path,
    outcome: str,
    event: str | None,
    drop_missing_outcome: bool,
    treatment: str,
    control: str | None,
    treated: str | None,
    target: str,
    method: str,
    alpha: float,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    weights: str | None,
    cluster: str | None,
    html: Path | None,
    encoding: str | None,
    sheets: options.Sheets,
    seed: int,
    as_json: bool,
) -> None:
    """Estimate the average effect in a population, with an interval.

    DATA is a table file. Every covariate must have been measured before the treatment: name them
    with --columns, or leave later ones out with --exclude.

    \b
      rda average trial.csv -y recovered -t arm --control placebo --target new.csv
    """
    from rda_core.cli import tables
    from rda_core.cli.training import Roles, Training
    from rda_core.population.average import average_effect
    from rda_core.table.io.reading import TableFile

    runtime = None if target.lower() in ("ate", "att") else Path(target)
    if runtime and not runtime.is_file():
        raise FileNotFoundError(f"--target must be ate, att or a file, and there is no {target}")
    tables.check_output(html, [data, runtime])
    roles = Roles(outcome, treatment, event, weights, cluster, columns, exclude)
    study = Training.read(TableFile(data, encoding, sheets[0]), roles, drop_missing_outcome)
    result = average_effect(
        study.X,
        study.y,
        **study.keywords,
        target=tables.read_table(runtime, encoding, sheets[1]) if runtime else target.lower(),
        method=method,
        control=control,
        treated=treated,
        alpha=alpha,
        random_state=seed,
    )
    if html:
        _write_page(result, html)
        say(f"Wrote {html}.")
    show_json(result.to_dict()) if as_json else _describe(result)


def _describe(result: AverageEffect) -> None:
    from rda_core.report.text import text_table

    header, rows = _balance(result)
    heading = "Distance from the target's mean, in standard deviations, furthest first:"
    show(*result.lines(), "", heading, *text_table(header, rows[:_SHOWN_ROWS], range(1, 5)))
    if len(rows) > _SHOWN_ROWS:
        show(f"and {len(rows) - _SHOWN_ROWS} more, which --json and --html show")


def _balance(result: AverageEffect) -> tuple[list[str], list[list[str]]]:
    furthest = result.balance.abs().max(axis=1).sort_values(ascending=False).index
    header = ["column", *(name.replace("_", " ") for name in result.balance)]
    rows = result.balance.loc[furthest].iterrows()
    return header, [[name, *(f"{gap:z.2f}" for gap in gaps)] for name, gaps in rows]


def _write_page(result: AverageEffect, path: Path) -> None:
    from rda_core.report.page import plot, render

    picture = plot(result.plot, "Each column's balance before and after weighting", (8, 3))
    values = {"result": result, "picture": picture, "balance": _balance(result)}
    render("average.html", path, title="Average effect", **values)
