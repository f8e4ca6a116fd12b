"""The conformance suite that every built-in passes, for a plugin's own tests."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rda_core import registry
from rda_core.faults.base import Fault
from rda_core.models.backbone import Backbone
from rda_core.progress import track
from rda_core.table.frames import listing
from rda_core.testing.adapter_checks import ADAPTER_CHECKS, ForeignSubject
from rda_core.testing.backbone_checks import BACKBONE_CHECKS, Subject
from rda_core.testing.fault_checks import FAULT_CHECKS, FaultSubject

__all__ = ["check_adapter", "check_backbone", "check_fault"]


def check_backbone(backbone: Any, *, only: Iterable[str] | None = None) -> list[str]:
    """Hold a backbone to its declared capabilities.

    Parameters
    ----------
    backbone : str, class or Backbone
    only : iterable of str, optional
        The checks to run. The default is all.

    Returns
    -------
    list of str
        The names of the checks run.

    Raises
    ------
    AssertionError
        One, which names each failure.

    Examples
    --------
    >>> check_backbone("ridge")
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
    control: Any = None,
    outcome: Any = None,
    only: Iterable[str] | None = None,
) -> list[str]:
    """Hold an adapter to its contract, through one model that it claims.

    Parameters
    ----------
    model, source_X, control, outcome
        A model that was fitted elsewhere, and the rest as `adapt` takes them.
    expected : array of shape (rows,) or (rows, arms - 1)
        Its library's own effects for `source_X`, of each further arm against the control.
    tolerance : float, default 1e-4
        How far the adapter's effects may be from those, as a share of their root mean square.
    only : iterable of str, optional
        The checks to run. The default is all.

    Returns
    -------
    list of str
        The names of the checks run.

    Raises
    ------
    AssertionError
        One, which names each failure.

    Examples
    --------
    >>> check_adapter(model, X, expected=model.predict_uplift(X))
    """
    subject = ForeignSubject(model, source_X, expected, tolerance, control, outcome)
    return _run(ADAPTER_CHECKS, subject, type(model).__name__, only)


def check_fault(fault: Fault, X: Any, *, only: Iterable[str] | None = None) -> list[str]:
    """Hold a kind of fault to its contract, through one example of it.

    Parameters
    ----------
    fault : Fault
        Of a registered kind, in columns of `X`.
    X : DataFrame
        A true table of a thousand rows or so, in which those columns are tied to others.
    only : iterable of str, optional
        The checks to run. The default is all.

    Returns
    -------
    list of str
        The names of the checks run.

    Raises
    ------
    AssertionError
        One, which names each failure.

    Examples
    --------
    >>> check_fault(rda.faults.Unit("weight", 2.2046, rate=0.3), X)
    """
    return _run(FAULT_CHECKS, FaultSubject(fault, X), type(fault).__name__, only)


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
