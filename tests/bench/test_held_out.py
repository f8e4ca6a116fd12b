from dataclasses import astuple, replace

import numpy as np
import pytest

import rda_core as rda
from bench_plugin import Lines, linear
from rda_core.bench import held_out
from rda_core.bench.selection import selection
from rda_core.bench.summary import summarise
from rda_core.bench.tables import ranking
from rda_core.population.scores import Scores

STUDY = replace(linear(0, 800), effect=None)


class Constant(rda.Backbone):
    def learn(self, data, hooks):
        self.means_ = np.bincount(data.arm, data.outcome) / np.bincount(data.arm)

    def predict(self, features):
        return np.tile(self.means_, (len(features), 1))


def test_a_constant_model_does_not_win_and_a_split_is_scored_once(small, monkeypatch):
    calls, learn = [], Scores.learn
    monkeypatch.setattr(Scores, "learn", lambda *given: calls.append(given) or learn(*given))
    models = {"constant": Constant(), "lines": Lines()}
    summary = summarise(rda.benchmark(**small | {"backbones": models, "datasets": STUDY}))
    assert len(calls) == 2 and not any(X.isna().any(axis=None) for X, *_ in calls)
    gappy = summary[summary["level"] == 0.5]
    assert gappy.loc[gappy["clean_distance"].idxmin(), "backbone"] == "constant"
    order = [["lines", "unadapted"], ["lines", "zero-fill"]]
    assert [row[1:3] for row in ranking(gappy).rows[:2]] == order
    assert gappy.sort_values("error")[["backbone", "method"]][:2].to_numpy().tolist() == order
    assert ranking(gappy).rows[-1][-1] == "undefined" and gappy["change"].isna().all()


def test_the_scores_are_those_of_evaluate_on_the_true_rows(small):
    study = replace(STUDY, treatment=np.array(["placebo", "drug", "diet"])[np.arange(800) % 3])
    study = replace(study, control="placebo", treated="drug")
    study = replace(study, y=(study.treatment == "drug") * linear(0, 800).effect + STUDY.X["c"])
    changes = {"datasets": study, "corruptions": ["nudge", "selection"], "levels": 1}
    cells = rda.benchmark(**small | changes | {"replications": 1}).groupby("corruption").first()
    training, runtime = study.split(0)
    model = Lines().fit(training.X, training.y, treatment=training.treatment, control="placebo")
    nudged = model.effect(runtime.X.assign(a=runtime.X["a"] + 0.1), treated="drug")
    arms = {"treatment": runtime.treatment, "control": "placebo", "treated": "drug"}
    expected = rda.evaluate(nudged, runtime.X, runtime.y, **arms)
    for name in held_out.MEASURES:
        found = cells.loc["nudge", [name, f"{name}_low", f"{name}_high"]].astype(float)
        np.testing.assert_allclose(found, astuple(getattr(expected, name)), rtol=1e-4)

    is_kept = runtime.X.index.isin(selection(study.X, 1, 0, ["a"]).index)
    scores, effects = expected.scores["drug"][is_kept], nudged[is_kept] - 0.2
    gain = scores.var(ddof=0) - np.mean((scores - effects) ** 2)
    assert cells.at["selection", "gain"] == pytest.approx(gain, rel=1e-3)


def test_too_few_rows_for_scores_leave_the_distance(small):
    with pytest.warns(rda.RDAWarning, match="cannot be scored by its outcomes.*at least 5 rows"):
        summary = summarise(rda.benchmark(**small | {"datasets": STUDY, "runtime_rows": 8}))
    assert summary["gain"].isna().all() and summary["error"].equals(summary["clean_distance"])
