"""The arguments and options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
Sheets = tuple[str | None, str | None]

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """A callback that turns `NAME=VALUE` options into a dict. A value is JSON, or else text."""
    found = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, got {pair!r}.")
        try:
            value = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except ValueError:
            value = text
        found[name.strip()] = tuple(value) if isinstance(value, list) else value
    return found


def by_arm(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    """A callback for one `VALUE`, or an `ARM=VALUE` for each arm. A value is a number or a name."""
    found: dict[str, float | str] = {}
    for text in given:
        arm, equals, value = text.rpartition("=")
        if len(given) > 1 and not equals:
            raise click.BadParameter(f"expected one value, or ARM=VALUE each time, got {text!r}.")
        try:
            found[arm] = float(value)
        except ValueError:
            found[arm] = value
    return found.get("", found or None)


def _two_sheets(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> Sheets:
    if len(names) > 2:
        raise click.BadParameter(f"expected a sheet for each of two files, got {len(names)}.")
    return (names[0], names[-1]) if names else (None, None)


def column_list(*names: str, help: str) -> Callable[[Command], Command]:
    """An option that names columns. `tables.find_columns` resolves its value."""
    return click.option(*names, multiple=True, metavar="A,B,C:F", help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed."
)
outcome = click.option(
    "-y", "--outcome", required=True, metavar="COLUMN", help="The outcome: numbers, or yes/no."
)
event = click.option(
    "--event", metavar="VALUE", help="The outcome that counts as 1, such as Dead beside Alive."
)
drop_missing_outcome = click.option(
    "--drop-missing-outcome",
    is_flag=True,
    help="Leave out the rows without an outcome. That can bias effects if the arms lose others.",
)
cluster = click.option(
    "--cluster", metavar="COLUMN", help="Each row's patient or site, where rows share one."
)
weights = click.option("--weights", "--weight", metavar="COLUMN", help="Each row's sample weight.")
treatment = click.option(
    "-t", "--treatment", required=True, metavar="COLUMN", help="The arm that each row received."
)
control = click.option(
    "--control", metavar="ARM", help="The control arm. Arms 0/1 and yes/no need none."
)
treated = click.option(
    "--treated", metavar="ARM", help="The arm to compare. Default: each but the control."
)
alpha = click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
    help="The chance that an interval misses.",
)
cost = click.option(
    "--cost",
    multiple=True,
    metavar="[ARM=]NUMBER",
    callback=by_arm,
    help="The cost of treating a row, in the outcome's units. Give it again for each arm.",
)
budget = click.option(
    "--budget", type=click.FloatRange(0, 1), help="The largest share of the rows to treat."
)
minimise = click.option("--minimise", "--minimize", is_flag=True, help="A lower outcome is better.")
columns = column_list(
    "-x",
    "--columns",
    help="The covariates; C:F is every column from C to F. Default: all the other columns.",
)
exclude = column_list(
    "--exclude", help="Columns that are no covariates, such as those measured after treatment."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
)
encoding = click.option(
    "--encoding", metavar="NAME", help="That of text files, if not UTF-8, UTF-16 or Windows-1252."
)
sheet = click.option("--sheet", metavar="NAME", help="The workbook's sheet, if it has several.")
sheets = click.option(
    "--sheet",
    "sheets",
    multiple=True,
    metavar="NAME",
    callback=_two_sheets,
    help="The workbooks' sheet, if they have several. Give it twice for one in each file.",
)
allow_pickle = click.option(
    "--allow-pickle",
    is_flag=True,
    help="Store and load a foreign estimator as a pickle. Loading one can run code, so give this "
    "only for files that you trust.",
)
html = click.option("--html", type=OUTPUT, help="Write the report as one HTML page too.")
trust = column_list("--trust", help="Columns whose values are never to be called false.")
distrust = column_list("--distrust", help="Columns that need less evidence to be called false.")
ids = column_list("--id", "ids", help="Columns to copy to the output, exactly as they are.")
readapt = click.option(
    "--readapt", is_flag=True, help="If the adaptation is stale, adapt to this file and go on."
)
unchecked = click.option(
    "--unchecked", is_flag=True, help="Do not look whether the adaptation is stale."
)


def fail_on(*findings: str) -> Callable[[Command], Command]:
    """An option for `output.exit_by_verdict`."""
    return click.option(
        "--fail-on",
        type=click.Choice(findings),
        help="Exit with a status other than 0 on this finding, or on a worse verdict.",
    )
