"""The ways in which values go wrong: `rda.faults.Unit`, and every other installed kind."""

from importlib import import_module
from typing import Any

from rda_core import registry

# Names load on first use, so that listing plugins imports no numerical library.
_HOMES = {
    "Batch": "sent",
    "CellFault": "base",
    "Fault": "base",
    "Preimage": "preimages",
    "Proposal": "base",
    "RowFault": "base",
    "Sent": "sent",
    "Suspect": "suspect",
    "from_json": "records",
    "to_json": "records",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name[:1].isupper() and name in registry.installed().names("fault"):
        return registry.installed().load("fault", name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *registry.installed().names("fault")])
