"""Means, standard errors and paired differences over replications."""

import pandas as pd

from rda_core.bench.plan import UNADAPTED
from rda_core.bench.scoring import METRICS, NOTES

SETTING = ["dataset", "corruption", "level", "backbone", "method"]


def summarise(results: pd.DataFrame, baseline: str = UNADAPTED) -> pd.DataFrame:
    """One row for each setting, with each metric's mean and, under `<metric>_se`, its error.

    `error` is root-PEHE. Where a data set has no true effects it is minus the held-out `gain`, or
    failing that the distance from the clean answers. `difference` is the error less that of the
    method `baseline` on the same rows, and `change` is that difference in percent. `refusals`
    counts the replications in which the model gave no answer, which the means leave out.
    """
    grouped = paired(results, baseline).groupby(SETTING, sort=False)
    metrics = grouped[["error", "difference", "change", *METRICS]]
    counts = grouped["is_refused"].agg(replications="size", refusals="sum")
    return pd.concat(
        [counts, metrics.mean(), metrics.sem().add_suffix("_se")], axis=1
    ).reset_index()


def paired(results: pd.DataFrame, baseline: str = UNADAPTED) -> pd.DataFrame:
    """The cells that did not fail, each with its `error`, `difference` and `change`."""
    # A table that an earlier version wrote lacks some columns.
    results = results.reindex(columns=list(dict.fromkeys([*results, *METRICS, *NOTES])))
    done = results[~has_note(results, "failure")].fillna({"backbone": ""})
    has = done[["root_pehe", "gain"]].notna().groupby(done["dataset"]).transform("any")
    error = done["clean_distance"].mask(has["gain"], -done["gain"])
    done = done.assign(
        error=error.mask(has["root_pehe"], done["root_pehe"]), is_refused=has_note(done, "refusal")
    )
    pair = [done[name] for name in [*SETTING, "replication"] if name != "method"]
    own = done["error"].where(done["method"] == baseline).groupby(pair).transform("max")
    difference = done["error"] - own
    # A gain has no true zero, so a change in percent would mean nothing.
    scale = own.where((own > 0) & (has["root_pehe"] | ~has["gain"]))
    return done.assign(difference=difference, change=100 * difference / scale)


def has_note(results: pd.DataFrame, name: str) -> pd.Series:
    """Which cells have text in this column. A CSV file gives NaN for none."""
    return results[name].notna() & (results[name] != "")
