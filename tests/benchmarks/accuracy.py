"""The tables of docs/accuracy.md.

Run as `python tests/benchmarks/accuracy.py DATA [effects] [kinds] [sites]`, where DATA holds the
published data sets as `rda bench` reads them, and the stroke trial as `real/ist.csv.gz`.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

import rda_core as rda
from rda_core.bench.ihdp import ihdp
from rda_core.bench.study import Study
from rda_core.bench.summary import paired

KINDS = ["missing", "missing-blocks", "missing-dependent", "absent", "flips", "swaps"]
KINDS += ["noise", "offsets", "units", "sentinels"]
SUITES = {
    "ihdp-files": [0, 0.05, 0.125, 0.2, 0.333, 1],
    "acic2019": [0, 0.125, 0.333],
    "acic2016": [0, 0.2],
}


def show(table):
    print(table.round(2).to_string(), end="\n\n", flush=True)


def stroke_trial(data):
    """The patients with a complete baseline, and the names of the baseline columns."""
    trial = pd.read_csv(data / "real" / "ist.csv.gz", encoding="latin1", low_memory=False)
    baseline = list(trial.loc[:, "RDELAY":"STYPE"])
    return trial.dropna(subset=baseline), baseline


def effects(data):
    """Root-PEHE under the paper's protocol: the mean on IHDP, the geometric mean on ACIC."""
    for suite, levels in SUITES.items():
        options = {"levels": levels, "replications": 25, "data": data}
        ours = rda.benchmark(["auto"], ["auto"], [suite], ["paper"], **options)
        names = ["tarnet", "econml-s-learner", "econml-x-learner"]
        peers = rda.benchmark(names, ["mean-fill"], [suite], ["paper"], **options)
        cells = paired(pd.concat([ours, peers[peers["method"] == "mean-fill"]], ignore_index=True))
        average = "mean" if suite == "ihdp-files" else lambda e: np.exp(np.log(e).mean())
        show(cells.pivot_table("error", ["backbone", "method"], "level", average))
        show(cells.query("backbone == 'auto'").pivot_table("coverage", "method", "level"))


def kinds(data):
    """Distance from the model's clean answers, over that of MICE and the same model."""
    trial, baseline = stroke_trial(data)
    tables = {
        "IHDP": ihdp(0).X,
        "stroke trial": trial[baseline].sample(4000, random_state=0),
        "breast cancer": load_breast_cancer(as_frame=True).data,
    }
    studies = {}
    for name, X in tables.items():
        rng, features = np.random.default_rng(0), pd.get_dummies(X).astype(float)
        features = (features - features.mean()) / np.maximum(features.std(), 1e-9)
        tau = (features.clip(-4, 4) @ rng.normal(size=features.shape[1])).to_numpy()
        treatment = rng.integers(2, size=len(X))
        y = treatment * tau / tau.std() + 0.2 * rng.normal(size=len(X))
        private = ihdp(0).private if name == "IHDP" else tuple(X.columns[::2])
        studies[name] = Study(X, y, treatment, private=private)
    cells = paired(
        rda.benchmark(["tarnet"], ["mice", "auto"], studies, KINDS, [0.2], replications=3)
    )
    errors = cells.pivot_table("clean_distance", "corruption", ["method", "dataset"])
    show((errors["auto"] / errors["mice"].where(errors["mice"] > 1e-4)).reindex(KINDS))


def sites(data):
    """How far adaptation moves the effects of complete, true rows, in their standard deviations."""
    trial, baseline = stroke_trial(data)
    countries = trial["COUNTRY"].value_counts().index.drop("UK")
    settings = {
        "UK to other countries": (
            trial["COUNTRY"] == "UK",
            [trial["COUNTRY"] == name for name in countries[:20]],
        ),
        "under 70 to older": (trial["AGE"] < 70, [trial["AGE"] >= age for age in (0, 70, 80)]),
        "from 75 to younger": (trial["AGE"] >= 75, [trial["AGE"] < age for age in (55, 75, 200)]),
    }
    for title, (is_source, targets) in settings.items():
        source = trial[is_source]
        model = rda.backbone("tarnet").fit(
            source[baseline], source["ID14"], treatment=source["RXASP"]
        )
        moves = []
        for rows in (trial.loc[is_target, baseline] for is_target in targets):
            before, after = model.effect(rows), rda.adapt(model, rows).effect(rows)
            moves.append(np.sqrt(np.mean((after - before) ** 2)) / before.std())
        print(f"{title}: at most {max(moves):.3f} over {len(moves)} tables", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (effects, kinds, sites)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
