"""`rda check`."""

from pathlib import Path

import click

from rda_core.cli import options
from rda_core.cli.output import exit_by_verdict, show_report


@click.command()
@click.argument("model", type=options.INPUT)
@click.argument("runtime", type=options.INPUT)
@options.fail_on("stale", "caution", "bad")
@options.html
@options.allow_pickle
@options.encoding
@options.sheet
@options.as_json
def check(
    model: Path,
    runtime: Path,
    fail_on: str | None,
    html: Path | None,
    allow_pickle: bool,
    encoding: str | None,
    sheet: str | None,
    as_json: bool,
) -> None:
    """Judge a later batch under an existing adaptation.

    MODEL comes from `rda adapt`. The batch is stale if a fault has appeared or gone, and not if the
    population has only moved.

    \b
      rda check adapted.rda next-month.csv --fail-on stale
    """
    from rda_core.cli.runtime import Runtime
    from rda_core.cli.tables import check_output
    from rda_core.storage.models import load

    check_output(html, [model, runtime])
    report = Runtime(load(model, allow_pickle=allow_pickle), runtime, encoding, sheet).check()
    show_report(report, html, as_json)
    exit_by_verdict(report, fail_on)
