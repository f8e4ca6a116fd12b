import numpy as np
import pytest
from scipy import stats

import rda_core as rda
from clinic import distance, patients, spoil, study
from quick_backbones import quick


def test_like_tables_show_no_shift():
    report = rda.diagnose(patients(1500, 0), patients(800, 1))
    assert report.auc == pytest.approx(0.5, abs=0.04)
    assert report.effective_sample_size > 1400
    assert report.non_iid_index < 0.08
    assert report.to_frame()["shift"].max() < 0.07


def test_a_gaussian_shift_has_its_known_measures():
    rng = np.random.default_rng(0)
    source, runtime = rng.normal(size=(2000, 2)), rng.normal([0.8, 0], size=(2000, 2))
    report = rda.diagnose(source, runtime)
    assert report.auc == pytest.approx(stats.norm.cdf(0.8 / np.sqrt(2)), abs=0.02)
    assert report.effective_sample_size == pytest.approx(2000 * np.exp(-(0.8**2)), rel=0.2)
    assert report.non_iid_index == pytest.approx(0.8 / np.sqrt(2 + 0.4**2), abs=0.05)
    expected = stats.ks_2samp(source[:, 0], runtime[:, 0]).statistic
    assert report.to_frame().loc["x0", "shift"] == pytest.approx(expected, abs=0.03)


def test_rows_outside_the_support_are_listed():
    runtime = patients(200, 1).query("45 < age < 75").reset_index(drop=True)
    runtime.loc[7, "age"] = 125
    # Each of these is ordinary alone, but nobody in training had both.
    runtime.loc[11, ["weight", "waist"]] = 100, 68
    assert {7, 11} <= set(rda.diagnose(patients(3000, 0), runtime).outside_support)
    assert rda.diagnose(patients(3000, 0), patients(1000, 1)).outside_support_rate < 0.02


def test_overlap_falls_where_one_arm_never_went():
    X = patients(2000, 0)
    treatment = (X["age"] + np.random.default_rng(9).normal(0, 3, len(X)) > 60).astype(int)
    assert rda.diagnose(X, X.query("57 < age < 63"), treatment=treatment).overlap > 0.9
    assert rda.diagnose(X, X.query("age > 75"), treatment=treatment).overlap < 0.1


def test_expected_errors_match_the_realised_ones():
    X, y, treatment = study(1000, 0)
    model, clean = quick("tarnet").fit(X, y, treatment=treatment), patients(500, 1)
    runtime = spoil(clean, "age", lambda cells: cells + 30).drop(columns="obese")
    adapted = rda.adapt(model, runtime)
    report, answers = adapted.report, model.effect(clean)
    realised = [distance(each.effect(runtime), answers) for each in (adapted, model)]
    assert [report.expected_error, report.expected_error_unadapted] == pytest.approx(
        realised, rel=0.25
    )
    before, after = report.adaptation.before, report.adaptation.after
    assert after.runtime_distance < before.runtime_distance
    assert before.factual_error == pytest.approx(2 * 0.3**2, rel=0.6)
