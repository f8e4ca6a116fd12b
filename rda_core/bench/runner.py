"""`benchmark`: backbones x methods x data sets x corruption levels x replications."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from rda_core.bench import entries
from rda_core.bench.journal import Journal
from rda_core.bench.plan import Cell, grids
from rda_core.bench.run import Run
from rda_core.bench.scoring import METRICS, NOTES
from rda_core.bench.workers import workers
from rda_core.models.backbone import as_seed
from rda_core.progress import track
from rda_core.protocols import warn

Folder = str | os.PathLike[str]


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
    runtime_rows: int | None = None,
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
    preset : {"default", "paper", "corruptions", "population", "faults"}
        "faults" tries pipeline faults on the columns that each backbone leans on.
    data : path, optional
        The folder of published data sets.
    context : str, optional
        The column whose values are environments.
    runtime_rows : int, optional
        The most held-out rows that are corrupted and scored.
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
    >>> rda.benchmark(["auto", "tarnet"], ["mice", "restore"], levels=[0.2], replications=2)
    >>> rank_harms(rda.benchmark(preset="faults", datasets=Study(X, y, treatment)))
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
        runtime_rows=runtime_rows,
    )
    if data is not None and not Path(data).is_dir():
        raise FileNotFoundError(f"there is no data folder {data}")
    source, folder = (None if path is None else Path(path) for path in (data, output))
    run = Run.of(planned, models or {}, tables or {}, source, context, as_seed(random_state))
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    journal, open_pool = Journal(folder), partial(workers, n_jobs, scheduler)
    keys = run.keys(run.aimed(planned, journal, open_pool))
    if pending := [cell for cell, key in keys.items() if not journal.is_finished(key)]:
        with open_pool() as pool:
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


def _tidy(records: list[dict[str, Any]]) -> pd.DataFrame:
    results = pd.DataFrame(records).reindex(columns=[*Cell._fields, *METRICS])
    notes = {name: [record.get(name, "") for record in records] for name in NOTES}
    return results.astype(dict.fromkeys(METRICS, float)).assign(**notes)
