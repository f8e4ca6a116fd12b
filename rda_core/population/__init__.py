"""Weights, average effects and evaluation. Importing this loads no numerical library."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Protocol, runtime_checkable

from rda_core.protocols import Array

# Each method's name, and its home in this package. For sample weights the first is the default.
EFFECT_METHODS = {
    "matching": "matching:Matching",
    "psm": "matching:ScoreMatching",
    "ipw": "propensity:InverseWeighting",
    "dr": "propensity:DoublyRobust",
    "d2vd": "decomposition:VariableDecomposition",
    "entropy": "balancing:EntropyBalancing",
    "arb": "balancing:ResidualBalancing",
    "dcb": "balancing:DifferentiatedBalancing",
}
SHIFT_METHODS = {
    "density-ratio": "propensity:DensityRatio",
    "entropy": "balancing:EntropyBalancing",
}
STABLE_METHODS = {
    "srdo": "propensity:DensityRatio",
    "global-balancing": "global_balancing:GlobalBalancing",
    "dgbr": "deep_balancing:DeepBalancing",
}
# Sample weights keep an effective sample size of this share of the rows, unless told otherwise.
LEAST_SHARE = 0.1


@runtime_checkable
class Weighter(Protocol):
    """What `method=` takes in place of a name, in every function of this package."""

    def weights(self, source: Array, target: Array, /) -> Array:
        """One weight from 0 up for each source row, on any scale.

        Both samples are complete float matrices with the same standardised columns.
        """
        ...


def resolve(method: str | Weighter, homes: Mapping[str, str]) -> tuple[str, Any]:
    """The method's name, and the object that does its work."""
    known = ", ".join(map(repr, homes))
    if isinstance(method, str):
        if method not in homes:
            raise ValueError(f"unknown method {method!r}; the methods are {known}")
        module, name = homes[method].split(":")
        return method, getattr(import_module(f"{__name__}.{module}"), name)()
    if isinstance(method, type) or not isinstance(method, Weighter):
        raise TypeError(
            f"method must be one of {known}, or an object with weights(source, target); "
            f"got {method!r}"
        )
    return type(method).__name__, method
