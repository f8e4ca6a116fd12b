"""On clean rows, every public CATE estimator of econml keeps its own effects and intervals."""

import importlib
import inspect

import numpy as np
import pandas as pd
import pytest
from econml import dml, dr, federated_learning, grf, metalearners, orf, score
from econml._cate_estimator import BaseCateEstimator
from econml.inference import BootstrapInference
from econml.iv import dml as iv_dml
from econml.iv import dr as iv_dr
from econml.iv import sieve
from econml.panel import dml as panel
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

import rda_core as rda

pytestmark = pytest.mark.filterwarnings("ignore")

RNG, ROWS = np.random.default_rng(0), 240
NUMBERS = pd.DataFrame(
    {"shop": RNG.integers(0, 3, ROWS), "a": RNG.normal(size=ROWS), "b": RNG.normal(size=ROWS)}
)
TEXT = NUMBERS.assign(shop=np.array(["west", "east", "north"])[NUMBERS["shop"]])
Z = RNG.integers(0, 2, ROWS)
T = np.where(RNG.random(ROWS) < 0.8, Z, 1 - Z)
Y = T * (1 + NUMBERS["a"] + NUMBERS["shop"]).to_numpy() + RNG.normal(size=ROWS)


def encoder():
    shops = OneHotEncoder(categories=[["east", "north", "west"]], drop="first", sparse_output=False)
    columns = ColumnTransformer([("shop", shops, [0])], remainder="passthrough")
    return make_pipeline(columns, FunctionTransformer(np.asarray, kw_args={"dtype": float}))


def estimators(has_text):
    """Each class with quick settings, and whether it has intervals without the bootstrap."""

    def reading(model):
        return make_pipeline(encoder(), model) if has_text else model

    line, odds = reading(LinearRegression()), reading(LogisticRegression())
    final = {"featurizer": encoder() if has_text else None}
    trees = {"n_estimators": 16, "n_jobs": 1, "random_state": 0}
    double = final | {"model_y": line, "model_t": odds, "discrete_treatment": True}
    robust = final | {"model_regression": line, "model_propensity": odds}
    binary = final | {"model_y_xw": line, "model_t_xw": odds, "discrete_treatment": True}
    binary |= {"discrete_instrument": True}
    first_guess = {"flexible_model_effect": LinearRegression(fit_intercept=False)}
    driv = binary | {"model_z_xw": odds, "model_tz_xw": line} | first_guess
    intent = (
        final
        | {
            "model_y_xw": line,
            "model_t_xwz": odds,
        }
        | first_guess
    )
    ortho = {"n_trees": 2, "max_depth": 1, "n_jobs": 1, "verbose": 0, "random_state": 0}
    plain = {"model_final": LinearRegression(fit_intercept=False)}
    return {
        metalearners.SLearner: ({"overall_model": line}, False),
        metalearners.TLearner: ({"models": line}, False),
        metalearners.XLearner: ({"models": line, "propensity_model": odds}, False),
        metalearners.DomainAdaptationLearner: (
            {"models": line, "final_models": line, "propensity_model": odds},
            False,
        ),
        dml.DML: (double | plain, False),
        dml.LinearDML: (double, True),
        dml.SparseLinearDML: (double | {"alpha": 0.01, "alpha_cov": 0.01}, True),
        dml.KernelDML: ({k: v for k, v in double.items() if k != "featurizer"}, False),
        dml.NonParamDML: (double | plain, False),
        dml.CausalForestDML: (double | trees, True),
        dr.DRLearner: (robust | plain, False),
        dr.LinearDRLearner: (robust, True),
        dr.SparseLinearDRLearner: (robust | {"alpha": 0.01, "alpha_cov": 0.01}, True),
        dr.ForestDRLearner: (robust | trees, True),
        orf.DMLOrthoForest: (ortho | {"model_T": line, "model_Y": line}, True),
        orf.DROrthoForest: (ortho | {"propensity_model": odds, "model_Y": line}, True),
        iv_dml.OrthoIV: (binary | {"model_z_xw": odds}, True),
        iv_dml.DMLIV: (binary | {"model_t_xwz": odds}, False),
        iv_dml.NonParamDMLIV: (binary | plain | {"model_t_xwz": odds}, False),
        iv_dr.DRIV: (driv | plain, False),
        iv_dr.LinearDRIV: (driv, True),
        iv_dr.SparseLinearDRIV: (driv | {"alpha": 0.01, "alpha_cov": 0.01}, True),
        iv_dr.ForestDRIV: (driv | trees, True),
        iv_dr.IntentToTreatDRIV: (intent, False),
        iv_dr.LinearIntentToTreatDRIV: (intent, True),
        sieve.SieveTSLS: (
            {
                name: PolynomialFeatures(1)
                for name in ("t_featurizer", "x_featurizer", "z_featurizer")
            }
            | {"dt_featurizer": None},
            False,
        ),
        panel.DynamicDML: (double | {"model_t": line, "discrete_treatment": False}, True),
    }


