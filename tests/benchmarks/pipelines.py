"""The pipeline tables of docs/accuracy.md.

Run as `python tests/benchmarks/pipelines.py DATA [found] [batches] [origins] [calibration]`, where
DATA holds the stroke trial as `real/ist.csv.gz`.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

import rda_core as rda
from rda_core import faults

RNG = np.random.default_rng(0)
STROKE = {
    "Unit": faults.Unit("RSBP", 1 / 7.5006),
    "Unit, in 30%": faults.Unit("AGE", 12, rate=0.3),
    "Inverted flag": faults.Recoded("RDEF2", {"Y": "N", "N": "Y"}),
    "Renamed labels": faults.Recoded("STYPE", {"a": "TACS", "b": "PACS", "c": "LACS"}),
    "Renamed column": faults.Renamed("AGE", "years"),
    "Swapped columns": faults.Swapped("AGE", "RSBP"),
    "Default": faults.Default("RSBP", 0),
    "Default, in 40%": faults.Default("AGE", 70, rate=0.4),
    "Bad join, in 30%": faults.BadJoin(("RDEF2", "RDEF4", "RDEF5"), rate=0.3),
    "Rounded down": faults.Rounded("AGE", 10, "down"),
    "Top-coded": faults.Capped("AGE", 75),
}
CANCER = {
    "Unit": faults.Unit("mean radius", 1 / 2.54),
    "Unit, in 30%": faults.Unit("mean area", 100, rate=0.3),
    "Renamed column": faults.Renamed("mean texture", "grain"),
    "Swapped columns": faults.Swapped("mean radius", "worst radius"),
    "Default": faults.Default("mean area", 0),
    "Default, in 40%": faults.Default("mean texture", 19, rate=0.4),
    "Bad join, in 30%": faults.BadJoin(("worst radius", "worst area"), rate=0.3),
    "Rounded down": faults.Rounded("mean texture", 5, "down"),
    "Top-coded": faults.Capped("mean area", 700),
}


def distance(left, right):
    return float(np.sqrt(np.mean((left - right) ** 2)))


def stroke_trial(data):
    """Complete baseline rows, shuffled, and each one's country."""
    trial = pd.read_csv(data / "real" / "ist.csv.gz", encoding="latin1", low_memory=False)
    baseline = trial.loc[:, "RDELAY":"STYPE"].dropna().sample(frac=1, random_state=0)
    return baseline, trial["COUNTRY"][baseline.index]


def reading(training, columns):
    """A model whose effect is a sum over these columns, with a spread of 1 in training."""
    features = pd.get_dummies(training[list(columns)]).astype(float)
    weights = RNG.uniform(0.5, 1.5, features.shape[1]) * RNG.choice([-1, 1], features.shape[1])
    weights = weights / (features.std() if len(features.T) == len(columns) else np.ptp(features, 0))
    weights /= (features @ weights).std()

    def effect(rows):
        sent = pd.get_dummies(rows[list(columns)]).reindex(columns=features.columns, fill_value=0)
        return ((sent.astype(float) - features.mean()) @ weights).to_numpy()

    return rda.adapt(effect, training[:5], source_X=training).model


def found(data):
    """Distance from the clean answers: with nothing undone, adapted, and declared."""
    cancer = load_breast_cancer(as_frame=True).data.sample(frac=1, random_state=0)
    for table, cut, made in ((stroke_trial(data)[0][:2800], 2000, STROKE), (cancer, 380, CANCER)):
        clean, errors = table[cut:], {}
        for name, fault in made.items():
            model, sent = reading(table[:cut], fault.columns), fault.apply(clean, RNG)
            options = [{"trust": list(table)}, {}, {"known": [fault]}]
            models = [rda.adapt(model, sent, **each) for each in options]
            errors[name] = [distance(each.effect(sent), model.effect(clean)) for each in models]
            errors[name].append(models[1].report.expected_error)
        print(pd.DataFrame(errors, ["as sent", "adapted", "declared", "expected"]).T.round(2))


def batches(data):
    """The shares of 200-row batches that are called stale, and that are refused."""
    table, country = stroke_trial(data)
    first, later, results = table[2000:2800], table[2800:], []
    model = reading(table[:2000], ["AGE", "RSBP", "RDEF2", "RDEF4", "RDEF5", "STYPE"])
    healthy = rda.adapt(model, first)

    def judge(kind, adapted, rows):
        try:
            is_refused = adapted.effect(rows) is None
        except rda.StaleError:
            is_refused = True
        results.append((kind, adapted.check(rows).stale, is_refused))

    for fault in STROKE.values():
        mending = rda.adapt(model, fault.apply(first, RNG))
        for clean in (later.sample(200, random_state=RNG) for _ in range(5)):
            sent = fault.apply(clean, RNG)
            judge("unchanged", mending, sent)
            for kind, old, right, rows in (
                ("appears", healthy, mending, sent),
                ("goes", mending, healthy, clean),
            ):
                if distance(*(each.unchecked().effect(rows) for each in (old, right))) > 0.25:
                    judge(kind, old, rows)
    for _, rows in later.groupby(country):
        for start in range(0, min(len(rows) - 199, 1000), 200):
            judge("one country", healthy, rows[start : start + 200])
    for _ in range(100):
        ordered = later.sort_values(list(RNG.choice(later.columns, 2, replace=False)))
        judge("sorted chunk", healthy, ordered[RNG.integers(len(later) - 200) :][:200])
    shares = pd.DataFrame(results, columns=["kind", "stale", "refused"]).groupby("kind")
    print(shares.agg(["sum", "size"]))


def origins(data):
    """200 origins of 50 rows, of which every tenth sends ages in months."""
    table, _ = stroke_trial(data)
    model, clean = reading(table[:2000], ["AGE", "RSBP"]), table[2000:12_000]
    site = np.arange(len(clean)) // 50
    sent = clean.assign(AGE=clean["AGE"] * np.where(site % 10, 1, 12), site=site)
    for by in (None, "site"):
        started = time.process_time()
        error = distance(rda.adapt(model, sent, by=by).effect(sent), model.effect(clean))
        print(f"by={by}: error {error:.3f} in {time.process_time() - started:.2f} s")


def calibration(data):
    """In each fifth of `false_probability`: its mean, and the share of cells that are false."""
    table, _ = stroke_trial(data)
    model, clean, cells = reading(table[:2000], ["AGE"]), table[2000:8000], []
    flips = [faults.Flipped(name, rate=0.2) for name in ("RDEF2", "RDEF4", "RCT", "STYPE")]
    numbers = [faults.Offset("AGE", 30, rate=0.2), faults.Noise("RSBP", 60, rate=0.2)]
    for fault in [*flips, *numbers, faults.Default("RSBP", 140, rate=0.2)]:
        sent = fault.apply(clean, RNG)
        chance = rda.adapt(model, sent).false_probability(sent)[fault.column]
        cells.append(pd.DataFrame({"said": chance, "false": (sent != clean)[fault.column]}))
    cells = pd.concat(cells)
    print(cells.groupby(np.minimum(cells["said"].to_numpy() * 5 // 1, 4)).mean().round(2))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (found, batches, origins, calibration)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
