"""Our time against the peers', in one run on the same cores.

Run as `python tests/benchmarks/speed.py [default] [models] [calls] [growth] [networks]`. The last
needs the extras `catenets` and `pyro`. Times are wall-clock. A peer gets the best of its thread
settings, and we get our defaults.
"""

import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from econml.dml import CausalForestDML
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from threadpoolctl import threadpool_limits

import rda_core as rda
from rda_core.bench.corruptions import missing, paper
from rda_core.bench.simulator import simulate
from rda_core.table.io.reading import read_table

TRAINING_ROWS = 2_000
# Shorter work is repeated, and its best time counts.
ENOUGH_SECONDS, MOST_RUNS = 1.0, 20


def timed(work):
    seconds = []
    while sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_RUNS:
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def fastest(work, forest=None):
    """The peer's time and result, on one thread or on all."""
    runs = []
    for threads in (1, None):
        for each in forest.model_cate.estimators_ if forest else ():
            each.n_jobs = threads or -1
        with threadpool_limits(threads):
            runs.append(timed(work))
    return min(runs, key=lambda run: run[0])


def distance(left, right):
    return float(np.sqrt(np.mean((left - right) ** 2)))


def show(work, ours, peer, note=""):
    print(f"{work}: {ours:.3g} s against {peer:.3g} s, {peer / ours:.2g}x {note}", flush=True)


def split(columns, runtime_rows, training_rows=TRAINING_ROWS):
    """Training covariates, outcomes and arms, and distinct clean rows of the same population."""
    study = simulate(rows=training_rows + runtime_rows, columns=columns)
    training = (part[:training_rows] for part in (study.X, study.y, study.treatment))
    return *training, study.X[training_rows:].reset_index(drop=True)


def with_false_values(rows):
    """Gaps, and three faults that leave doubt."""
    rng = np.random.default_rng(0)
    faults = [
        rda.faults.Unit("x1", 2.2046, rate=0.3),
        rda.faults.Default("x2", 0, rate=0.2),
        rda.faults.Offset("x5", 3 * rows["x5"].std(), rate=0.2),
    ]
    for fault in faults:
        rows = fault.apply(rows, rng)
    return missing(rows, 0.1)


def causal_forest(X, y, treatment, **options):
    nuisances = {"model_y": LGBMRegressor(verbose=-1), "model_t": LGBMClassifier(verbose=-1)}
    forest = CausalForestDML(**nuisances, discrete_treatment=True, random_state=0, **options)
    return forest.fit(y, treatment, X=X)


def default():
    """`auto` and `adapt`, against MICE and a causal forest, with a tenth of the cells missing."""
    X, y, treatment, clean = split(25, 300_000)
    rows = missing(clean, 0.1)
    ours, model = timed(lambda: rda.backbone().fit(X, y, treatment=treatment))
    imputing, mice = fastest(lambda: IterativeImputer().fit(X))
    fits = [fastest(partial(causal_forest, X, y, treatment, n_jobs=jobs)) for jobs in (1, -1)]
    fitting, forest = min(fits, key=lambda fit: fit[0])
    show("fit", ours, fitting + imputing)

    def peer(name, rows):
        filling, filled = fastest(lambda: mice.transform(rows))
        return filling + fastest(lambda: getattr(forest, name)(filled), forest)[0]

    for count in (800, 20_000, 300_000):
        ours = timed(lambda new=rows[:count]: rda.adapt(model, new).effect(new))[0]
        show(f"adapt and effect, {count:,} rows", ours, imputing + peer("effect", rows[:count]))
    adapted, one = rda.adapt(model, rows[:800]), rows[rows.isna().sum(axis=1) == 2][:1]
    for name in ("effect", "effect_interval"):
        for new in (one, rows[:20_000]):
            ours = timed(partial(getattr(adapted, name), new))[0]
            show(f"{name}, {len(new):,} rows", ours, peer(name, new))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        for count in (800, 20_000, 300_000):
            rows[:count].round(3).to_csv(path, index=False)
            ours, theirs = (timed(partial(read, path))[0] for read in (read_table, pd.read_csv))
            show(f"read a CSV file, {count:,} rows", ours, theirs)
    new, truth = rows[:5_000], model.effect(clean[:5_000])
    quick, careful = (
        distance(each.effect(new), truth)
        for each in (adapted, rda.adapt(model, new, method="restore"))
    )
    print(f"distance from the clean answers, over restore's: {quick / careful:.3f}")


