"""`rda adapt`."""

from pathlib import Path

import click

from rda_core.cli import options
from rda_core.cli.output import say, show_report


@click.command()
@click.argument("model", type=options.INPUT)
@click.argument("runtime", type=options.INPUT)
@click.option("-o", "--output", type=options.OUTPUT, help="The adapted model's file.")
@click.option(
    "-m", "--method", default="auto", show_default=True, help="One that `rda plugins` lists."
)
@options.trust
@options.distrust
@options.html
@options.allow_pickle
@options.encoding
@options.sheet
@options.seed
@options.as_json
def adapt(
    model: Path,
    runtime: Path,
    output: Path | None,
    method: str,
    trust: tuple[str, ...],
    distrust: tuple[str, ...],
    html: Path | None,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    seed: int,
    as_json: bool,
) -> None:
    """Adapt a model to new rows, and report on them.

    MODEL comes from `rda fit`. RUNTIME is a table file, which needs no outcome and no treatment.
    Without --output, you get the report alone.

    \b
      rda adapt model.rda new.csv -o adapted.rda --html report.html
    """
    from dataclasses import replace

    from rda_core import adaptation
    from rda_core.cli.tables import check_output, find_columns
    from rda_core.storage import models as storage
    from rda_core.table.io.runtime import RuntimeFile

    check_output(output, [model, runtime])
    check_output(html, [model, runtime, output])
    fitted = storage.load(model, allow_pickle=allow_pickle)
    trusted, distrusted = (find_columns(fitted.schema_.names, names) for names in (trust, distrust))
    sample, count = RuntimeFile(runtime, encoding, fitted.schema_, sheet=sheet).sample(seed)
    adapted = adaptation.adapt(
        fitted, sample, method=method, random_state=seed, trust=trusted, distrust=distrusted
    )
    if count > len(sample):
        note = f"The figures come from a random sample of {len(sample):,} runtime rows."
        notes = (*adapted.report.notes, note)
        report = replace(adapted.report, runtime_rows=count, outside_support=(), notes=notes)
        adapted = adaptation.AdaptedModel(adapted.model, adapted.posterior_, adapted.method, report)
    if output:
        storage.save(adapted, output, allow_pickle=allow_pickle)
    show_report(adapted.report, html, as_json)
    say(f"Wrote {output}." if output else "The adapted model was not saved; --output saves it.")
