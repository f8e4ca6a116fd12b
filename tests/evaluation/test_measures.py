"""The measures agree with independent implementations, and their intervals hold the truth."""

from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from econml.validate import DRTester
from hypothesis import given
from hypothesis import strategies as st

import rda_core as rda
from benchmarks.evaluation_simulations import draw, judged
from rda_core.population.influence import Interval, Statistic
from rda_core.population.measures import Ranking


def evaluated(drawn, model=None, **options):
    model = drawn.predicted if model is None else model
    return rda.evaluate(model, drawn.X, drawn.y, **drawn.options | options)


@pytest.mark.parametrize("setting", ["observed", "three arms, yes/no"])
def test_slope_and_qini_are_drtesters_on_the_same_scores(setting):
    drawn = draw(setting, 1500, 0)
    found = evaluated(drawn)
    cate = SimpleNamespace(effect=lambda X, T0, T1: drawn.predicted[:, T1 - 1])
    tester = DRTester(model_regression=None, model_propensity=None, cate=cate)
    tester.dr_val_, tester.n_treat = found.scores.to_numpy(), len(found.arms)
    tester.treatments = np.arange(len(found.arms) + 1)
    slopes, areas = tester.evaluate_blp(drawn.X), tester.evaluate_uplift(drawn.X, drawn.X)
    for at, own in enumerate(found.arms.values()):
        for ours, theirs in (own.calibration, slopes), (own.qini, areas):
            assert ours.value == pytest.approx(theirs.params[at], rel=1e-4)
            # DRTester's error for two arms takes the scores' variance to be constant.
            assert ours.high - ours.value == pytest.approx(1.96 * theirs.errs[at], rel=0.25)


def test_clustered_intervals_are_those_of_statsmodels():
    drawn = draw("clusters", 2000, 0)
    found = evaluated(drawn)
    fit = sm.OLS(found.scores[1].to_numpy(), sm.add_constant(drawn.predicted)).fit(
        cov_type="cluster", cov_kwds={"groups": drawn.options["cluster"]}, use_t=True
    )
    assert found.calibration.value == pytest.approx(fit.params[1], rel=1e-4)
    width = found.calibration.high - found.calibration.low
    assert width == pytest.approx(np.ptp(fit.conf_int()[1]), rel=0.05)


@pytest.mark.parametrize("levels", [3, 10_000])
def test_each_rows_part_in_the_qini_is_the_jackknifes(levels):
    rng = np.random.default_rng(0)
    predicted = rng.integers(levels, size=600)
    scores = 6 * predicted / levels + rng.normal(size=600)
    whole = Ranking(predicted).qini(scores)
    left_out = [
        Ranking(np.delete(predicted, at)).qini(np.delete(scores, at)).value for at in range(600)
    ]
    assert np.corrcoef(whole.influence, left_out)[0, 1] < -0.97
    assert whole.influence.std() == pytest.approx(np.std(left_out), rel=0.1)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=40))
def test_ties_count_as_in_random_order(predicted):
    predicted = np.array(predicted, dtype=float)
    scores = np.random.default_rng(0).normal(size=len(predicted))
    # Over all orders, each place in a tie holds the tie's mean score.
    evened = pd.Series(scores).groupby(predicted).transform("mean").to_numpy()
    tied, parted = Ranking(predicted), Ranking(predicted + np.arange(len(scores)) / 100)
    assert tied.qini(scores).value == pytest.approx(parted.qini(evened).value, abs=1e-12)
    shares = np.array([0, 0.3, 1])
    curves = [[p.value for p in r.curve(s, shares)] for r, s in ((tied, scores), (parted, evened))]
    assert curves[0] == pytest.approx(curves[1], abs=1e-12)


def test_intervals_cover_and_noise_is_not_credited():
    settings = ["trial", "observed", "three arms, yes/no", "clusters"]
    shares = pd.DataFrame(judged(settings[seed % 4], 400, seed) for seed in range(60)).mean()
    assert shares.pop("noise credited") <= 0.07
    assert shares.pop("model credited") > 0.6
    assert shares.min() > 0.85
    assert 0.92 <= shares.mean() <= 0.98


