import numpy as np
import pandas as pd
import pytest
from econml.dml import LinearDML
from sklearn.linear_model import LinearRegression, LogisticRegression

import rda_core as rda
from rda_core.testing import check_adapter
from rda_core.testing.problem import NUMBERS, Problem

dowhy = pytest.importorskip("dowhy")

STUDY = Problem.draw(300)
DATA = STUDY.X.assign(y=STUDY.y, t=STUDY.treatment)
LINEAR = {"model_y": LinearRegression(), "model_t": LinearRegression()}
DISCRETE = LINEAR | {"model_t": LogisticRegression(max_iter=500), "discrete_treatment": True}


def estimate(data, method, settings, modifiers=("c", "a"), **arms):
    study = dowhy.CausalModel(
        data, "t", "y", common_causes=["b", "d"], effect_modifiers=list(modifiers)
    )
    return study.estimate_effect(
        study.identify_effect(proceed_when_unidentifiable=True),
        method_name=f"backdoor.{method}",
        method_params=settings and {"init_params": settings, "fit_params": {}},
        confidence_intervals=settings is DISCRETE,
        **arms,
    )


def test_an_estimate_keeps_its_effects_intervals_and_control():
    data = DATA.assign(t=np.where(DATA["t"], "mail", "no mail"))
    arms = {"control_value": "no mail", "treatment_value": "mail"}
    found = estimate(data, "econml.dml.LinearDML", DISCRETE, **arms)
    check_adapter(found, data, found.cate_estimates)
    ends = rda.adapt(found.estimator, data, source_X=data).effect_interval(data, 0.05)
    np.testing.assert_allclose(ends, np.reshape(found.effect_intervals, (2, -1)))


def test_a_meta_learner_reads_the_common_causes_too():
    found = estimate(DATA, "econml.metalearners.TLearner", {"models": LinearRegression()})
    check_adapter(found, DATA, found.cate_estimates, only=["same_effects", "runtime_gaps"])


def test_a_continuous_treatment_keeps_its_doses():
    data = DATA.assign(t=DATA["t"] + np.sin(DATA["y"]))
    found = estimate(data, "econml.dml.LinearDML", LINEAR, control_value=2, treatment_value=5)
    adapted = rda.adapt(found, data, source_X=data)
    np.testing.assert_allclose(adapted.effect(data), np.ravel(found.cate_estimates))
    np.testing.assert_allclose(3 * adapted.effect(data, T0=0, T1=1), adapted.effect(data))


def test_text_is_encoded_as_dowhy_encoded_it():
    from dowhy.causal_estimators.econml import Econml

    study = dowhy.CausalModel(DATA, "t", "y", common_causes=["b", "d"])
    estimand = study.identify_effect(proceed_when_unidentifiable=True)
    estimand.set_identifier_method("backdoor")
    model = Econml(estimand, LinearDML(**DISCRETE)).fit(DATA, ["site", "c"])
    encoded = pd.get_dummies(DATA[["c", "site"]], drop_first=True, dtype=float)
    check_adapter(model, DATA, model.estimator.effect(encoded), only=["same_effects", "intervals"])


def test_econmls_own_wrapper():
    X = DATA[NUMBERS]
    model = LinearDML(**DISCRETE).dowhy.fit(DATA["y"], DATA["t"], X=X)
    check_adapter(model, X, model.estimate_.cate_estimates, only=["same_effects"])


def test_an_average_alone_is_refused():
    with pytest.raises(TypeError, match="no effect for each row"):
        rda.adapt(estimate(DATA, "linear_regression", None, ()), DATA)
