"""The tables of `docs/paper.md`, from the results of `rda bench --preset paper`.

Run as `python tests/benchmarks/paper_tables.py rda-bench/results.csv`.
"""

import sys

import numpy as np
import pandas as pd

from rda_core.bench.plan import PAPER_BACKBONES

NAMES = {"ihdp-files": "IHDP", "acic2019": "ACIC"}
PLAIN, SCREENED, JOINT = "zero-fill", "screened-zero-fill", "joint-adversary"
MODELS = [*PAPER_BACKBONES, "VEGAN", "TARNet+", "TARNet, `adversary`", "TARNet, `auto`"]
RENAMED = {
    ("VEGAN-I", JOINT): "VEGAN",
    ("TARNet", JOINT): "TARNet+",
    ("TARNet", "adversary"): "TARNet, `adversary`",
    ("TARNet", "auto"): "TARNet, `auto`",
}


def show(table, corner="Model"):
    print("", *(f"| {' | '.join(row)} |" for row in markdown(table, corner)), sep="\n")


def markdown(table, corner):
    yield [corner, *table.columns]
    yield ["---"] + ["---:"] * table.shape[1]
    for label, row in table.dropna(how="all").fillna("").iterrows():
        yield [label, *row]


def typical(errors, dataset):
    """The ACIC sets differ a hundredfold in scale, so theirs is the geometric mean."""
    return errors.mean() if dataset == "IHDP" else np.exp(np.log(errors).mean())


def change(logs):
    """In percent, with its standard error, from each replication's log ratio."""
    return f"{100 * np.expm1(logs.mean()):+.1f} ± {100 * np.exp(logs.mean()) * logs.sem():.1f}"


def errors(own, dataset):
    by_level = own.groupby(["model", "level"])["root_pehe"].agg(typical, dataset).unstack()
    table = by_level.map("{:.2f}".format, na_action="ignore").rename(
        columns=lambda x: f"{100 * x:g}%"
    )
    logs = np.log(own[own["level"] > 0].groupby(["model", "replication"])["root_pehe"].mean())
    against = (logs - logs["VEGAN"]).groupby("model").agg(change).drop("VEGAN")
    show(table.assign(**{"Against VEGAN, %": against}).reindex(MODELS), dataset)


def changes(results):
    table = {}
    for dataset, own in results[results["level"] > 0].groupby("dataset", sort=False):
        logs = np.log(own.groupby(["method", "backbone", "replication"])["root_pehe"].mean())
        for title, method, base in [
            ("X+", JOINT, PLAIN),
            ("MICE", "mice", PLAIN),
            ("screening", SCREENED, PLAIN),
        ]:
            ratios = logs[method] - logs[base]
            overall = change(ratios.groupby("replication").mean())
            table[f"{dataset}: {title}"] = {
                **ratios.groupby("backbone").agg(change),
                "All ten": overall,
            }
        for method in ("adversary", "auto"):
            print(dataset, method, change(logs[method]["TARNet"] - logs[PLAIN]["TARNet"]))
    # The paper's corruption makes no impossible value on IHDP.
    del table["IHDP: screening"]
    show(pd.DataFrame(table).reindex([*PAPER_BACKBONES, "All ten"]), "Change in root-PEHE, %")


def training(results):
    table = {}
    for dataset, own in results.groupby("dataset", sort=False):
        each = own.groupby("model")
        for title, name in [("average effect", "average_error"), ("root-PEHE", "root_pehe")]:
            found = each[f"in_sample_{name}"].agg(typical, dataset)
            table[f"{dataset}, {title}"] = found.map("{:.2f}".format)
    worst = own[own["level"] == own["level"].max()].groupby("model")
    ratios = worst["root_pehe"].agg(typical, dataset) / worst["in_sample_root_pehe"].agg(
        typical, dataset
    )
    table[f"{dataset}, Δ at 33.3%"] = (100 * abs(ratios - 1)).map("{:.0f}%".format)
    show(pd.DataFrame(table).reindex(MODELS[:-2]))


def seconds(results):
    own = results[results["model"].isin(["CEVAE", "VEGAN-I", "VEGAN"])]
    figures = {
        "100 epochs": 100 * own["epoch_seconds"],
        "whole fit": own["adapt_seconds"].where(own["method"] == JOINT, own["fit_seconds"]),
        "first stage": own["prior_discriminator"],
        "second stage": own["runtime_discriminator"],
    }
    table = pd.DataFrame(figures).groupby([own["dataset"], own["model"]], sort=False).mean()
    show(table.map("{:.2f}".format, na_action="ignore").set_axis(table.index.map(", ".join)))


if __name__ == "__main__":
    results = pd.read_csv(sys.argv[1]).replace({"dataset": NAMES})
    entries = zip(results["backbone"], results["method"], strict=True)
    results["model"] = [b if m == PLAIN else RENAMED.get((b, m)) for b, m in entries]
    results = pd.concat([results[results["dataset"] == name] for name in NAMES.values()])
    changes(results)
    for dataset, own in results.groupby("dataset", sort=False):
        errors(own, dataset)
    training(results)
    seconds(results)
    clean = results[results["level"] == 0].groupby(["dataset", "model"])["coverage"]
    print("", "Coverage on clean rows", clean.mean().dropna().round(2).to_string(), sep="\n")
