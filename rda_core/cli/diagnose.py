"""`rda diagnose`."""

from pathlib import Path

import click

from rda_core.cli import options
from rda_core.cli.output import show_report


@click.command()
@click.argument("training", type=options.INPUT)
@click.argument("runtime", type=options.INPUT)
@click.option("-y", "--outcome", metavar="COLUMN", help="The outcome, which is no covariate.")
@click.option("-t", "--treatment", metavar="COLUMN", help="The arm, which adds the overlap.")
@options.columns
@options.exclude
@options.trust
@options.distrust
@options.html
@options.encoding
@options.sheets
@options.seed
@options.as_json
def diagnose(
    training: Path,
    runtime: Path,
    outcome: str | None,
    treatment: str | None,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    trust: tuple[str, ...],
    distrust: tuple[str, ...],
    html: Path | None,
    encoding: str | None,
    sheets: options.Sheets,
    seed: int,
    as_json: bool,
) -> None:
    """Report how new rows differ from the training rows.

    TRAINING and RUNTIME are table files. No model is needed; for what the differences cost a
    model, see `rda adapt`.

    \b
      rda diagnose trial.csv new.csv -y recovered -t arm --html report.html
    """
    from rda_core.cli import tables
    from rda_core.report.diagnose import diagnose as compare
    from rda_core.table.frames import match_names
    from rda_core.table.io.reading import TableFile

    if training.suffix == ".rda":
        raise ValueError(f"{training} is a model; for its report, run `rda adapt` without --output")
    tables.check_output(html, [training, runtime])
    table = tables.read_table(training, encoding, sheets[0])
    X = tables.covariates(table, columns, exclude, [outcome, treatment])
    file = TableFile(runtime, encoding, sheets[1])
    shared = [file.names[at] for at in match_names(list(X), file.names).values()]
    if len(shared) < X.shape[1]:
        # An absent column may have arrived under another name.
        others = match_names([name for name in table if name not in X], file.names).values()
        shared = [name for at, name in enumerate(file.names) if at not in others]
    report = compare(
        X,
        file.read(shared or None),
        treatment=table[tables.find_column(table, treatment)] if treatment else None,
        random_state=seed,
        trust=tables.find_columns(X, trust),
        distrust=tables.find_columns(X, distrust),
    )
    show_report(report, html, as_json)