def test_a_constant_model_has_no_slope_and_cannot_gain():
    drawn = draw("trial", 500, 0)
    rounding = 1e-8 * drawn.effects
    found = evaluated(drawn, 2 + rounding)
    assert np.isnan(astuple(found.calibration)).all()
    assert found.qini == Interval(0, 0, 0)
    assert found.gain.value == pytest.approx(-((2 - found.average["observed"].item()) ** 2))
    assert len(found.fifths) == 1
    assert "one effect for all rows" in str(found)
    assert found.to_dict()["calibration"]["value"] is None


def test_one_odd_prediction_is_no_evidence():
    drawn = draw("trial", 300, 0)
    odd = np.arange(300) == 0
    found = evaluated(
        drawn, {"up": 1.0 * odd, "down": -1.0 * odd, "far": 1e4 * odd + drawn.X["spare"]}
    )
    assert not any(own.finds_heterogeneity for own in found.values())


def test_the_words_follow_the_measures():
    drawn = draw("trial", 3000, 0)
    true = drawn.effects
    models = {"right": true, "bold": 3 * true, "shy": true / 3, "backwards": -true}
    both = evaluated(drawn, models)
    words = {label: " ".join(str(own).split()) for label, own in both.items()}
    assert "There is evidence" in words["right"]
    assert "more accurate than a constant" in words["right"]
    assert "vary too" not in words["right"]
    assert "vary too much" in words["bold"]
    assert "vary too little" in words["shy"]
    assert "wrong way round" in words["backwards"]
    assert "Against 'right', 'bold' is less accurate." in str(both)
    assert both.difference("bold", "right").qini.value == pytest.approx(0, abs=1e-6)
    assert both.difference("right", "right").gain == Interval(0, 0, 0)


def test_tables_and_policy_match_the_true_effects():
    drawn = draw("observed", 20_000, 0)
    true, flag = drawn.effects[:, 0], drawn.X["flag"].map({0: "no", 1: "yes"}).rename("kind")
    found = evaluated(drawn, true, by=pd.concat([flag, drawn.X["a"]], axis=1), cost=0.3, budget=0.5)
    assert found.fifths["rows"].tolist() == [4000] * 5
    assert found.by["kind"].loc[(1, "yes"), "predicted"] == pytest.approx(
        true[flag == "yes"].mean()
    )
    for table in found.fifths, found.average, *found.by.values():
        assert (abs(table["observed"] - table["predicted"]) < table["high"] - table["low"]).all()
    net, chosen = true - 0.3, true > np.median(true)
    assert found.policy.shares == {0: 0.5, 1: 0.5}
    assert found.policy.over_no_one.value == pytest.approx(np.mean(net * chosen), abs=0.04)
    assert found.policy.over_everyone[1].value == pytest.approx(-np.mean(net * ~chosen), abs=0.04)
    halfway = found.curve.loc[(1, 0.5), "value"]
    assert halfway == pytest.approx(np.mean((true - true.mean()) * chosen), abs=0.03)


def test_minimising_an_outcome_is_maximising_its_opposite():
    drawn = draw("trial", 400, 0)
    terms = {"cost": 0.2, "budget": 0.4, **drawn.options}
    up = rda.evaluate(drawn.predicted, drawn.X, drawn.y, **terms)
    down = rda.evaluate(-drawn.predicted, drawn.X, -drawn.y, **terms, minimise=True)
    assert astuple(down.qini) == pytest.approx(astuple(up.qini), abs=0.01)
    assert down.policy.over_no_one.value == pytest.approx(up.policy.over_no_one.value, abs=0.01)
    assert down.policy.outcome.value == pytest.approx(-up.policy.outcome.value, abs=0.01)


def test_an_interval_that_rests_on_one_row_is_wide():
    even, lopsided = np.resize([-0.1, 0.1], 100), np.r_[1.0, np.zeros(99)]
    reaches = [Statistic(0, parts).interval(None, 0.05).high for parts in (even, lopsided)]
    assert reaches == pytest.approx([2.0, 3.2], abs=0.05)
