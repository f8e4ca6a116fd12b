import ast
import subprocess
import sys
from pathlib import Path

import pytest

import rda_core as rda

ROOT = Path(__file__).parents[1]
LAYERS = [
    "table",
    "profile",
    "faults",
    "restoration",
    "detection",
    "methods",
    "population",
    "bench",
    "cli",
]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_below(layer):
    above = [f"rda_core.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]]
    for path in (ROOT / "rda_core" / layer).rglob("*.py"):
        for module in imported_modules(path):
            assert not module.startswith((*above, "rda_plugins", "rda_adapters")), path


def test_listing_plugins_imports_no_numerical_library():
    script = (
        "import sys, rda_core as rda; rda.backbones(), rda.methods();"
        "print(sorted({'numpy', 'torch', 'econml'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text()
    for name in dir(rda):
        assert getattr(rda, name) is not None
        assert f"`{name}" in reference
