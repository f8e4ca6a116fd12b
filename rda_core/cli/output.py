"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rda_core.table.plain import jsonable, printable

if TYPE_CHECKING:
    from rda_core.report.report import Report


# Exit statuses, beside 1 for an error and 2 for wrong usage.
STALE, POOR_VERDICT = 3, 4


def say(message: str) -> None:
    """One line on standard error."""
    click.echo(printable(message), err=True)


def show(*lines: str) -> None:
    """Lines on standard output. Users' text inside them cannot control the terminal."""
    for line in lines:
        click.echo(printable(line))


def show_json(result: Any) -> None:
    """One JSON document on standard output, with null for NaN."""
    click.echo(json.dumps(jsonable(result), indent=2))


def show_json_rows(rows: Iterable[Any]) -> None:
    """A JSON list of any length on standard output, one item to a line."""
    opening = "[\n"
    for row in rows:
        sys.stdout.write(opening + json.dumps(jsonable(row)))
        opening = ",\n"
    click.echo("[]" if opening == "[\n" else "\n]")


def show_report(report: Report, html: Path | None, as_json: bool) -> None:
    if html:
        report.to_html(html)
    show_json(report.to_dict()) if as_json else show(*str(report).splitlines())
    if html:
        say(f"Wrote {html}.")


def exit_by_verdict(report: Report, fail_on: str | None) -> None:
    failing = {"caution": ("caution", "bad"), "bad": ("bad",)}.get(fail_on or "", ())
    if report.verdict.level in failing or (fail_on == "stale" and report.stale):
        sys.exit(STALE if report.stale else POOR_VERDICT)
