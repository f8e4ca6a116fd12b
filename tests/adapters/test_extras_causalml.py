import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

import rda_core as rda
from rda_core.testing import check_adapter
from rda_core.testing.problem import NUMBERS, Problem

meta = pytest.importorskip("causalml.inference.meta")
tree = pytest.importorskip("causalml.inference.tree")

STUDY = Problem.draw(300)
X, y = STUDY.X[NUMBERS], STUDY.y
ARM = np.where(STUDY.treatment, np.where(np.arange(len(X)) % 2, "drug", "diet"), "none")
QUICK = ["same_effects", "columns_by_name"]


@pytest.mark.parametrize("kind", ["S", "T", "X", "R", "DR"])
def test_meta_learners(kind):
    model = getattr(meta, f"Base{kind}Regressor")(LinearRegression(), control_name="none")
    model.fit(X=X, treatment=ARM, y=y)
    check_adapter(model, X, model.predict(X), only=None if kind == "T" else QUICK)

    # The columns' order comes from the model, not from the source.
    adapted = rda.adapt(model, X, source_X=X[NUMBERS[::-1]], method="restore")
    np.testing.assert_allclose(adapted.effect(X, treated="drug"), model.predict(X)[:, 1])


@pytest.mark.parametrize(
    "kind",
    [
        *("CausalTreeRegressor", "CausalRandomForestRegressor"),
        *("UpliftTreeClassifier", "UpliftRandomForestClassifier"),
    ],
)
def test_trees_and_forests(kind):
    size = {"n_estimators": 4, "n_jobs": 1} if "Forest" in kind else {}
    # causalml's causal forest takes only whole numbers as arms.
    arm = np.unique(ARM, return_inverse=True)[1] if kind.startswith("CausalRandom") else ARM
    *treatments, control = np.unique(arm).tolist()
    model = getattr(tree, kind)(control_name=control, min_samples_leaf=20, random_state=0, **size)
    model.fit(X=X.to_numpy(), treatment=arm, y=(y > 1).astype(int) if "Uplift" in kind else y)
    expected = model.predict(X.to_numpy())
    if kind == "UpliftTreeClassifier":
        expected = expected[:, 1:] - expected[:, :1]
    check_adapter(model, X, expected, only=QUICK)
    assert rda.adapt(model, X, method="restore").arms_.labels == (control, *treatments)


def test_cevae():
    pyro = pytest.importorskip("pyro")
    from causalml.inference.torch import CEVAE

    pyro.clear_param_store()
    pyro.set_rng_seed(0)
    model = CEVAE(hidden_dim=16, latent_dim=3, num_epochs=5, learning_rate=0.02, num_samples=4)
    rows = ((X - X.mean()) / X.std()).to_numpy()
    model.fit(rows, STUDY.treatment, y)
    model.batch_size = None
    expected = model.predict(np.tile(rows, (200, 1))).reshape(200, -1).mean(0)
    check_adapter(model, rows, expected, tolerance=0.1, only=["same_effects"])


def test_unusable_models_are_refused():
    for unfitted in (meta.BaseTRegressor(LinearRegression()), tree.CausalTreeRegressor()):
        with pytest.raises(ValueError, match="not fitted"):
            rda.adapt(unfitted, X)
    model = meta.BaseXRegressor(LinearRegression())
    model.fit(X=X, treatment=STUDY.treatment, y=y, p=np.full(len(X), 0.5))
    with pytest.raises(ValueError, match="propensity"):
        rda.adapt(model, X)


@pytest.mark.parametrize("kind", ["S", "T", "X", "R"])
def test_names_that_lightgbm_rewrites(kind):
    table = X.set_axis(["years in job", "years_at_home", "b", "net  pay"], axis=1)
    learner = LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    model = getattr(meta, f"Base{kind}Regressor")(learner, control_name="none")
    model.fit(X=table, treatment=ARM, y=y)
    adapted = rda.adapt(model, table, source_X=table if kind == "S" else table.iloc[:, ::-1])
    np.testing.assert_allclose(adapted.effect(table, treated="drug"), model.predict(table)[:, 1])
    assert list(adapted.feature_names_in_) == list(table)
