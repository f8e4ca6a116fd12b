"""Which arms, doses and outcome an adapted foreign model compares."""

import pickle

import numpy as np
import pandas as pd
import pytest
from econml import grf
from econml.dml import LinearDML
from econml.dr import LinearDRLearner
from econml.inference import BootstrapInference
from econml.metalearners import TLearner
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

import rda_core as rda
from quick_backbones import quick
from rda_core.testing import check_adapter
from rda_core.testing.problem import NUMBERS, Problem, with_gaps

RNG = np.random.default_rng(0)
X = Problem.draw(300).X[NUMBERS]
NOISE, PRICE = RNG.normal(size=300), RNG.normal(10, 2, 300)
ARM = RNG.choice(["call", "mail", "none"], 300).astype(object)
Y = (ARM == "mail") * (2 + X["c"]) - (ARM == "call") + NOISE
SALES = -(PRICE**2) * (3 + X["c"]) / 20 + NOISE
SQUARES = PolynomialFeatures(2, include_bias=False)


def dml(discrete=True, **options):
    model_t = LogisticRegression(max_iter=500) if discrete else LinearRegression()
    return LinearDML(
        model_y=LinearRegression(), model_t=model_t, discrete_treatment=discrete, **options
    )


def adapted(model, **options):
    return rda.adapt(model, X, source_X=X, **options)


def assert_same(ours, model, **pair):
    np.testing.assert_allclose(ours.effect(X, **pair), model.effect(X, **pair), atol=1e-9)
    assert ours.ate(X, **pair) == pytest.approx(model.ate(X, **pair))
    expected = model.effect_interval(X, alpha=0.05, **pair)
    np.testing.assert_allclose(ours.effect_interval(X, alpha=0.05, **pair), expected, atol=1e-9)


@pytest.mark.parametrize(("control", "treated"), [("no mail", "mail"), (2, 1)])
def test_named_arms_need_a_control_which_is_then_kept(control, treated, tmp_path):
    model = dml().fit(Y, np.where(ARM == "mail", treated, control), X=X)
    with pytest.raises(ValueError, match=f"control=: one of {treated!r}, {control!r}"):
        adapted(model)
    with pytest.raises(ValueError, match="unknown arm 'placebo'"):
        adapted(model, control="placebo")
    ours = adapted(model, control=control)
    check_adapter(
        model, X, model.effect(X, T0=control, T1=treated), control=control, only=["same_effects"]
    )
    assert f"LinearDML, {treated!r} against {control!r}" in repr(ours)
    assert f"{treated!r} against {control!r}" in " ".join(str(ours.report).split())
    rda.save(ours, tmp_path / "model.rda")
    loaded = rda.load(tmp_path / "model.rda", estimator=model)
    for each in (ours, loaded, adapted(ours), rda.adapt(ours, X), pickle.loads(pickle.dumps(ours))):
        np.testing.assert_allclose(each.effect(X), model.effect(X, T0=control, T1=treated))


@pytest.mark.parametrize(("control", "treated"), [(False, True), ("no", "yes"), (0.0, 2.5)])
def test_no_and_zero_need_no_control(control, treated):
    model = dml().fit(Y, np.where(ARM == "mail", treated, control), X=X)
    np.testing.assert_allclose(adapted(model).effect(X), model.effect(X, T0=control, T1=treated))


@pytest.mark.parametrize(
    "inference", ["auto", BootstrapInference(5, n_jobs=1)], ids=["own", "boot"]
)
def test_any_two_arms_for_all_rows_or_for_each(inference):
    model = dml().fit(Y, ARM, X=X, inference=inference)
    ours = adapted(model, control="none")
    for T0, T1 in [("mail", "call"), ("call", "none"), ("none", ARM), (ARM[::-1], pd.Series(ARM))]:
        np.testing.assert_allclose(ours.effect(X, T0=T0, T1=T1), model.effect(X, T0=T0, T1=T1))
    assert_same(ours, model, T0="mail", T1="call")
    assert_same(ours, model, T0="call", T1=np.where(ARM == "call", "none", ARM))


