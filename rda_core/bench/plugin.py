"""Registers the built-in data sets, corruptions and baselines, as any other plugin would."""

from rda_core.hookspecs import Offers, hookimpl
from rda_core.population import EFFECT_METHODS, SHIFT_METHODS, STABLE_METHODS

# Baselines that come in families, by name, with their place in `bench.population`.
FAMILIES = {
    f"{family}-{method}": f"{family}.{method.replace('-', '_')}"
    for family, methods in (
        ("shift", SHIFT_METHODS),
        ("stable", STABLE_METHODS),
        ("average", EFFECT_METHODS),
    )
    for method in methods
}


@hookimpl
def rda_datasets() -> Offers:
    return {
        "acic2016": "rda_core.bench.layouts:acic2016",
        "acic2019": "rda_core.bench.layouts:acic2019",
        "ihdp": "rda_core.bench.ihdp:replications",
        "ihdp-files": "rda_core.bench.layouts:ihdp",
        "simulated": "rda_core.bench.simulator:replications",
        "simulated-binary": "rda_core.bench.simulator:binary_replications",
    }


@hookimpl
def rda_corruptions() -> Offers:
    cells = "paper missing missing-blocks missing-dependent absent flips swaps noise offsets units"
    return {
        **_functions("corruptions", f"{cells} sentinels"),
        **_functions("selection", "selection proportional compositional disjoint"),
    }


@hookimpl
def rda_baselines() -> Offers:
    fills = "zero-fill screened-zero-fill mean-fill mice"
    return {
        **_functions("baselines", f"unadapted {fills} joint-adversary"),
        **_functions("population", "invariant dica udica crlr dgbr"),
        **{name: f"rda_core.bench.population:{place}" for name, place in FAMILIES.items()},
    }


def _functions(module: str, names: str) -> Offers:
    return {name: f"rda_core.bench.{module}:{name.replace('-', '_')}" for name in names.split()}
