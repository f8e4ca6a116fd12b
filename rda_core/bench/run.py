"""One run of a benchmark: its cells' keys, and the work that makes their records."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Self

import joblib
from sklearn.base import clone

from rda_core.bench import entries
from rda_core.bench.aiming import Aim, leaned_on, untouched
from rda_core.bench.cases import Case, context_of, digest, make_case
from rda_core.bench.entries import fingerprint
from rda_core.bench.failure import Failure, attempt
from rda_core.bench.held_out import MEASURES, HeldOut
from rda_core.bench.journal import Journal
from rda_core.bench.pipeline_faults import Injection, PipelineFault
from rda_core.bench.plan import Cell, Grid
from rda_core.bench.scoring import score
from rda_core.bench.trial import Fit, Standalone, fit
from rda_core.bench.workers import Workers
from rda_core.models.backbone import Backbone, as_seed
from rda_core.protocols import warn

# Cells that share one fit, each with its case.
Group = list[tuple[Cell, Case | Failure]]
OpenPool = Callable[[], AbstractContextManager[Workers]]

_FITS_PER_WORKER = 4


@dataclass(frozen=True)
class Run:
    """Everything that takes part, by name. A plugin that would not load is a `Failure`.

    Each data set has its own `corruptions`, since pipeline faults are sized to its columns.
    """

    studies: dict[str, list[Any]]
    backbones: dict[str, Any]
    methods: dict[str, Any]
    corruptions: dict[str, dict[str, Any]]
    context: str | None
    runtime_rows: int | None
    seed: int
    # By backbone and training key: a fit that was made to aim faults, and what it warned of.
    _early_fits: dict[tuple[str, str], tuple[Any, str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        planned: list[Grid],
        models: dict[str, Any],
        tables: dict[str, Any],
        folder: Path | None,
        context: str | None,
        seed: int,
    ) -> Self:
        def names(axis: str) -> dict[str, None]:
            return dict.fromkeys(name for grid in planned for name in getattr(grid, axis))

        count = max(grid.replications for grid in planned)
        return cls(
            backbones={
                name: entries.backbone(models.get(name, name)) for name in names("backbones")
            },
            methods={name: entries.method(name) for name in names("methods")},
            corruptions={
                dataset: {name: entries.corruption(name) for name in names("corruptions")}
                for dataset in names("datasets")
            },
            studies={
                name: entries.studies(tables.get(name, name), folder, count)
                for name in names("datasets")
            },
            context=context,
            runtime_rows=planned[0].runtime_rows,
            seed=seed,
        )

    def aimed(self, planned: list[Grid], journal: Journal, open_pool: OpenPool) -> list[Grid]:
        """The grids, with each kind of pipeline fault put to the columns that a model leans on."""
        grids = []
        for grid, dataset in ((each, name) for each in planned for name in each.datasets):
            known, study = self.corruptions[dataset], self.studies[dataset][0]
            kinds = {n: known[n] for n in grid.corruptions if isinstance(known[n], PipelineFault)}
            if isinstance(study, Failure):
                kinds = {}
            plain = [name for name in grid.corruptions if name not in kinds]
            grids.append(replace(grid, datasets=[dataset], corruptions=plain))
            for backbone in grid.backbones if kinds else ():
                aim = Aim(study, self._leaned_on(dataset, backbone, journal, open_pool))
                own = replace(grid, datasets=[dataset], backbones=[backbone])
                for aimed, corruptions in aim.grids(own, kinds):
                    grids.append(aimed)
                    known |= corruptions
        return grids

    def keys(self, planned: list[Grid]) -> dict[Cell, str]:
        """Each cell with its journal key. Replications come in turn, so any prefix is balanced."""
        counts = {name: len(studies) for name, studies in self.studies.items()}
        alone = {name for name, method in self.methods.items() if isinstance(method, Standalone)}
        cells = dict.fromkeys(cell for grid in planned for cell in grid.cells(counts, alone))
        data = {
            (name, at): self._data_key(study)
            for name, studies in self.studies.items()
            for at, study in enumerate(studies)
        }
        backbones, methods = _fingerprints(self.backbones), _fingerprints(self.methods)
        corruptions = {name: _fingerprints(own) for name, own in self.corruptions.items()}
        shared = version("rda"), self.seed

        def key(cell: Cell) -> str:
            corruption = corruptions[cell.dataset][cell.corruption]
            code = backbones.get(cell.backbone), methods[cell.method], corruption
            return str(joblib.hash(repr([cell, data[cell[:2]], code, shared])))

        datasets = list(self.studies)
        ordered = sorted(cells, key=lambda cell: (cell.replication, datasets.index(cell.dataset)))
        return {cell: key(cell) for cell in ordered}

    def records(self, cells: list[Cell], pool: Workers) -> Iterator[tuple[Cell, dict[str, Any]]]:
        """Fit a few backbones, then run their cells, each as a task that can be kept by itself."""
        groups = self._groups(cells, pool)
        while wave := dict(islice(groups, _FITS_PER_WORKER * pool.count)):
            fits = {at: self._early_fits.pop(at[2:]) for at in wave if at[2:] in self._early_fits}
            fitting = [
                (at, _fit, (self.backbones[cell.backbone], case))
                for at, ((cell, case), *_) in wave.items()
                if cell.backbone and at not in fits
            ]
            fits |= {at: (fitted, warned) for at, fitted, warned in pool.run(fitting)}
            scoring = [
                ((cell, at), score, (self.methods[cell.method], case, fits.get(at, [None])[0]))
                for at, group in wave.items()
                for cell, case in group
            ]
            for (cell, at), result, warned in pool.run(scoring):
                record = {"failure": result.message} if isinstance(result, Failure) else result
                corruption = self.corruptions[cell.dataset][cell.corruption]
                if isinstance(corruption, Injection):
                    record["injected"] = str(corruption.fault)
                warnings = dict.fromkeys([fits.get(at, (None, ""))[1], warned])
                yield cell, record | {"warning": "; ".join(filter(None, warnings))}

    def _groups(self, cells: list[Cell], pool: Workers) -> Iterator[tuple[Any, Group]]:
        """Each group under its data set, replication, backbone and training key."""
        for split, together in groupby(cells, lambda cell: (cell.dataset, cell.replication)):
            held_out, known = self._held_out(*split, pool), self.corruptions[split[0]]
            cases: dict[tuple[str, float], Case | Failure] = {}
            groups: dict[Any, Group] = defaultdict(list)
            for cell in together:
                if (cell.corruption, cell.level) not in cases:
                    made = self._case(*split, known[cell.corruption], cell.level, held_out)
                    cases[cell.corruption, cell.level] = made
                case = cases[cell.corruption, cell.level]
                training_key = getattr(case, "training_key", "")
                groups[*split, cell.backbone, training_key].append((cell, case))
            yield from groups.items()

    def _case(
        self, dataset: str, replication: int, corruption: Any, level: float, held_out: Any = None
    ) -> Any:
        study = self.studies[dataset][replication]
        context, seed = attempt(context_of, study, self.context), self._seed_of(replication)
        return attempt(
            make_case, study, corruption, level, context, seed, self.runtime_rows, held_out
        )

    def _held_out(self, dataset: str, replication: int, pool: Workers) -> HeldOut | None:
        study, seed = self.studies[dataset][replication], self._seed_of(replication)
        if isinstance(study, Failure) or study.effect is not None:
            return None
        runtime = study.split(seed, self.runtime_rows)[1]
        ((_, found, warned),) = pool.run([(None, HeldOut.learn, (runtime, seed))])
        if isinstance(found, Failure):
            warn(f"{dataset} cannot be scored by its outcomes: {found.message}")
            return None
        if warned:
            warn(f"on {dataset}, {warned}")
        return found  # type: ignore[no-any-return]

    def _leaned_on(
        self, dataset: str, backbone: str, journal: Journal, open_pool: OpenPool
    ) -> list[str]:
        """From the first replication's fit. The journal keeps it, so that resuming needs none."""
        study, model = self.studies[dataset][0], self.backbones[backbone]
        parts = self._data_key(study), fingerprint(model), fingerprint(leaned_on), self.seed
        if not journal.is_finished(key := str(joblib.hash(repr([parts, version("rda")])))):
            case = self._case(dataset, 0, untouched, 0)
            at = backbone, getattr(case, "training_key", "")
            with open_pool() as pool:
                if at not in self._early_fits:
                    ((_, fitted, warned),) = pool.run([(None, _fit, (model, case))])
                    self._early_fits[at] = fitted, warned
                ((_, order, _),) = pool.run([(None, leaned_on, (self._early_fits[at][0], case))])
            if isinstance(order, Failure):
                # The cells will meet the same error, and record it.
                return list(study.X.columns)
            journal.add(key, {"leaned_on": order})
        return list(journal.records[key]["leaned_on"])

    def _data_key(self, study: Any) -> tuple[Any, ...] | None:
        if isinstance(study, Failure):
            return None
        # What does not apply adds nothing, so that it leaves the keys of other cells as they are.
        extras = self.runtime_rows, study.effect is None and MEASURES
        return digest(study), context_of(study, self.context), *filter(None, extras)

    def _seed_of(self, replication: int) -> int:
        return as_seed(self.seed * 100_003 + replication)


def _fit(backbone: Backbone, case: Case) -> Fit:
    return fit(clone(backbone).set_params(random_state=case.seed), case.training)


def _fingerprints(things: dict[str, Any]) -> dict[str, str]:
    return {name: fingerprint(thing) for name, thing in things.items()}
