"""Bringing the tree of an older file up to today's format, one format at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from rda_core.protocols import State
from rda_core.state import TAG


def migrated(state: State, version: int) -> State:
    for step in _STEPS[version - 1 :]:
        step(state)
    return state


def _from_1(state: State) -> None:
    """Records get tags, and faults become records of their own kinds, in the user's units."""
    backbone, adaptation = state["backbone"], state["adaptation"]
    fitted = backbone["fitted"]
    posterior = fitted.pop("posterior_")
    profile = posterior["profile"]
    del profile["gains"]
    for marginal in profile["marginals"]:
        marginal[TAG] = "NumberMarginal" if "knots" in marginal else "LevelMarginal"
        for old, new in (("slip", "label_noise"), ("strays", "off_grid_share")):
            if old in marginal:
                marginal[new] = marginal.pop(old)
        if marginal.pop("slope", None) is not None:
            marginal |= {"lowest_draw": marginal["low"], "highest_draw": marginal["high"]}
    fitted |= {
        "profile": profile,
        "trusted": posterior["corruption"]["trusted"],
        "outcome_name_": "",
    }
    if backbone["name"] == "auto":
        for member in (m for kind in backbone["state"]["stack"]["kinds"] for m in kind["members"]):
            member[TAG] = (
                "TreeModel"
                if "text" in member
                else "TermModel"
                if "draws" in member
                else "IndexModel"
            )
    if adaptation is not None:
        corruption = adaptation.pop("corruption")
        names = [column["name"] for column in fitted["schema_"]["columns"]]
        regime = {name: adaptation.pop(name) for name in ("method", "state", "seed")}
        regime |= {"faults": list(_faults_of_1(corruption, names, profile["marginals"]))}
        regime |= {"declared": 0, "stretched": [], "trusted": corruption["trusted"], "usual": None}
        adaptation |= {"regime": regime, "by": None, "origins": []}


def _faults_of_1(corruption: State, names: list[str], marginals: list[State]) -> Iterator[State]:
    for at, (name, marginal) in enumerate(zip(names, marginals, strict=True)):
        low, high = (limit if math.isfinite(limit) else None for limit in corruption["limits"][at])
        if (values := corruption["sentinels"][at]) or (low, high) != (None, None):
            yield {"kind": "Impossible", "column": name, "values": values, "low": low, "high": high}
        for fault in corruption["faults"][at]:
            shared = {"column": name, "rate": fault["rate"], "off_grid": fault["off_grid"]}
            yield shared | (
                {"kind": "Flipped"} if fault["kind"] == "swap" else _number_fault(fault, marginal)
            )


def _number_fault(fault: State, marginal: State) -> dict[str, Any]:
    """Format 1 has `gain * x + offset + N(0, noise²)` for every kind, with x standardised."""
    factor, noise = fault["gain"], fault["noise"] * marginal["scale"]
    offset = marginal["center"] * (1 - factor) + fault["offset"] * marginal["scale"]
    return {
        "offset": {"kind": "Offset", "amount": offset, "noise": noise},
        "noise": {"kind": "Noise", "spread": noise},
        "replaced": {"kind": "Replaced", "mean": offset, "spread": noise},
        "sentinel": {"kind": "Default", "value": round(offset, 6), "off_grid": None},
    }.get(fault["kind"], {"kind": "Unit", "factor": factor, "offset": offset, "noise": noise})


_STEPS: list[Callable[[State], None]] = [_from_1]
