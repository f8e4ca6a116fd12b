"""The report as plain text for a terminal."""

import io
import shutil
import textwrap
from collections.abc import Collection, Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from rda_core.report.findings import Findings
from rda_core.report.sections import Section, opening, sections
from rda_core.report.verdict import judge
from rda_core.table.plain import printable

_MOST_COLUMNS = 15


def as_text(report: Findings) -> str:
    verdict, lines = judge(report), [wrapped(sentence, "") for sentence in opening(report)]
    lines += [""] * bool(lines)
    lines += [verdict.headline, *(wrapped(reason, "  - ") for reason in verdict.reasons)]
    for section in sections(report, _MOST_COLUMNS).values():
        lines += section_lines(section)
    return "\n".join(lines)


def section_lines(section: Section) -> list[str]:
    """A blank line, the title, the table and the sentences."""
    table = text_table(section.header, section.rows, section.numbers) if section.rows else []
    sentences = [wrapped(sentence, "  ") for sentence in section.sentences]
    return ["", printable(section.title), *(f"  {line}" for line in table), *sentences]


def text_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numbers: Collection[int] = ()
) -> list[str]:
    """Aligned lines. `numbers` has the positions of the columns to align right."""
    columns = [
        Column(
            Text(printable(title)), justify="right" if at in numbers else "left", overflow="fold"
        )
        for at, title in enumerate(header)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=_width() - 2, color_system=None, force_jupyter=False).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def wrapped(sentence: str, indent: str) -> str:
    return textwrap.fill(
        printable(sentence), _width(), initial_indent=indent, subsequent_indent=" " * len(indent)
    )


def _width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 70), 100)
