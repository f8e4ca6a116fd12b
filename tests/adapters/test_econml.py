import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from econml.dml import CausalForestDML, LinearDML
from econml.dr import DRLearner, LinearDRLearner
from econml.metalearners import DomainAdaptationLearner, SLearner, TLearner, XLearner
from econml.orf import DROrthoForest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import rda_core as rda
from quick_backbones import quick
from rda_core.testing import check_adapter, check_backbone
from rda_core.testing.problem import NUMBERS, Problem, with_gaps
from rda_core.testing.shared_checks import global_state_kept

STUDY = Problem.draw(300)
X, y, t = STUDY.X[NUMBERS], STUDY.y, STUDY.treatment
LINEAR, LOGISTIC = LinearRegression(), LogisticRegression(max_iter=500)
DML = {"model_y": LINEAR, "model_t": LOGISTIC, "discrete_treatment": True}
DR = {"model_regression": LINEAR, "model_propensity": LOGISTIC}
SMALL_FOREST = RandomForestRegressor(5, max_depth=4)


def adapted(model, source=X):
    return rda.adapt(model, source, source_X=source, method="restore")


@pytest.mark.parametrize(
    "estimator",
    [
        TLearner(models=LINEAR),
        DRLearner(**DR, model_final=LINEAR),
        CausalForestDML(**DML, n_estimators=8, n_jobs=1, inference=False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_estimator_without_inference_has_effects_and_no_intervals(estimator):
    model = copy.deepcopy(estimator).fit(y[:, None], t, X=X)
    check_adapter(model, X, model.effect(X), only=["same_effects", "columns_by_name"])
    with pytest.raises(TypeError, match="no uncertainty"):
        adapted(model).effect_interval(X)


def test_named_arms_conform_and_keep_econmls_intervals():
    arm = np.random.default_rng(0).choice(["none", "drug", "diet"], len(X))
    model = LinearDML(**DML, categories=["none", "drug", "diet"]).fit(y, arm, X=X)
    check_adapter(model, X, model.const_marginal_effect(X))

    found = adapted(model).effect_interval(X, 0.1, treated="diet", control="drug")
    np.testing.assert_allclose(found, model.effect_interval(X, T0="drug", T1="diet", alpha=0.1))


def test_a_model_fitted_on_an_array_takes_its_names_from_the_source():
    model = LinearDML(**DML).fit(y, t, X=X.to_numpy())
    np.testing.assert_allclose(adapted(model).effect(X[NUMBERS[::-1]]), model.effect(X))
    with pytest.raises(ValueError, match="fitted on 4 columns but source_X has 3"):
        adapted(model, X[NUMBERS[:3]])


def test_real_names_that_look_made_up_still_count():
    named = X.set_axis(["X0", "X1", "X2", "X3"], axis=1)
    model = LinearDML(**DML).fit(y, t, X=named)
    np.testing.assert_allclose(adapted(model, named.iloc[:, ::-1]).effect(named), model.effect(X))


def test_made_up_names_never_reorder_a_table():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(len(X), 11)))
    model, names = LinearDML(**DML).fit(y, t, X=wide.to_numpy()), [f"X{at}" for at in range(11)]
    for header in (sorted(name.lower() for name in names), [*names[1:], "X11"]):
        table = wide.set_axis(header, axis=1)
        np.testing.assert_allclose(adapted(model, table).effect(table), model.effect(wide))
    with pytest.raises(ValueError, match="cannot tell whether the model was fitted on an array"):
        adapted(model, wide.set_axis(sorted(names), axis=1))


@pytest.mark.filterwarnings("ignore")
def test_numbers_that_pass_a_featurizer_beside_text_keep_their_intervals():
    def fitted(*last_steps):
        sites = OneHotEncoder(drop="first", sparse_output=False)
        columns = make_column_transformer((sites, [1]), remainder="passthrough")
        featurizer = make_pipeline(columns, *last_steps)
        nuisances = {"model_y": DummyRegressor(), "model_t": DummyClassifier(), "random_state": 0}
        return LinearDML(**DML | nuisances, featurizer=featurizer).fit(y, t, X=table)

    # econml itself gives intervals only once the features have been cast.
    table = STUDY.X[["a", "site"]]
    expected = fitted(FunctionTransformer(np.float64)).effect_interval(table, alpha=0.1)
    np.testing.assert_allclose(adapted(fitted(), table).effect_interval(table), expected)


def test_an_absent_column_needs_the_source():
    model, runtime = LinearDML(**DML).fit(y, t, X=X), X.drop(columns="c")
    with pytest.raises(ValueError, match=r"'c'.*source_X="):
        rda.adapt(model, runtime)
    errors = rda.adapt(model, runtime, source_X=X).effect(runtime) - model.effect(X)
    assert errors.std() < 0.7 * model.effect(X).std()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearDML(**DML), "not fitted"),
        (lambda: TLearner(models=LINEAR), "not fitted"),
        (lambda: SLearner(overall_model=LINEAR).fit(y, y.round(1), X=X), "continuous"),
        (lambda: LinearDML(**DML).fit(np.c_[y, -y], t, X=X), "one outcome, but .* has 2"),
        (lambda: LinearDML(**DML).fit(y, t, W=X), "without X"),
    ],
)
def test_unusable_estimators_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        adapted(make())


