"""`rda repair`."""

from pathlib import Path

import click

from rda_core.cli import options
from rda_core.cli.output import show, show_json


@click.command()
@click.argument("model", type=options.INPUT)
@click.argument("runtime", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="A .csv or .parquet file.")
@click.option(
    "--queries",
    type=options.OUTPUT,
    help="The list of cells to ask the sender about.  [default: OUTPUT with -queries in its name]",
)
@options.ids
@options.readapt
@options.unchecked
@options.allow_pickle
@options.encoding
@options.sheet
@options.as_json
def repair(
    model: Path,
    runtime: Path,
    output: Path,
    queries: Path | None,
    ids: tuple[str, ...],
    readapt: bool,
    unchecked: bool,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    as_json: bool,
) -> None:
    """Write a table as it should have been, and the queries to send back.

    MODEL comes from `rda adapt`. Each query is a cell that is more likely false than true: its row,
    its column, the value sent, the value believed and the probability. Effects come from averaging
    over all that a row may have been, so run `rda predict` on the original table.

    \b
      rda repair adapted.rda new.csv --id patient -o repaired.csv --queries queries.csv
    """
    from rda_core.cli.repairing import write_repairs
    from rda_core.cli.runtime import Runtime, require_adapted
    from rda_core.cli.tables import check_output
    from rda_core.storage.models import load

    queries = queries or output.with_stem(f"{output.stem}-queries")
    check_output(output, [model, runtime])
    check_output(queries, [model, runtime, output])
    adapted = require_adapted(load(model, allow_pickle=allow_pickle))
    table = Runtime(adapted, runtime, encoding, sheet, ids).watched(readapt, unchecked)
    rows, asked = write_repairs(table, output, queries)
    if as_json:
        return show_json({"output": output, "rows": rows, "queries": queries, "false_cells": asked})
    return show(f"Wrote {rows:,} rows to {output}, and {asked:,} queries to {queries}.")