def models(checked=5_000):
    """Each model against MICE and a forest, but TARNet against MICE and itself."""
    records = []
    for columns, count in ((25, 20_000), (25, 200_000), (200, 20_000)):
        X, y, treatment, clean = split(columns, count)
        imputing, mice = fastest(lambda X=X: IterativeImputer().fit(X))
        forest = causal_forest(X, y, treatment)
        fitted = {n: rda.backbone(n).fit(X, y, treatment=treatment) for n in ("auto", "tarnet")}
        fitted["forest"] = rda.adapt(forest, X[:1], source_X=X).model
        for kind, rows in (("gaps", missing(clean, 0.1)), ("false", with_false_values(clean))):
            filling, filled = fastest(partial(mice.transform, rows))
            asking = fastest(partial(forest.effect, filled), forest)[0]
            own = fastest(partial(fitted["tarnet"].clean_responses, filled))[0]
            for name, model in fitted.items():
                learning, adapted = timed(partial(rda.adapt, model, rows))
                answering, effects = timed(partial(adapted.effect, rows))
                careful = rda.adapt(model, rows, method="restore").effect(rows[:checked])
                truth = model.effect(clean[:checked])
                peer = filling + (own if name == "tarnet" else asking)
                records.append(
                    {
                        "shape": f"{count:,} x {columns}",
                        "rows with": kind,
                        "model": name,
                        "method": adapted.method.name,
                        "adapt": learning,
                        "effect": answering,
                        "both, faster by": (imputing + peer) / (learning + answering),
                        "effect, faster by": peer / answering,
                        "distance": distance(effects[:checked], truth) / distance(careful, truth),
                    }
                )
    print(pd.DataFrame(records).round(3).to_string(index=False), flush=True)


def calls():
    """The other questions, for `auto` on 25 columns with gaps and false values."""
    X, y, treatment, clean = split(25, 20_000)
    model, table = rda.backbone().fit(X, y, treatment=treatment), {}
    for count in (800, 20_000):
        rows = with_false_values(clean[:count])
        adapted, sited = rda.adapt(model, rows), rows.assign(site=np.arange(count) % 4)
        names = [
            "effect",
            "effect_interval",
            "worth_asking",
            "repair",
            "false_probability",
            "check",
        ]
        work = {"adapt": partial(rda.adapt, model, rows)}
        work |= {name: partial(getattr(adapted, name), rows) for name in names}
        work |= {
            "adapt and report": lambda rows=rows: rda.adapt(model, rows).report,
            "to_html": adapted.report.to_html,
            "adapt by 4 sites": partial(rda.adapt, model, sited, by="site"),
            "adapt with adversary": partial(rda.adapt, model, rows, method="adversary"),
            "adapt with replay": partial(rda.adapt, model, rows, method="replay"),
        }
        table[f"{count:,} rows"] = {name: timed(call)[0] for name, call in work.items()}
    print(pd.DataFrame(table).round(3).to_string(), flush=True)


def growth():
    """The slowest case: the paper's corruption in every column."""

    def stages(count, columns):
        X, y, treatment, clean = split(columns, count // 4, count)
        rows = paper(clean, 0.2)
        fitting, model = timed(lambda: rda.backbone().fit(X, y, treatment=treatment))
        adapting, adapted = timed(lambda: rda.adapt(model, rows))
        return fitting, adapting, timed(lambda: adapted.effect(rows))[0], adapted.method.name

    sizes = [(2_000, 50), (20_000, 50), (200_000, 50), (2_000, 200), (2_000, 500)]
    table = pd.DataFrame([stages(*s) for s in sizes], sizes, ["fit", "adapt", "effect", "method"])
    print(table.round(2).to_string(), flush=True)


def networks():
    from fit_speed import contest_results

    for result in contest_results():
        errors = "(errors {ours_error:.2f} and {peer_error:.2f})".format(**result)
        show(result["work"], result["ours_seconds"], result["peer_seconds"], errors)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (default, models, calls, growth, networks)}
    for name in sys.argv[1:] or parts:
        parts[name]()
