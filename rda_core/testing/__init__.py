"""The conformance suite that every built-in passes, for a plugin's own tests."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rda_core import registry
from rda_core.models.backbone import Backbone
from rda_core.progress import track
from rda_core.table.frames import listing
from rda_core.testing.adapter_checks import ADAPTER_CHECKS, ForeignSubject
from rda_core.testing.backbone_checks import BACKBONE_CHECKS, Subject

__all__ = ["check_adapter", "check_backbone"]


def check_backbone(backbone: Any, *, only: Iterable[str] | None = None) -> list[str]:
    """Hold a backbone (a registered name, a class or an instance) to its declared capabilities.

    Returns the names of the checks run, or raises one AssertionError that names each failure.
    """
    if isinstance(backbone, str):
        backbone = registry.backbone(backbone)
    elif isinstance(backbone, type):
        backbone = backbone()
    if not isinstance(backbone, Backbone):
        raise TypeError(f"expected a subclass of rda_core.Backbone, got {type(backbone).__name__}")
    return _run(BACKBONE_CHECKS, Subject(backbone), type(backbone).__name__, only)


def check_adapter(
    model: Any,
    source_X: Any,
    expected: Any,
    *,
    tolerance: float = 1e-4,
    only: Iterable[str] | None = None,
) -> list[str]:
    """As `check_backbone`, for a model that was fitted elsewhere on `source_X`.

    `expected` holds its library's own effects for those rows: (rows,), or (rows, arms - 1). The
    adapter may differ from them by `tolerance` times their root mean square.
    """
    subject = ForeignSubject(model, source_X, expected, tolerance)
    return _run(ADAPTER_CHECKS, subject, type(model).__name__, only)


def _run(
    checks: Sequence[Callable[[Any], None]], subject: Any, title: str, only: Iterable[str] | None
) -> list[str]:
    by_name = {check.__name__: check for check in checks}
    names = list(by_name if only is None else only)
    if unknown := [name for name in names if name not in by_name]:
        raise ValueError(f"unknown check {listing(unknown)}; the checks are {listing(by_name, 30)}")
    failures: dict[str, Exception] = {}
    for name in track(names, f"Checking {title}"):
        try:
            by_name[name](subject)
        except Exception as error:
            failures[name] = error
    if failures:
        lines = [f"  {name}: {type(error).__name__}: {error}" for name, error in failures.items()]
        heading = f"{title} failed {len(failures)} of {len(names)} checks:"
        raise AssertionError("\n".join([heading, *lines])) from next(iter(failures.values()))
    return names
