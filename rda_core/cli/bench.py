"""`rda bench`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rda_core.cli import options
from rda_core.cli.output import say, show, show_json

if TYPE_CHECKING:
    from rda_core.bench.study import Study


def _listed(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for names in given for name in names.split(",") if name.strip()] or None


def _levels(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    texts = _listed(context, option, given)
    try:
        return texts and [
            round(float(text[:-1]) / 100, 12) if text.endswith("%") else float(text)
            for text in texts
        ]
    except ValueError:
        raise click.BadParameter(f"expected levels such as 0.2 or 20%, got {texts}.") from None


def _names(*flags: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(*flags, multiple=True, metavar="A,B", callback=_listed, help=help)


@click.command()
@click.option(
    "--preset",
    type=click.Choice(["default", "paper", "corruptions", "population", "faults"]),
    default="default",
    help="What to run, as far as other options do not say.",
)
@_names("-b", "--backbone", "backbones", help="Backbones, or 'all'. Parameters: cfr:distance=mmd.")
@_names("-m", "--method", "methods", help="Methods and baselines, or 'all'.")
@_names("-d", "--dataset", "datasets", help="Data sets; 'rda plugins' lists every name.")
@_names("-c", "--corruption", "corruptions", help="Corruptions, or 'all'.")
@click.option(
    "-l", "--level", "levels", multiple=True, metavar="A,B", callback=_levels, help="From 0 to 1."
)
@click.option("-r", "--replications", type=click.IntRange(1), help="How often to repeat each cell.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with the IHDP or ACIC files.",
)
@click.option("--context", metavar="COLUMN", help="The column whose values are environments.")
@click.option(
    "--runtime-rows", type=click.IntRange(1), help="The most held-out rows to corrupt and score."
)
@click.option("--table", type=options.INPUT, help="Your own table file, as a data set.")
@click.option("-y", "--outcome", metavar="COLUMN", help="The table's outcome.")
@click.option("-t", "--treatment", metavar="COLUMN", help="The table's treatment.")
@options.event
@options.control
@click.option("--treated", metavar="ARM", help="The arm to compare, where there are more than two.")
@click.option("--true-effect", metavar="COLUMN", help="Each row's true effect, if it is known.")
@options.columns
@options.exclude
@options.encoding
@options.sheet
@options.column_list("--private", help="The table's columns to corrupt. Default: all.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="rda-bench",
    show_default=True,
    help="The folder for the results. The same command resumes from it.",
)
@click.option("-j", "--jobs", "n_jobs", default=-1, help="Worker processes. Default: one a core.")
@options.scheduler
@options.seed
@options.as_json
def bench(table: Path | None, encoding: str, seed: int, as_json: bool, **given: Any) -> None:
    """Compare backbones and methods on corrupted rows.

    \b
      rda bench
      rda bench --preset paper --data DATA --backbone mine
      rda bench --table trial.csv -y outcome -t arm -c missing,flips
      rda bench --table trial.csv -y outcome -t arm --preset faults
    """
    from rda_core.bench import report, tables
    from rda_core.bench.harm import rank_harms
    from rda_core.bench.runner import benchmark
    from rda_core.bench.summary import summarise
    from rda_core.cli.tables import check_output

    names = "outcome event sheet treatment control treated true_effect columns exclude private"
    about_table = {name: given.pop(name) for name in names.split()}
    files = [given["output"] / name for name in report.FILES]
    if table:
        for file in filter(Path.exists, files):
            check_output(file, [table])
        named = {name: name for name in given["datasets"] or ()}
        given["datasets"] = named | {table.name: _study(table, encoding, **about_table)}
    elif stray := [name.replace("_", "-") for name, value in about_table.items() if value]:
        raise click.UsageError(f"--{stray[0]} describes a table, so it needs --table.")
    if given["backbones"]:
        given["backbones"] = {text: _backbone(text) for text in given["backbones"]}
    results = benchmark(**given, random_state=seed)
    summary = summarise(results)
    if as_json:
        failed = results[results["failure"] != ""].dropna(axis=1)
        parts = {"summary": summary, "harms": rank_harms(results), "failures": failed}
        show_json({name: part.to_dict("records") for name, part in parts.items()})
    else:
        show(report.legend(results), "")
        for title, found in report.headlines(results):
            show(*tables.markdown(title, found))
    say(f"Wrote {', '.join(map(str, files))}")
    if summary.empty:
        raise ValueError("every cell failed")


def _backbone(text: str) -> Any:
    from rda_core.registry import backbone

    name, *pairs = text.split(":")
    unused: Any = None
    return backbone(name, **options.settings(unused, unused, tuple(pairs))) if pairs else name


def _study(
    path: Path,
    encoding: str,
    outcome: str | None,
    event: str | None,
    sheet: str | None,
    treatment: str | None,
    true_effect: str | None,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    private: tuple[str, ...],
    **arms: str | None,
) -> "Study":
    from rda_core.bench.study import Study
    from rda_core.cli.tables import covariates, find_column, find_columns, read_table
    from rda_core.table.labels import Labels

    if outcome is None or treatment is None:
        raise click.UsageError("--table needs --outcome and --treatment.")
    table, labels = read_table(path, encoding, sheet), (outcome, treatment, true_effect)
    X = covariates(table, columns, exclude, labels)
    y, arm = (table[find_column(table, name)] for name in (outcome, treatment))
    if event is not None:
        y = Labels.read(X, y, arm, arms["control"], event=event).outcome
    effect = None if true_effect is None else table[find_column(table, true_effect)]
    return Study(X, y, arm, effect, tuple(find_columns(X, private)), **arms)