def dr(**options):
    propensity = LogisticRegression(max_iter=500)
    return LinearDRLearner(
        model_regression=LinearRegression(), model_propensity=propensity, random_state=0, **options
    )


def test_a_dr_learner_has_intervals_that_econml_gives_only_against_its_first_arm():
    model = dr().fit(Y, ARM, X=X)
    low, high = model.effect_interval(X, T0="call", T1="none", alpha=0.1)
    ours = adapted(model, control="none")
    np.testing.assert_allclose(ours.effect_interval(X, treated="call"), (-high, -low))

    # A refit with the other arm first gives the exact interval.
    exact = dr(categories=["none", "call", "mail"]).fit(Y, ARM, X=X)
    width = np.ptp(exact.effect_interval(X, T0="none", T1="mail", alpha=0.1), axis=0)
    backbone = rda.backbone("econml", estimator=dr()).fit(X, Y, treatment=ARM, control="call")
    for each in (ours, backbone):
        ratio = np.ptp(each.effect_interval(X, treated="mail", control="none"), axis=0) / width
        assert 1 < np.median(ratio) < 1.6


@pytest.mark.parametrize("featurizer", [None, SQUARES], ids=["linear", "curved"])
def test_any_two_doses_for_all_rows_or_for_each(featurizer):
    model = dml(False, treatment_featurizer=featurizer).fit(SALES, PRICE[:, None], X=X)
    ours = adapted(model)
    for pair in [{}, {"T0": 12, "T1": 9.5}, {"T1": 3}, {"T0": PRICE.round()[:, None], "T1": 10.5}]:
        assert_same(ours, model, **pair)
    from_ten = adapted(model, control=10)
    assert "dose 11 against 10" in repr(from_ten)
    np.testing.assert_allclose(from_ten.effect(X, treated=12), model.effect(X, T0=10, T1=12))

    runtime = with_gaps(X)
    options = {"source_X": X, "method": "restore"}
    at_once = rda.adapt(lambda rows: model.effect(rows, T0=12, T1=9), runtime, **options)
    ours = rda.adapt(model, runtime, **options)
    np.testing.assert_allclose(ours.effect(runtime, T0=12, T1=9), at_once.effect(runtime))
    asked = ours.worth_asking(runtime[:9], treated=9, control=12)
    np.testing.assert_allclose(asked, at_once.worth_asking(runtime[:9]), atol=1e-9)


def test_each_row_keeps_its_dose_when_rows_are_shared_out_among_models():
    model = dml(False, treatment_featurizer=SQUARES).fit(SALES, PRICE[:, None], X=X)
    ours, part = adapted(model), adapted(model)

    def answer(table, ask):
        rows, order = part.encode(table), np.r_[2:300:3, 0:300:3, 1:300:3]
        answers = [ask(part, rows[at]) for at in np.split(order, 3)]
        return np.concatenate(answers)[np.argsort(order)]

    ours.answer = answer
    assert_same(ours, model, T0=PRICE.round()[:, None], T1=10)


@pytest.mark.filterwarnings("ignore")
def test_a_dose_with_no_value_at_zero_needs_another_control():
    model = dml(False, treatment_featurizer=FunctionTransformer(np.log)).fit(SALES, PRICE, X=X)
    with pytest.raises(ValueError, match="at dose 1 against 0; give another as control="):
        adapted(model)
    assert_same(adapted(model, control=10), model, T0=8, T1=12)


@pytest.mark.filterwarnings("ignore:A scalar was specified")
def test_doses_of_several_treatments():
    model = dml(False).fit(SALES, np.c_[PRICE, NOISE**2], X=X)
    assert_same(adapted(model), model)
    assert_same(adapted(model), model, T0=np.zeros((300, 2)), T1=np.tile([2, 0], (300, 1)))


