"""`rda adapt`."""

from pathlib import Path

import click

from rda_core.cli import options
from rda_core.cli.foreign import Elsewhere, elsewhere_options, open_model
from rda_core.cli.output import exit_by_verdict, say, show_report


@click.command()
@click.argument("model", type=options.INPUT)
@click.argument("runtime", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, help="The adapted model's file.")
@click.option(
    "-m",
    "--method",
    default="auto",
    show_default=True,
    help="auto, integrate, restore, replay, adversary, or another that `rda plugins` lists.",
)
@click.option(
    "--by", metavar="COLUMN", help="The column that names each row's site, client or app."
)
@click.option("--known", type=options.INPUT, help="A JSON file of faults that you declare.")
@click.option(
    "--faults", type=options.OUTPUT, help="Write all faults as JSON, to edit and declare."
)
@options.fail_on("caution", "bad")
@click.option("--control", metavar="ARM", help="A pickled model's control arm or dose.")
@options.trust
@options.distrust
@options.html
@options.allow_pickle
@options.encoding
@options.sheet
@options.seed
@options.as_json
@elsewhere_options
def adapt(
    model: Path,
    runtime: Path,
    output: Path | None,
    method: str,
    by: str | None,
    known: Path | None,
    faults: Path | None,
    fail_on: str | None,
    control: str | None,
    trust: tuple[str, ...],
    distrust: tuple[str, ...],
    html: Path | None,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    seed: int,
    as_json: bool,
    elsewhere: Elsewhere,
) -> None:
    """Adapt a model to new rows, and report on them.

    MODEL comes from `rda fit`, or is a joblib or pickle file of a model fitted elsewhere.
    RUNTIME is a table file, which needs no outcome and no treatment.
    Without --output, you get the report alone.

    \b
      rda adapt model.rda new.csv -o adapted.rda --html report.html
    """
    from rda_core.cli.runtime import Runtime
    from rda_core.cli.tables import check_output, find_columns
    from rda_core.faults.records import from_json, to_json
    from rda_core.files import atomic_path
    from rda_core.storage.models import save

    inputs = [model, runtime, elsewhere.source, known]
    for at, path in enumerate(outputs := [output, html, faults]):
        check_output(path, [*inputs, *outputs[:at]])
    declared = from_json(known.read_bytes()) if known else []
    fitted = open_model(model, runtime, elsewhere, control, allow_pickle, encoding)
    trusted, distrusted = (find_columns(fitted.schema_.names, names) for names in (trust, distrust))
    extra = [*([by] if by else []), *(name for fault in declared for name in fault.reads)]
    adapted = Runtime(fitted, runtime, encoding, sheet, extra=extra, seed=seed).adapt(
        method=method, known=declared, by=by, control=control, trust=trusted, distrust=distrusted
    )
    if output:
        save(adapted, output, allow_pickle=allow_pickle)
    if faults:
        with atomic_path(faults) as draft:
            draft.write_text(to_json(adapted.faults), encoding="utf-8")
    show_report(adapted.report, html, as_json)
    say(f"Wrote {output}." if output else "The adapted model was not saved; --output saves it.")
    exit_by_verdict(adapted.report, fail_on)
