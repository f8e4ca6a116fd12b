"""`benchmark`: backbones x methods x data sets x corruption levels x replications."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from sklearn.base import clone

from rda_core.bench import entries
from rda_core.bench.cases import Case, context_of, digest, make_case
from rda_core.bench.entries import fingerprint
from rda_core.bench.failure import Failure, attempt
from rda_core.bench.journal import Journal
from rda_core.bench.plan import Cell, Grid, grids
from rda_core.bench.scoring import METRICS, score
from rda_core.bench.trial import Fit, Standalone, fit
from rda_core.bench.workers import Workers, workers
from rda_core.models.backbone import Backbone, as_seed
from rda_core.progress import track
from rda_core.protocols import warn

Folder = str | os.PathLike[str]
# Cells that share one fit, each with its case.
Group = list[tuple[Cell, Case | Failure]]

_FITS_PER_WORKER = 4


def benchmark(
    backbones: Any = None,
    methods: Sequence[str] | None = None,
    datasets: Any = None,
    corruptions: Sequence[str] | None = None,
    levels: Sequence[float] | None = None,
    replications: int | None = None,
    *,
    preset: str = "default",
    data: Folder | None = None,
    context: str | None = None,
    output: Folder | None = None,
    n_jobs: int = -1,
    scheduler: str | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Score every combination, and return one row for each. What is None comes from the `preset`.

    Parameters
    ----------
    backbones : names or unfitted backbones, optional
        A dict labels them.
    methods, corruptions : sequence of str, optional
    datasets : names or Study, optional
        A dict labels them.
    levels : sequence of float, optional
        The strengths of the corruptions.
    replications : int, optional
    preset : str
    data : path, optional
        The folder of published data sets.
    context : str, optional
        The column whose values are environments.
    output : path, optional
        Each cell is kept in this folder as it ends, so the same call resumes. The table, Markdown
        and a page are written there too.
    n_jobs : int
        The number of processes. -1 is one for each core.
    scheduler : str, optional
        The address of a Dask scheduler.
    random_state : int or None

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> rda.benchmark(["auto", "tarnet"], ["none", "restore"], levels=[0.2], replications=2)
    """
    models = entries.labelled(backbones, lambda model: " ".join(repr(model).split()))
    tables = entries.labelled(datasets, lambda _: "table")
    planned = grids(
        preset,
        data is not None,
        backbones=models,
        methods=methods,
        datasets=tables,
        corruptions=corruptions,
        levels=levels,
        replications=replications,
    )
    if data is not None and not Path(data).is_dir():
        raise FileNotFoundError(f"there is no data folder {data}")
    source, folder = (None if path is None else Path(path) for path in (data, output))
    run = _Run.of(planned, models or {}, tables or {}, source, context, as_seed(random_state))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    journal, keys = Journal(folder), run.keys(planned)
    if pending := [cell for cell, key in keys.items() if not journal.is_finished(key)]:
        with workers(n_jobs, scheduler) as pool:
            for cell, record in track(run.records(pending, pool), "Benchmark", len(pending)):
                journal.add(keys[cell], cell._asdict() | record)
    results = _tidy([journal.records[key] for key in keys.values()])
    if len(failed := results[results["failure"] != ""]):
        first = failed.iloc[0]
        warn(
            f"{len(failed)} of {len(results)} cells failed; see the column 'failure'. The first is "
            f"{first.backbone} with {first.method} on {first.dataset}: {first.failure}"
        )
    if folder:
        from rda_core.bench.report import write_report

        write_report(results, folder, is_paper=preset == "paper")
    return results