@pytest.mark.parametrize(
    ("pair", "error", "message"),
    [
        ({"treated": "high"}, ValueError, "takes finite doses"),
        ({"T1": np.nan}, ValueError, "takes finite doses"),
        ({"T1": [1, 2, 3]}, ValueError, "each of the 300, got 3"),
        ({"T1": [1, 2, 3], "T0": [1, 2]}, ValueError, "3 treated values but 2 controls"),
        ({"T1": [[1, 2]]}, ValueError, "one treatment"),
        ({"T1": 2, "treated": 2}, TypeError, "only once"),
    ],
)
def test_doses_that_make_no_sense_are_refused(pair, error, message):
    with pytest.raises(error, match=message):
        adapted(dml(False).fit(SALES, PRICE, X=X)).effect(X, **pair)


@pytest.mark.parametrize("model", [dml(), TLearner(models=LinearRegression())])
def test_one_of_several_outcomes(model, tmp_path):
    arm = np.unique(ARM, return_inverse=True)[1]
    inference = BootstrapInference(3, n_jobs=1) if isinstance(model, TLearner) else "auto"
    model.fit(pd.DataFrame({"visits": -Y, "spend": Y}), arm, X=X, inference=inference)
    pair = {"T0": 2, "T1": 1}
    expected = np.array(model.effect_interval(X, **pair, alpha=0.1))[..., 1]
    for outcome in ("spend", 1):
        rda.save(adapted(model, control=2, outcome=outcome), tmp_path / "model.rda")
        ours = rda.load(tmp_path / "model.rda", estimator=model)
        np.testing.assert_allclose(ours.effect(X, **pair), model.effect(X, **pair)[:, 1])
        np.testing.assert_allclose(ours.effect_interval(X, **pair), expected)
    assert "on 'spend'" in repr(rda.adapt(ours, X, control=2, outcome="spend"))
    with pytest.raises(ValueError, match="source_X="):
        rda.adapt(ours, X, outcome="visits")
    for outcome, message in [(None, "outcome=.*'visits', 'spend'"), (2, "has 2"), ("x", "unknown")]:
        with pytest.raises(ValueError, match=message):
            adapted(model, control=2, outcome=outcome)


def test_a_forest_of_indicators_has_arms_and_intervals_between_them():
    indicators = np.c_[ARM == "call", ARM == "mail"] * 1.0
    forest = grf.CausalForest(32, n_jobs=1, random_state=0).fit(X.to_numpy(), indicators, Y)
    step = np.tile([-1.0, 1.0], (300, 1))
    effect, variance = np.squeeze(forest.predict_projection_and_var(X.to_numpy(), step))
    low, high = adapted(forest).effect_interval(X, 0.05, treated=2, control=1)
    np.testing.assert_allclose([low + high, high - low], [2 * effect, 3.92 * variance**0.5], 1e-3)

    plain = grf.CausalForest(4, n_jobs=1, inference=False).fit(X, PRICE, SALES)
    np.testing.assert_allclose(adapted(plain).effect(X, T0=10, T1=12), 2 * plain.predict(X)[:, 0])
    assert not adapted(plain).capabilities.uncertainty
    with pytest.raises(TypeError, match="predicts outcomes"):
        adapted(grf.RegressionForest(4, n_jobs=1).fit(X, Y))


def test_a_backbone_takes_econmls_names_but_no_other_control():
    model = quick("tarnet").fit(X, Y, treatment=ARM, control="none")
    outcomes = model.potential_outcomes(X)
    received = outcomes.to_numpy()[np.arange(300), outcomes.columns.get_indexer(ARM)]
    np.testing.assert_allclose(model.effect(X, T0="none", T1=ARM), received - outcomes["none"])
    with pytest.raises(ValueError, match="at least one row"):
        model.ate(X[:0], treated="mail")
    assert "'call', 'mail' against 'none'" in repr(rda.adapt(model, X, control="none"))
    for choice in ({"control": "mail"}, {"outcome": "spend"}):
        with pytest.raises(ValueError, match="one outcome, and compares 'call', 'mail'"):
            rda.adapt(model, X, **choice)
