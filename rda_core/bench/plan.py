"""Which cells a benchmark has: the presets, and the user's changes to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from rda_core import registry
from rda_core.bench.pipeline_faults import PIPELINE_FAULTS
from rda_core.bench.plugin import FAMILIES
from rda_core.table.frames import listing

UNADAPTED = "unadapted"
# The paper's models by its names for them. Without the second stage, VEGAN is its VEGAN-I.
PAPER_BACKBONES: dict[str, tuple[str, dict[str, Any]]] = {
    "TARNet": ("tarnet", {}),
    "CFR-Wass": ("cfr", {"distance": "wasserstein"}),
    "SITE": ("site", {}),
    "Dragonnet-Base": ("dragonnet", {"targeted": False}),
    "Dragonnet-TR": ("dragonnet", {"targeted": True}),
    "CEVAE": ("cevae", {}),
    "BTARNET": ("btarnet", {}),
    "BCEVAE": ("bcevae", {}),
    "TEDVAE": ("tedvae", {}),
    "VEGAN-I": ("vegan", {}),
}
_PAPER_LEVELS = (0.05, 0.125, 0.2, 0.333)
_ADAPTATIONS = ("adversary", "restore", "replay", "auto")


class Cell(NamedTuple):
    """One row of the results. `backbone` is empty for a method that needs none."""

    dataset: str
    replication: int
    backbone: str
    corruption: str
    level: float
    method: str


@dataclass(frozen=True)
class Grid:
    """Every combination of these is run."""

    datasets: Sequence[str] = ("ihdp",)
    backbones: Sequence[str] = ("tarnet",)
    methods: Sequence[str] = ("zero-fill", "mean-fill", "mice", "joint-adversary", *_ADAPTATIONS)
    corruptions: Sequence[str] = ("paper",)
    levels: Sequence[float] = (0, 0.125, 0.333)
    replications: int = 3
    runtime_rows: int | None = None

    def cells(self, counts: dict[str, int], standalone: set[str]) -> Iterator[Cell]:
        """`counts` says how many replications each data set has."""
        for dataset, corruption, level, method in product(
            self.datasets, self.corruptions, self.levels, self.methods
        ):
            for replication, backbone in product(
                range(min(self.replications, counts[dataset])),
                [""] if method in standalone else self.backbones,
            ):
                yield Cell(dataset, replication, backbone, corruption, float(level), method)


def grids(preset: str, has_data: bool, **changes: Any) -> list[Grid]:
    """The preset's grids with other people's plugins added, and then the `changes` made."""
    presets = {
        "default": [Grid(backbones=("tarnet", "econml-causal-forest"))],
        "paper": _paper(has_data),
        "corruptions": [
            Grid(
                methods=("mice", "adversary", "auto"),
                corruptions=offered("corruption"),
                levels=(0.2,),
            )
        ],
        "population": _population(),
        "faults": _faults(),
    }
    if preset not in presets:
        raise ValueError(f"unknown preset {preset!r}; there are {listing(presets)}")
    changes = {name: _expanded(name, value) for name, value in changes.items() if value is not None}
    planned = []
    for grid in presets[preset]:
        backbones = [*grid.backbones, *_strangers("backbone")]
        methods = [*grid.methods, *_strangers("method"), *_strangers("baseline")]
        grid = replace(replace(grid, backbones=backbones, methods=methods), **changes)
        _check(grid)
        planned.append(replace(grid, methods=[UNADAPTED, *grid.methods]))
    return planned


def offered(kind: str) -> list[str]:
    return registry.installed().names(kind)


def _paper(has_data: bool) -> list[Grid]:
    narrow, wide = ("ihdp-files", "acic2019") if has_data else ("ihdp", "simulated")
    planned = []
    # On the wide set every column is corrupted, so level 1 would leave nothing.
    for dataset, levels in ((narrow, (*_PAPER_LEVELS, 1)), (wide, _PAPER_LEVELS)):
        methods = ("zero-fill", "screened-zero-fill", "mice", "joint-adversary")
        field = Grid((dataset,), list(PAPER_BACKBONES), methods, levels=levels, replications=20)
        planned += [
            replace(field, methods=("zero-fill",), levels=(0,)),
            field,
            replace(field, backbones=("TARNet",), methods=("adversary", "auto")),
        ]
    return planned


def _population() -> list[Grid]:
    methods = [*FAMILIES, "invariant", "dica", "udica"]
    shifted = Grid(methods=methods, corruptions=("selection",), levels=(1,))
    return [
        shifted,
        replace(shifted, corruptions=("proportional", "compositional"), levels=(0.5,)),
        replace(shifted, datasets=("simulated-binary",), methods=("crlr", "dgbr")),
    ]


def _faults() -> list[Grid]:
    # More rows would hardly move a fault's harm, and every fault would wait for them.
    shared = Grid(backbones=("auto",), methods=("auto",), replications=1, runtime_rows=4_000)
    levels = dict.fromkeys(level for kind in PIPELINE_FAULTS.values() for level in kind.levels)
    return [
        replace(
            shared,
            corruptions=[name for name, kind in PIPELINE_FAULTS.items() if level in kind.levels],
            levels=(level,),
        )
        for level in levels
    ]


def _strangers(kind: str) -> list[str]:
    offers = registry.installed().offers
    home = offers["baseline"][UNADAPTED].distribution
    return sorted(name for name, offer in offers[kind].items() if offer.distribution != home)


def _expanded(axis: str, value: Any) -> Any:
    """One value may stand for a list of one, and `"all"` for everything that is installed."""
    if axis in ("replications", "runtime_rows"):
        return value
    values = [value] if isinstance(value, str | int | float) else list(value)
    if not values:
        raise ValueError(f"{axis} is empty, so there is nothing to run")
    kinds = ["baseline", "method"] if axis == "methods" else [axis.removesuffix("s")]
    if axis != "levels" and "all" in values:
        values = [name for kind in kinds for name in offered(kind)] + values
    return [name for name in values if name != "all" or axis == "levels"]


def _check(grid: Grid) -> None:
    for name in ("replications", "runtime_rows"):
        if (count := getattr(grid, name)) is not None and (not isinstance(count, int) or count < 1):
            raise ValueError(f"{name} must be a whole number from 1, got {count!r}")
    if wrong := [level for level in grid.levels if isinstance(level, str) or not 0 <= level <= 1]:
        raise ValueError(f"levels must lie between 0 and 1, as in 0.2, got {listing(wrong)}")
