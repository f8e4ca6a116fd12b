"""`evaluate` takes any model, rows with faults, and each way to give a propensity."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from econml.dml import LinearDML
from econml.metalearners import TLearner
from sklearn.linear_model import LinearRegression

import rda_core as rda
from clinic import effect, patients, spoil, study
from quick_backbones import quick
from shop import customers, trial, true_effect

X = customers(450)
Y, ARM = trial(X, arms=3)
NAMED = np.array(["none", "mail", "call"])[ARM]
TWO = trial(X)
TRUE = pd.DataFrame({"mail": true_effect(X), "call": 2 * true_effect(X)})


def of_two(model, table=X, **options):
    return rda.evaluate(model, table, TWO[0], **{"treatment": TWO[1], "propensity": 0.5} | options)


def of_three(model, **options):
    return rda.evaluate(model, X, Y, **{"treatment": NAMED, "control": "none"} | options)


def is_calibrated(found):
    return [own.calibration.value for own in found.arms.values()] == pytest.approx(
        [1] * len(found.arms), abs=0.1
    )


@pytest.fixture(scope="module")
def fitted():
    rows, y, arm = study(1000, 0)
    return quick("tarnet").fit(rows, y, treatment=np.where(arm, "drug", "diet"), control="diet")


def test_every_kind_of_model_is_judged_on_its_own_answers():
    numbers = X[["age", "member"]]
    learner = TLearner(models=LinearRegression()).fit(TWO[0], TWO[1], X=numbers.to_numpy())
    models = {
        "effects": learner.effect(numbers),
        "econml": learner,
        "function": lambda rows: learner.effect(rows.to_numpy()),
        "view": rda.Foreign(learner.effect),
        "adapted": rda.adapt(learner, numbers),
    }
    for source_X in None, numbers:
        table = of_two(models, numbers, source_X=source_X).to_frame()
        assert np.ptp(table.to_numpy(), axis=0).max() < 1e-4
    assert of_two(learner, numbers.to_numpy()).gain.value == pytest.approx(table["gain"].iloc[0, 0])
    assert is_calibrated(of_two(lambda rows: true_effect(rows), pl.from_pandas(X)))


def test_a_random_function_is_asked_once():
    rng = np.random.default_rng(0)
    assert not of_two(lambda rows: rng.normal(size=len(rows))).finds_heterogeneity


def test_gaps_that_a_foreign_model_cannot_take_are_averaged_over():
    assert is_calibrated(of_two(true_effect, spoil(X, "age", lambda cells: np.nan, seed=1)))


def test_arms_are_matched_by_label_or_else_by_position():
    view = rda.Foreign(lambda rows: np.outer(true_effect(rows), [1, 2]), ("none", "mail", "call"))
    assert is_calibrated(of_three(view, control=None))
    assert is_calibrated(of_three(view, control="call"))
    assert is_calibrated(of_three(TRUE))
    assert is_calibrated(of_three(lambda rows: TRUE))
    assert is_calibrated(of_three(TRUE[["call", "mail"]].to_numpy()))
    assert is_calibrated(of_three(TRUE[["call", "mail"]].to_numpy(), treated="mail"))
    assert is_calibrated(of_three(true_effect, treated="mail"))
    partial = of_three(true_effect, treatment=ARM, control=None)
    assert (list(partial.arms), is_calibrated(partial)) == ([1], True)
    assert "Not judged" in str(partial)
    with pytest.raises(ValueError, match="control= and treated="):
        of_three(true_effect)


def test_a_model_of_doses_is_asked_about_the_rows_own():
    numbers = X[["age", "member"]]
    model = LinearDML(model_y=LinearRegression(), model_t=LinearRegression(), random_state=0)
    model.fit(Y, 5.0 * ARM, X=numbers)
    assert is_calibrated(rda.evaluate(model, numbers, Y, treatment=5 * ARM, control=0))


def test_one_call_says_whether_adapting_helped(fitted):
    clean, y, arm = study(600, 1)
    sent = clean.assign(weight=1000 * clean["weight"])
    models = {"clean": fitted, "unadapted": fitted, "adapted": rda.adapt(fitted, sent)}
    with pytest.warns(rda.RDAWarning, match="'unadapted' refuses these rows: column 'weight'"):
        found = rda.evaluate(
            models, sent, y, treatment=np.where(arm, "drug", "diet"), rows={"clean": clean}
        )
    assert [own.refusal is None for own in found.values()] == [True, False, True]
    assert found.difference("adapted", "unadapted").gain.low > 0
    assert found.difference("adapted", "clean").gain.value == pytest.approx(0, abs=1e-3)
    with pytest.raises(rda.StaleError):
        fitted.effect(sent)
    stale = sent.assign(age=365 * sent["age"])
    with pytest.warns(rda.RDAWarning, match="the model refuses these rows"):
        rda.evaluate(models["adapted"], stale, y, treatment=np.where(arm, "drug", "diet"))


def test_a_false_confounder_is_replaced_by_its_truer_versions():
    clean, rng = patients(3000, 1), np.random.default_rng(0)
    clean = clean.drop(columns=["waist", "obese"]).assign(obese="no")
    build = (clean["weight"] - 75) / 12
    arm = rng.random(3000) < 1 / (1 + np.exp(-build))
    y = 2 * build + arm * effect(clean) + 0.3 * rng.normal(size=3000)
    is_north = rng.random(3000) < 0.5
    sent = clean.assign(weight=np.where(is_north, 150 - clean["weight"], clean["weight"]))
    sent["site"] = np.where(is_north, "north", "south")
    known = [rda.faults.Unit("weight", -1, 150, origin="north")]
    adapted = rda.adapt(effect, sent, source_X=clean, by="site", known=known)

    def bias(model, table, **options):
        (found,) = rda.evaluate({"only": model}, table, y, treatment=arm, **options).values()
        return abs(found.average["observed"].item() - effect(clean).mean())

    blind = sent.drop(columns="site")
    assert bias(effect, blind) > 1
    assert bias(effect, blind, rows={"only": clean}) < 0.1
    assert bias(adapted, sent) < 0.1


def test_the_policy_that_is_valued_is_the_one_recommended(fitted):
    rows, y, arm = study(300, 1)
    terms = {"cost": 0.2, "budget": 0.4}
    found = rda.evaluate(fitted, rows, y, treatment=np.where(arm, "drug", "diet"), **terms)
    gains = (found.scores["drug"] - 0.2) * (fitted.recommend(rows, **terms) == "drug")
    assert found.policy.over_no_one.value == pytest.approx(gains.mean())


def test_outcomes_that_are_off_are_shown(fitted):
    rows, y, arm = study(600, 1)
    abroad = pd.Series(np.arange(600) < 300, name="abroad")
    arm = np.where(arm, "drug", "diet")
    found = rda.evaluate(fitted, rows, y - 2 * abroad, treatment=arm, propensity=0.5, by=abroad)
    assert found.outcome_bias.value == pytest.approx(1, abs=0.1)
    assert "Its mean outcome is off" in " ".join(str(found).split())
    table = found.outcomes_by["abroad"].loc["drug"]
    assert (table["predicted"] - table["observed"]).tolist() == pytest.approx([0, 2], abs=0.2)
    expected = fitted.potential_outcomes(rows)["drug"][arm == "drug"].mean()
    assert found.outcomes.loc[("drug", "all"), "predicted"] == pytest.approx(expected)
    assert of_two(true_effect).outcomes is None


def test_each_form_of_a_known_propensity_gives_the_same_scores():
    thirds = np.full(len(X), 1 / 3)
    forms = [{"mail": 1 / 3, "call": thirds}, np.tile(thirds, (3, 1)).T, 0.33 * TRUE**0]
    forms[-1]["none"] = 0.33
    forms += [[1 / 3] * 3, pd.Series(1 / 3, ["mail", "none", "call"])]
    expected = of_three(TRUE, propensity=1 / 3).scores
    for form in forms:
        pd.testing.assert_frame_equal(of_three(TRUE, propensity=form).scores, expected)


def test_a_propensity_by_row_undoes_a_hidden_confounder():
    rows, rng = customers(4000), np.random.default_rng(1)
    chance = rng.choice([0.2, 0.8], 4000)
    arm = np.where(rng.random(4000) < chance, "a", "b")
    y = 5 * chance + (arm == "a")
    for form in chance, np.column_stack([chance, 1 - chance]), {"b": 1 - chance}:
        found = rda.evaluate(true_effect, rows, y, treatment=arm, control="b", propensity=form)
        assert found.average["observed"].item() == pytest.approx(1, abs=0.15)


def test_an_outcome_that_never_varies_is_refused():
    with pytest.raises(ValueError, match="the outcome is 0 in every row"):
        rda.evaluate(true_effect, X, 0 * Y, treatment=TWO[1])


def test_an_outcome_in_words():
    is_high = TWO[0] > np.median(TWO[0])
    words = np.where(is_high, "Dead", "Alive")
    found = rda.evaluate(true_effect, X, words, treatment=TWO[1], event="Dead")
    assert found.qini == rda.evaluate(true_effect, X, is_high, treatment=TWO[1]).qini


def test_labels_in_the_table_are_left_out_and_other_strangers_named(fitted):
    rows, y, arm = study(300, 1)
    table = rows.assign(y=y, arm=np.where(arm, "drug", "diet"))
    expected = rda.evaluate(fitted, rows, y, treatment=table["arm"]).gain
    assert rda.evaluate(fitted, table, table["y"], treatment=table["arm"]).gain == expected
    assert (
        rda.evaluate(fitted, rows, pd.Series(y, name="age"), treatment=table["arm"]).gain
        == expected
    )
    with pytest.warns(rda.RDAWarning, match="also adjust for 'later'"):
        rda.evaluate(fitted, rows.assign(later=y > 12), y, treatment=table["arm"])


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (450, {"propensity": 0.9}, "expects 90% of the rows in arm 1, but it has"),
        (450, {"treatment": (X["age"] > 50) * 1}, "poor overlap"),
        (14, {}, "effective sample size"),
    ],
)
def test_doubtful_scores_are_called_unreliable(count, options, message):
    with pytest.warns(rda.RDAWarning, match=message):
        found = rda.evaluate(
            true_effect, X[:count], TWO[0][:count], **{"treatment": TWO[1][:count]} | options
        )
    assert not found.reliable
    assert np.isfinite([found.qini.low, found.gain.low, found.calibration.high]).all()
    assert "Not reliable" in found.to_html()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (true_effect, {"propensity": 1}, "a chance above 0"),
        (true_effect, {"propensity": np.ones((450, 3))}, "each of the 2 arms"),
        (true_effect, {"propensity": X["age"][::-1] / 100}, "indexes of X and propensity"),
        (true_effect, {"propensity": np.nan}, "a chance above 0"),
        (true_effect, {"propensity": "chance"}, "not a column's name"),
        (true_effect, {"by": "site"}, "by= names 'site'"),
        (true_effect, {"treatment": np.arange(450) < 3}, "at least 5 rows in each arm"),
        (true_effect, {"alpha": 5}, "alpha"),
        ({"a": true_effect}, {"rows": {"b": X}}, "labels from the dict of models"),
        ({"a": true_effect}, {"rows": {"a": X[:9]}}, r"rows\['a'\] has 9"),
        ({"a": true_effect}, {"rows": {"a": X[::-1]}}, "disagree"),
        ({"a": rda.backbone()}, {}, "model 'a': .* is not fitted"),
        ({"a": lambda rows: rows["height"]}, {}, "model 'a': the model reads column 'height'"),
        ({}, {}, "nothing to evaluate"),
        ([true_effect, true_effect], {}, "in a dict"),
        (np.full(450, np.nan), {}, "the predicted effect is missing"),
        (3, {}, "cannot evaluate"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        of_two(model, **options)