def test_the_backbone_conforms_and_leaves_the_estimator_alone():
    estimator = LinearDRLearner(**DR | {"model_regression": SMALL_FOREST})
    before = pickle.dumps(estimator)
    check_backbone(rda.backbone("econml", estimator=estimator), only=["seeds", "parameters"])
    check_backbone(rda.backbone("econml", estimator=TLearner(models=LINEAR)))
    rda.backbone("econml", estimator=estimator).fit(X, y, treatment=t)
    assert pickle.dumps(estimator) == before


def test_the_backbone_agrees_with_econml_alone():
    alone = LinearDML(**DML | {"model_t": LINEAR, "discrete_treatment": False}, random_state=3)
    model = rda.backbone("econml", estimator=alone).fit(X, y, treatment=t)
    expected = alone.fit(y, t, X=X).effect_interval(X, alpha=0.1)
    np.testing.assert_allclose(model.effect_interval(X, 0.1), expected, atol=1e-4)


def test_the_backbone_refuses_what_its_estimator_cannot_use():
    with pytest.raises(ValueError, match="sample_weight"):
        quick("econml", estimator=TLearner(models=LINEAR)).fit(
            X, y, treatment=t, sample_weight=t + 1
        )
    with pytest.raises(ValueError, match="3 arms"):
        quick("econml", estimator=LinearDML()).fit(X, y, treatment=np.arange(len(X)) % 3)
    with pytest.raises(TypeError, match="estimator="):
        quick("econml", estimator=LINEAR).fit(X, y, treatment=t)


def test_a_fit_with_gaps_saves_and_loads_with_its_intervals(tmp_path):
    model = rda.backbone("econml", estimator=LinearDML(**DML)).fit(with_gaps(X), y, treatment=t)
    effects = [
        member.effect(model.schema_.features(model.encode(X))) for member in model.estimator_
    ]
    np.testing.assert_allclose(model.effect(X), np.mean(effects, 0) * y.std(), atol=1e-5)

    rda.save(model, tmp_path / "model", allow_pickle=True)
    for options in ({"estimator": model.estimator_}, {"allow_pickle": True}):
        loaded = rda.load(tmp_path / "model", **options)
        np.testing.assert_allclose(loaded.effect_interval(X), model.effect_interval(X))
    with pytest.raises(TypeError, match="estimator_"):
        rda.load(tmp_path / "model", estimator=LINEAR)


@pytest.mark.parametrize(
    "estimator",
    [
        SLearner(overall_model=LOGISTIC),
        TLearner(models=[make_pipeline(LOGISTIC), LOGISTIC]),
        XLearner(models=LOGISTIC, cate_models=LINEAR),
        DomainAdaptationLearner(models=make_pipeline(LOGISTIC), final_models=LINEAR),
        LinearDML(**DML | {"model_y": LOGISTIC}),
        LinearDRLearner(**DR | {"model_regression": LOGISTIC}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_backbone_subtracts_a_classifiers_probabilities(estimator):
    rng = np.random.default_rng(0)
    rows, arm = rng.normal(size=(3000, 2)), rng.integers(0, 2, 3000)
    event = rng.random(3000) < np.where(arm, 0.2, 0.05)
    model = rda.backbone("econml", estimator=estimator)
    assert model.fit(rows, event, treatment=arm).ate(rows) == pytest.approx(0.15, abs=0.03)
    with pytest.raises(ValueError, match="a continuous outcome"):
        model.fit(X, y, treatment=t)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (TLearner(models=LinearSVC()), "no probabilities"),
        (XLearner(models=LOGISTIC), "cate_models"),
    ],
)
def test_the_backbone_refuses_classifiers_that_can_give_no_effect(estimator, message):
    with pytest.raises(ValueError, match=message):
        rda.backbone("econml", estimator=estimator).fit(X, y > 1, treatment=t)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        TLearner(models=GridSearchCV(Pipeline([("m", LINEAR)]), {"m": [ExtraTreesRegressor(2)]})),
        DROrthoForest(n_trees=2, max_depth=1, model_Y=LINEAR, n_jobs=1, verbose=0),
    ],
    ids=["a search's candidates", "closures"],
)
def test_the_backbone_seeds_every_inner_estimator(estimator):
    def effects():
        model = rda.backbone("econml", estimator=estimator)
        with global_state_kept():
            return model.fit(X[:60], y[:60], treatment=t[:60]).effect(X[:2])

    first = effects()
    np.random.random()
    np.testing.assert_array_equal(effects(), first)
