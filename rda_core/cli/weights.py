"""`rda weights`."""

from pathlib import Path
from typing import Any

import click

from rda_core.cli import options
from rda_core.cli.output import say, show, show_json
from rda_core.population import LEAST_SHARE, SHIFT_METHODS, STABLE_METHODS


@click.command()
@click.argument("training", type=options.INPUT)
@click.argument("runtime", type=options.INPUT, required=False)
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="A .csv or .parquet file.")
@click.option(
    "-y", "--outcome", required=True, metavar="COLUMN", help="The outcome, which is no covariate."
)
@click.option("-t", "--treatment", metavar="COLUMN", help="The arm, which is no covariate either.")
@click.option(
    "-m",
    "--method",
    type=click.Choice([*SHIFT_METHODS, *STABLE_METHODS]),
    help=f"With RUNTIME: {', '.join(SHIFT_METHODS)}. Without: {', '.join(STABLE_METHODS)}. "
    "The first of each is the default.",
)
@click.option(
    "--least-share",
    type=click.FloatRange(0, 1),
    default=LEAST_SHARE,
    show_default=True,
    help="The share of the rows that the effective sample size keeps.",
)
@click.option("--name", default="sample_weight", show_default=True, help="The new column's name.")
@options.columns
@options.exclude
@options.encoding
@options.sheets
@options.seed
@options.as_json
def weights(
    training: Path,
    runtime: Path | None,
    output: Path,
    outcome: str,
    treatment: str | None,
    method: str | None,
    least_share: float,
    name: str,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    encoding: str | None,
    sheets: options.Sheets,
    seed: int,
    as_json: bool,
) -> None:
    """Copy a training table, adding a column of sample weights.

    With a RUNTIME file, the weights make the training rows resemble its rows. Without one, they
    are stable weights, which loosen the ties between the covariates.

    \b
      rda weights trial.csv new.csv -y recovered -t arm -o weighted.csv
      rda fit weighted.csv -y recovered -t arm --weights sample_weight -o model.rda
    """
    from rda_core.cli import tables
    from rda_core.population.shift_weights import shift_weights
    from rda_core.population.stable import stable_weights
    from rda_core.profile.density_ratio import effective_sample_size

    known = SHIFT_METHODS if runtime else STABLE_METHODS
    method = method or next(iter(known))
    if method not in known:
        raise ValueError(f"method {method!r} {'takes no' if runtime else 'needs a'} RUNTIME file")
    tables.check_output(output, [training, runtime])
    table = tables.read_table(training, encoding, sheets[0])
    if name in table:
        raise ValueError(f"{training} has a column {name!r} already; choose another with --name")
    X = tables.covariates(table, columns, exclude, [outcome, treatment])
    settings: dict[str, Any] = {"method": method, "least_share": least_share, "random_state": seed}
    if runtime:
        found = shift_weights(X, tables.read_table(runtime, encoding, sheets[1]), **settings)
    else:
        found = stable_weights(X, **settings)
    tables.write_table(table.assign(**{name: found}), output)
    size = effective_sample_size(found)
    if as_json:
        counts = {"rows": len(X), "effective_sample_size": size, "largest_weight": found.max()}
        show_json({"output": output, "column": name, "method": method, **counts})
    else:
        show(
            f"By {method}, {len(X):,} rows count as {size:,.0f}. Largest weight: {found.max():.1f}."
        )
        say(f"Wrote {output}.")
