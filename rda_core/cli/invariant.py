"""`rda invariant`."""

from pathlib import Path

import click

from rda_core.cli import options
from rda_core.cli.output import show, show_json


@click.command()
@click.argument("data", type=options.INPUT)
@options.outcome
@click.option(
    "-e", "--environment", required=True, metavar="COLUMN", help="Each row's site, year or group."
)
@click.option("--alpha", default=0.05, show_default=True, help="The level of each test.")
@click.option(
    "--max-columns",
    default=8,
    show_default=True,
    help="How many of the best predictors to try. Each one more doubles the time.",
)
@options.columns
@options.exclude
@options.encoding
@options.sheet
@options.seed
@options.as_json
def invariant(
    data: Path,
    outcome: str,
    environment: str,
    alpha: float,
    max_columns: int,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    encoding: str | None,
    sheet: str | None,
    seed: int,
    as_json: bool,
) -> None:
    """Find the columns whose relation to the outcome holds everywhere.

    DATA is a table file with rows from two or more environments.

    \b
      rda invariant trial.csv -y recovered -e hospital -x age:smoker
    """
    from rda_core.cli import tables
    from rda_core.population.invariance import invariant_columns

    table = tables.read_table(data, encoding, sheet)
    result = invariant_columns(
        tables.covariates(table, columns, exclude, [outcome, environment]),
        table[tables.find_column(table, outcome)],
        environment=table[tables.find_column(table, environment)],
        alpha=alpha,
        max_columns=max_columns,
        random_state=seed,
    )
    sets = result.sets.to_dict("records")
    show_json({"found": result.found, **vars(result), "sets": sets}) if as_json else show(
        *result.lines()
    )
