"""`rda evaluate`."""

from pathlib import Path
from typing import Any

import click

from rda_core.cli import options
from rda_core.cli.output import say, show, show_json


def _labelled(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> dict[str, Path]:
    """A callback that reads each `LABEL=FILE`. A plain file is its own label."""
    found = {}
    for text in given:
        label, _, path = (text, "", text) if Path(text).exists() else text.partition("=")
        if label in found:
            raise click.BadParameter(f"{label!r} comes twice; give each a label, as LABEL=FILE.")
        found[label] = Path(str(options.INPUT.convert(path or text, param, ctx)))
    return found


@click.command()
@click.argument("models", nargs=-1, required=True, callback=_labelled)
@click.argument("data", type=options.INPUT)
@options.outcome
@options.event
@options.drop_missing_outcome
@options.treatment
@click.option("--control", metavar="ARM", help="The control arm. Default: the model's.")
@options.treated
@click.option(
    "--propensity",
    multiple=True,
    metavar="[ARM=]CHANCE",
    callback=options.by_arm,
    help="The known chance of each arm but the control: a number or a column. Default: estimated.",
)
@options.cluster
@options.column_list("--by", help="Columns by which to compare predicted with observed effects.")
@options.cost
@options.budget
@options.minimise
@options.column_list(
    "-x", "--columns", help="The covariates to adjust for. Default: those that the models read."
)
@options.exclude
@click.option(
    "--rows",
    multiple=True,
    metavar="LABEL=FILE",
    callback=_labelled,
    help="For one model, another version of DATA's covariates, in the same order.",
)
@click.option("--source", type=options.INPUT, help="A pickled model's training table.")
@click.option("--model-outcome", metavar="NAME", help="One of a pickled model's several outcomes.")
@options.alpha
@options.html
@options.allow_pickle
@options.encoding
@options.sheet
@options.seed
@options.as_json
def evaluate(
    models: dict[str, Path],
    data: Path,
    outcome: str,
    event: str | None,
    drop_missing_outcome: bool,
    treatment: str,
    propensity: Any,
    cluster: str | None,
    by: tuple[str, ...],
    cost: Any,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    rows: dict[str, Path],
    source: Path | None,
    model_outcome: str | None,
    html: Path | None,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    seed: int,
    as_json: bool,
    **settings: Any,
) -> None:
    """Judge models against the outcomes of held-out rows, and compare them in pairs.

    Each of MODELS is FILE or LABEL=FILE, from `rda fit` or `rda adapt`, or a joblib or pickle
    file. DATA is a table file with the outcome and the treatment, which no model was fitted on.

    \b
      rda evaluate model.rda adapted.rda later.csv -y recovered -t arm --html page.html
    """
    from rda_core.cli.foreign import outcome_of, read_model
    from rda_core.cli.held_out import HeldOut
    from rda_core.cli.tables import check_output
    from rda_core.cli.training import Roles
    from rda_core.report.evaluate import evaluate as judge
    from rda_core.table.frames import listing

    check_output(html, [*models.values(), *rows.values(), data, source])
    if unknown := [label for label in rows if label not in models]:
        raise ValueError(f"--rows names {listing(unknown)}, but the models are {listing(models)}")
    opened = {label: read_model(path, allow_pickle) for label, path in models.items()}
    roles = Roles(outcome, treatment, event, None, cluster, columns, exclude)
    held = HeldOut(data, encoding, sheet, roles, drop_missing_outcome, propensity)
    result = judge(
        opened,
        held.covariates(opened.values()),
        held.study.y,
        **held.study.keywords,
        propensity=held.chances,
        by=held.columns(by) if by else (),
        cost=cost or 0,
        rows={label: held.asked(model, rows.get(label, data)) for label, model in opened.items()},
        source_X=held.source(source) if source else None,
        outcome=outcome_of(model_outcome),
        random_state=seed,
        **settings,
    )
    if len(result) == 1:
        (result,) = result.values()
    if html:
        result.to_html(html)
        say(f"Wrote {html}.")
    show_json(result.to_dict()) if as_json else show(*str(result).splitlines())