COMBINED = [federated_learning.FederatedEstimator, score.EnsembleCateEstimator]
FORESTS = [grf.CausalForest, grf.CausalIVForest, grf.MultiOutputGRF]
# These turn their input into numbers before any model or featurizer of the user's sees it.
NUMBERS_ONLY = [
    *(metalearners.SLearner, metalearners.TLearner, metalearners.XLearner),
    *(metalearners.DomainAdaptationLearner, dml.KernelDML, sieve.SieveTSLS),
    *(orf.DMLOrthoForest, orf.DROrthoForest, *FORESTS),
]
EVERY = [*estimators(False), *COMBINED, *FORESTS]


def fitted(kind, X):
    """The model, its own `effect` and, if it has one, its own `effect_interval`."""
    if kind in FORESTS:
        forest = (grf.CausalForest if kind is grf.MultiOutputGRF else kind)(16, n_jobs=1)
        model = kind(forest) if kind is grf.MultiOutputGRF else forest
        model.fit(X, T, Y, **({"Z": Z} if kind is grf.CausalIVForest else {}))
        return model, model.predict, lambda rows, alpha: model.predict(rows, True, alpha)[1:]
    if kind in COMBINED:
        settings = estimators(X is TEXT)[dml.LinearDML][0] | {"enable_federation": True}
        parts = [dml.LinearDML(**settings).fit(Y[at::2], T[at::2], X=X[at::2]) for at in (0, 1)]
        if kind is score.EnsembleCateEstimator:
            model = kind(cate_models=parts, weights=np.array([1, 2]))
            return model, model.effect, None
        model = kind(parts)
        return model, model.effect, model.effect_interval
    settings, has_intervals = estimators(X is TEXT)[kind]
    model, wanted = kind(**settings), inspect.signature(kind.fit).parameters
    more = {"Z": Z} if "Z" in wanted else {}
    if kind is panel.DynamicDML:
        more["groups"] = np.arange(ROWS) // 2
    if not has_intervals:
        more["inference"] = BootstrapInference(4, n_jobs=1)
    if kind is sieve.SieveTSLS:
        model.fit(Y, T[:, None], X=X, **more | {"Z": Z[:, None]})
    else:
        model.fit(Y, T, X=X, **more)
    return model, model.effect, model.effect_interval


@pytest.mark.parametrize(
    ("kind", "X"),
    [pytest.param(kind, NUMBERS, id=kind.__name__) for kind in EVERY]
    + [
        pytest.param(kind, TEXT, id=f"{kind.__name__}-text")
        for kind in EVERY
        if kind not in NUMBERS_ONLY
    ],
)
def test_effects_and_intervals_are_the_estimators_own(kind, X):
    model, effect, interval = fitted(kind, X)
    adapted, rows = rda.adapt(model, X, source_X=X), X[5:11]
    np.testing.assert_allclose(adapted.effect(rows), np.ravel(effect(rows)), atol=1e-8)
    assert adapted.capabilities.uncertainty == (interval is not None)
    if interval is not None:
        expected = np.reshape(interval(rows, alpha=0.2), (2, -1))
        np.testing.assert_allclose(adapted.effect_interval(rows, 0.2), expected, atol=1e-8)


def test_no_public_estimator_is_left_out():
    names = ("metalearners", "dml", "dr", "orf", "iv.dml", "iv.dr", "iv.sieve", "panel.dml")
    modules = [importlib.import_module(f"econml.{name}") for name in names]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    assert {kind for kind in public if issubclass(kind, BaseCateEstimator)} <= set(EVERY)
