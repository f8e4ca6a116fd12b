import pickle

import numpy as np
import pytest

import rda_core as rda
from clinic import distance, effect, patients, spoil, study
from quick_backbones import quick
from rda_core.methods import auto, replay


def corrupted(count):
    clean = patients(count, 1)
    runtime = spoil(clean, "frail", lambda cells: 1 - cells)
    runtime = spoil(runtime, "age", lambda cells: cells + 30, seed=1)
    return clean, spoil(runtime, "weight", lambda cells: np.nan, seed=2)


@pytest.fixture(scope="module")
def model():
    return rda.adapt(effect, patients(5, 0), source_X=patients(1500, 0)).model


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(replay, "_MOST_ROWS", 30_000)


def test_methods_stay_listed_after_their_package_is_imported():
    assert {"adversary", "auto", "integrate", "replay", "restore"} <= set(rda.methods())


def test_an_unknown_method_is_an_error_with_a_suggestion(model):
    with pytest.raises(ValueError, match="did you mean 'restore'"):
        rda.adapt(model, patients(20, 1), method="restor")


def test_auto_integrates_few_rows_and_replays_many_nearly_as_well(model, monkeypatch, tmp_path):
    clean, runtime = corrupted(3000)
    restored = rda.adapt(model, runtime)
    monkeypatch.setattr(auto, "_STUDENT_WORK", 50_000)
    replayed = rda.adapt(model, runtime)
    assert (restored.method.name, replayed.method.name) == ("integrate", "replay")
    errors = [distance(each.effect(runtime), effect(clean)) for each in (restored, replayed)]
    assert errors[1] < 1.03 * errors[0]

    unfamiliar = runtime[:30].assign(obese=None)
    assert replayed.effect(unfamiliar) == pytest.approx(restored.effect(unfamiliar))
    rda.save(replayed, tmp_path / "model.rda")
    for copy in (
        rda.load(tmp_path / "model.rda", estimator=effect),
        pickle.loads(pickle.dumps(replayed)),
    ):
        assert copy.effect(runtime[:50]) == pytest.approx(replayed.effect(runtime)[:50], abs=1e-5)


def test_auto_falls_back_where_the_student_cannot_learn_the_model(monkeypatch):
    monkeypatch.setattr(auto, "_STUDENT_WORK", 0)
    monkeypatch.setattr(replay, "_TRAINING_EXAMPLES", 0)
    _, runtime = corrupted(1000)
    jagged = rda.adapt(lambda X: np.sin(50 * X["waist"]), runtime, source_X=patients(500, 0))
    assert jagged.method.name == "integrate"


def test_a_column_that_the_effects_ignore_is_not_drawn(tmp_path):
    def by_age(X):
        return X["age"].to_numpy() / 10

    runtime = patients(300, 1)
    runtime = runtime.mask(np.random.default_rng(0).random(runtime.shape) < 0.2)
    adapted = rda.adapt(by_age, runtime, source_X=patients(500, 0))
    names = [column.name for column in adapted.schema_.columns]
    assert {names[at] for at in adapted.method.negligible} == set(names) - {"age"}
    careful = rda.adapt(adapted, runtime, method="restore")
    assert adapted.effect(runtime) == pytest.approx(careful.effect(runtime), abs=0.03)
    assert adapted.repair(runtime).equals(careful.repair(runtime))
    rda.save(adapted, tmp_path / "model.rda")
    assert rda.load(tmp_path / "model.rda", estimator=by_age).method == adapted.method


def negligible(model, source, runtime):
    return list(rda.adapt(model, runtime, source_X=source, trust=range(3)).method.negligible)


@pytest.mark.parametrize(
    "model",
    [
        lambda X: X[:, 0] + 5 * (X[:, 0] > 2.6) * X[:, 1],
        lambda X: X[:, 0] - 20 * (X[:, 1] > 2.55),
    ],
)
def test_a_column_that_matters_only_in_rare_rows_is_drawn(model):
    source = np.random.default_rng(0).normal(size=(3000, 3))
    runtime = source[(source < 2).all(1)][:400]
    runtime[np.random.default_rng(1).random(runtime.shape) < 0.2] = np.nan
    assert negligible(model, source, runtime) == [2]


@pytest.mark.parametrize(("gappy", "expected"), [([1], []), ([0, 1], [1])])
def test_a_faint_column_is_drawn_if_it_is_all_that_is_missing(gappy, expected):
    source = np.random.default_rng(0).normal(size=(1000, 3))
    runtime = source[:200].copy()
    runtime[::2, gappy] = np.nan
    assert negligible(lambda X: X[:, 0] + 0.04 * X[:, 1], source, runtime) == expected


def test_a_column_that_matters_only_at_other_doses_is_drawn():
    def between(control, treated):
        def effects(X):
            return (treated - control) * X[:, 0] + (treated > 5) * X[:, 1]

        return rda.Foreign(effects, arms=(control, treated), between=between)

    source = np.random.default_rng(0).normal(size=(1000, 3))
    runtime = np.where(np.random.default_rng(1).random((400, 3)) < 0.2, np.nan, source[:400])
    assert not negligible(between(0, 1), source, runtime)


def test_a_few_rows_are_not_worth_probing_a_foreign_model_for():
    source = np.random.default_rng(0).normal(size=(1000, 3))
    assert not negligible(lambda X: X[:, 0], source, np.array([[np.nan, np.nan, 0]]))


def test_a_model_that_fails_on_unheard_of_rows_is_still_adapted():
    source = np.random.default_rng(0).normal(size=(1000, 3))
    source[:, 1] = source[:, 0] + 3 + 0.1 * source[:, 1]
    runtime = source[:400].copy()
    runtime[::2, 2] = np.nan
    assert not negligible(lambda X: np.log(X[:, 1] - X[:, 0]), source, runtime)


def test_replay_sends_complete_trusted_rows_to_the_model(model, monkeypatch):
    monkeypatch.setattr(replay, "_TRAINING_EXAMPLES", 0)
    runtime = spoil(patients(500, 1), "weight", lambda cells: np.nan)
    complete = runtime.dropna()
    assert rda.adapt(model, runtime, method="replay").effect(complete) == pytest.approx(
        effect(complete)
    )


def test_refitting_the_original_leaves_the_adapted_model_alone():
    X, y, treatment = study(300, 0)
    model = quick("tarnet").fit(X, y, treatment=treatment)
    _, runtime = corrupted(100)
    adapted = rda.adapt(model, runtime)
    before = adapted.effect(runtime)
    model.fit(X, -y, treatment=treatment)
    assert adapted.effect(runtime) == pytest.approx(before)
    with pytest.raises(TypeError, match=r"no uncertainty.*'auto'.*'btarnet'"):
        adapted.effect_interval(runtime)
