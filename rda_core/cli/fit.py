"""`rda fit`."""

from __future__ import annotations

import difflib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rda_core.cli import options
from rda_core.cli.output import say, show, show_json

if TYPE_CHECKING:
    from rda_core.models.backbone import Backbone


@click.command()
@click.argument("data", type=options.INPUT)
@options.outcome
@options.event
@options.drop_missing_outcome
@options.treatment
@options.control
@options.columns
@options.exclude
@options.column_list("--id", "ids", help="Columns that identify a row, and so are no covariates.")
@options.weights
@options.cluster
@click.option(
    "-b", "--backbone", default="auto", show_default=True, help="One that `rda plugins` lists."
)
@click.option(
    "-p",
    "--param",
    "params",
    multiple=True,
    metavar="NAME=VALUE",
    callback=options.settings,
    help="A parameter of the backbone, such as epochs=50 or device=cuda.",
)
@click.option("-o", "--output", type=options.OUTPUT, required=True, help="The model file to write.")
@options.allow_pickle
@options.encoding
@options.sheet
@options.seed
@options.as_json
def fit(
    data: Path,
    outcome: str,
    event: str | None,
    drop_missing_outcome: bool,
    treatment: str,
    control: str | None,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    ids: tuple[str, ...],
    weights: str | None,
    cluster: str | None,
    backbone: str,
    params: dict[str, Any],
    output: Path,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    seed: int,
    as_json: bool,
) -> None:
    """Fit a model of treatment effects to a training table.

    DATA is a table file. Every covariate must have been measured before the treatment: name them
    with --columns, or leave later ones out with --exclude.

    \b
      rda fit trial.csv -y recovered -t arm --control placebo -x age:smoker -o model.rda
    """
    from rda_core.cli.tables import check_output
    from rda_core.cli.training import Roles, Training
    from rda_core.table.io.reading import TableFile

    check_output(output, [data])
    roles = Roles(outcome, treatment, event, weights, cluster, columns, exclude + ids)
    study = Training.read(TableFile(data, encoding, sheet), roles, drop_missing_outcome)
    model = _unfitted(backbone, params, seed)
    if not (model.capabilities.exportable or allow_pickle):
        raise ValueError(
            f"backbone {backbone!r} can only be stored as a pickle, which runs code when loaded; "
            "add --allow-pickle, here and wherever you use the file"
        )
    model.fit(study.X, study.y, control=control, **study.keywords)

    from rda_core.storage.models import save

    save(model, output, allow_pickle=allow_pickle)
    schema = model.schema_
    summary = {
        "output": output,
        "backbone": backbone,
        "rows": len(study.X),
        "rows_without_outcome": study.dropped,
        "outcome": study.y.name,
        "outcome_kind": "yes/no" if model.is_binary_ else "continuous",
        "arms": model.arms_.labels,
        "covariates": {column.name: column.kind for column in schema.columns},
        "read_as": {column.name: column.describe() for column in schema.columns},
        "left_out": schema.left_out | {c: f"a copy of {o}" for c, o in schema.copies.items()},
    }
    show_json(summary) if as_json else _describe(summary)


def _unfitted(name: str, params: dict[str, Any], seed: int) -> Backbone:
    from rda_core.registry import backbone

    known = backbone(name).get_params()
    for param in params.keys() - known.keys():
        close = difflib.get_close_matches(param, known, n=1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise ValueError(
            f"backbone {name!r} has no parameter {param!r}{hint}; it has {', '.join(known)}"
        )
    for param, value in params.items():
        if isinstance(value, str) and isinstance(known[param], int | float):
            raise ValueError(
                f"parameter {param!r} takes a value like {known[param]}, got {value!r}"
            )
    model: Backbone = backbone(name, **{"random_state": seed, **params})
    return model


def _describe(summary: dict[str, Any]) -> None:
    from rda_core.table.frames import listing

    control, *others = summary["arms"]
    show(
        f"Fitted {summary['backbone']!r} to {summary['rows']:,} rows.",
        f"Outcome: {summary['outcome']!r}, {summary['outcome_kind']}.",
        f"Arms: {listing(others)} against the control {control!r}.",
        "Covariates, taken as measured before treatment:",
        *(f"  {name!r} is {how}" for name, how in summary["read_as"].items()),
    )
    for reason in dict.fromkeys(summary["left_out"].values()):
        names = [name for name, why in summary["left_out"].items() if why == reason]
        show(f"Left out as {reason}: {listing(names, 40)}.")
    say(f"Wrote {summary['output']}.")