@dataclass(frozen=True)
class _Run:
    """Everything that takes part, by name. A plugin that would not load is a `Failure`."""

    studies: dict[str, list[Any]]
    backbones: dict[str, Any]
    methods: dict[str, Any]
    corruptions: dict[str, Any]
    context: str | None
    seed: int

    @classmethod
    def of(
        cls,
        planned: list[Grid],
        models: dict[str, Any],
        tables: dict[str, Any],
        folder: Path | None,
        context: str | None,
        seed: int,
    ) -> "_Run":
        def names(axis: str) -> dict[str, None]:
            return dict.fromkeys(name for grid in planned for name in getattr(grid, axis))

        count = max(grid.replications for grid in planned)
        return cls(
            backbones={
                name: entries.backbone(models.get(name, name)) for name in names("backbones")
            },
            methods={name: entries.method(name) for name in names("methods")},
            corruptions={name: entries.plugin("corruption", name) for name in names("corruptions")},
            studies={
                name: entries.studies(tables.get(name, name), folder, count)
                for name in names("datasets")
            },
            context=context,
            seed=seed,
        )

    def keys(self, planned: list[Grid]) -> dict[Cell, str]:
        """Each cell with its journal key. Replications come in turn, so any prefix is balanced."""
        counts = {name: len(studies) for name, studies in self.studies.items()}
        alone = {name for name, method in self.methods.items() if isinstance(method, Standalone)}
        cells = dict.fromkeys(cell for grid in planned for cell in grid.cells(counts, alone))
        data = {
            (name, at): None
            if isinstance(study, Failure)
            else (digest(study), context_of(study, self.context))
            for name, studies in self.studies.items()
            for at, study in enumerate(studies)
        }
        backbones, methods, corruptions = (
            {name: fingerprint(thing) for name, thing in things.items()}
            for things in (self.backbones, self.methods, self.corruptions)
        )
        shared = version("rda"), self.seed

        def key(cell: Cell) -> str:
            code = backbones.get(cell.backbone), methods[cell.method], corruptions[cell.corruption]
            return str(joblib.hash(repr([cell, data[cell[:2]], code, shared])))

        datasets = list(self.studies)
        ordered = sorted(cells, key=lambda cell: (cell.replication, datasets.index(cell.dataset)))
        return {cell: key(cell) for cell in ordered}

    def records(self, cells: list[Cell], pool: Workers) -> Iterator[tuple[Cell, dict[str, Any]]]:
        """Fit a few backbones, then run their cells, each as a task that can be kept by itself."""
        groups = self._groups(cells)
        while wave := list(islice(groups, _FITS_PER_WORKER * pool.count)):
            firsts = [(at, *group[0]) for at, group in enumerate(wave)]
            fitting = [
                (at, _fit, (self.backbones[cell.backbone], case))
                for at, cell, case in firsts
                if cell.backbone
            ]
            fits = {at: (fitted, warned) for at, fitted, warned in pool.run(fitting)}
            scoring = [
                ((cell, at), score, (self.methods[cell.method], case, fits.get(at, [None])[0]))
                for at, group in enumerate(wave)
                for cell, case in group
            ]
            for (cell, at), result, warned in pool.run(scoring):
                record = {"failure": result.message} if isinstance(result, Failure) else result
                warnings = dict.fromkeys([fits.get(at, (None, ""))[1], warned])
                yield cell, record | {"warning": "; ".join(filter(None, warnings))}

    def _groups(self, cells: list[Cell]) -> Iterator[Group]:
        for (dataset, replication), together in groupby(cells, lambda cell: cell[:2]):
            study = self.studies[dataset][replication]
            context = attempt(context_of, study, self.context)
            seed = as_seed(self.seed * 100_003 + replication)
            cases: dict[tuple[str, float], Case | Failure] = {}
            groups: dict[tuple[str, str], Group] = defaultdict(list)
            for cell in together:
                if (cell.corruption, cell.level) not in cases:
                    corruption = self.corruptions[cell.corruption]
                    made = attempt(make_case, study, corruption, cell.level, context, seed)
                    cases[cell.corruption, cell.level] = made
                case = cases[cell.corruption, cell.level]
                groups[cell.backbone, getattr(case, "training_key", "")].append((cell, case))
            yield from groups.values()


def _fit(backbone: Backbone, case: Case) -> Fit:
    return fit(clone(backbone).set_params(random_state=case.seed), case.training)


def _tidy(records: list[dict[str, Any]]) -> pd.DataFrame:
    results = pd.DataFrame(records).reindex(columns=[*Cell._fields, *METRICS, "warning", "failure"])
    results = results.astype(dict.fromkeys(METRICS, float))
    return results.assign(failure=[record.get("failure", "") for record in records])
