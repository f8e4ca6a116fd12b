"""Running the code of a page of the manual."""

import re
from pathlib import Path

from click.testing import CliRunner

from rda_core.cli import main

DOCS = Path(__file__).parents[1] / "docs"


def run_page(name, **names):
    """Run its Python and its `rda` commands in order, given some names. Returns all the names."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / name).read_text("utf-8"), re.S):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            result = CliRunner().invoke(main, line.removeprefix("rda "), catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return names
