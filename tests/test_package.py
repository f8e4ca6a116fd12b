import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import rda_core as rda

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("protocols", "hookspecs", "registry", "files", "progress", "threads", "state", "ridge"),
    *("table", "regression", "profile", "faults", "restoration", "detection", "training", "models"),
    *("methods", "population", "report", "adaptation", "storage", "bench", "testing", "cli"),
]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports(path):
    """Every module that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


MODULES = {module_name(path): path for path in (ROOT / "rda_core").rglob("*.py")}
# The top level only names the public objects, which it loads on first use.
IMPORTS = {name: set(imports(path)) for name, path in MODULES.items() if name != "rda_core"}


def test_a_layer_imports_only_from_those_below():
    for name, imported in IMPORTS.items():
        above = LAYERS[LAYERS.index(name.split(".")[1]) + 1 :]
        barred = {*(f"rda_core.{layer}" for layer in above), "rda_plugins", "rda_adapters"}
        assert not [m for m in imported if any(f"{m}.".startswith(f"{b}.") for b in barred)], name


def test_no_import_goes_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(IMPORTS)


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
