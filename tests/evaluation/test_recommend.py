"""`recommend`, and its column in `rda predict`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import rda_core as rda
from quick_backbones import quick
from rda_core.cli import main
from rda_core.models.policy import Policy, Quota
from rda_core.table.labels import Arms
from shop import customers, trial

X = customers(200)
ARMS = np.array(["none", "mail", "=call"])


def by_arm(table):
    return pd.DataFrame({"mail": table["member"] - 0.25, "call": (table["age"] - 54) / 20})


@pytest.fixture(scope="module")
def model():
    return rda.adapt(by_arm, X, source_X=X, control="none")


@given(
    st.lists(st.sampled_from([0, 1e-300, 1e300]) | st.integers(0, 99).map(np.sqrt), max_size=40),
    st.floats(0, 1),
    st.integers(1, 9),
)
def test_a_quota_in_chunks_admits_what_a_stable_sort_does_despite_rounding(benefits, budget, size):
    benefits = np.array(benefits, dtype=float)
    rounding = np.random.default_rng(0).uniform(-1e-7, 1e-7, len(benefits))
    chunks = np.split(benefits * (1 + rounding), range(size, len(benefits), size))
    quota = Quota.of(lambda: chunks, budget, 0)
    admitted = np.flatnonzero(np.concatenate([quota.admit(chunk) for chunk in chunks]))
    expected = np.argsort(-benefits, kind="stable")[: int(round(budget * len(benefits), 6))]
    assert admitted.tolist() == sorted(expected[benefits[expected] > 0])


def test_small_effects_tie_by_the_rounding_of_their_outcomes():
    risks = np.random.default_rng(0).uniform(0.2, 0.8, 100)
    responses = np.column_stack([risks, risks + 0.001]).astype(np.float32).astype(float)
    chosen = Policy.read(Arms((0, 1)), 0, 0.3, False, scale=1).choose(responses)
    assert chosen.tolist() == [1] * 30 + [0] * 70


@pytest.mark.parametrize("minimise", [False, True])
@pytest.mark.parametrize("places", [0, 29, 100])
def test_the_choice_is_the_optimum_of_the_linear_programme(places, minimise):
    responses, costs = np.random.default_rng(0).normal(size=(100, 3)), np.array([0.1, 0.2, 0.6])
    policy = Policy.read(Arms((0, 1, 2)), dict(enumerate(costs)), places / 100, minimise)
    loss = costs + (responses if minimise else -responses)
    one_arm_each = {"A_eq": np.kron(np.eye(100), np.ones(3)), "b_eq": np.ones(100)}
    best = linprog(loss.ravel(), [np.tile([0, 1, 1], 100)], [places], **one_arm_each)
    assert loss[np.arange(100), policy.choose(responses)].sum() == pytest.approx(best.fun)


def test_labels_and_ties(model):
    effects = by_arm(X).assign(none=0)[["none", "mail", "call"]]
    assert model.recommend(X).tolist() == effects.idxmax(axis=1).tolist()
    members = np.flatnonzero(X["member"])
    mailed = model.recommend(X, cost={"call": 9}, budget=0.1)
    assert np.flatnonzero(mailed == "mail").tolist() == members[:20].tolist()
    assert set(model.recommend(X, cost={"call": 9, "mail": 0.75})) == {"none"}
    assert model.recommend(X[:0], budget=0.5).shape == (0,)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"budget": 30}, "a share of the rows"),
        ({"cost": [1, 2]}, "a dict of them by arm"),
        ({"cost": np.nan}, "finite"),
        ({"cost": {"fax": 1}}, "unknown arm 'fax'"),
    ],
)
def test_bad_terms(model, terms, message):
    with pytest.raises(ValueError, match=message):
        model.recommend(X, **terms)


def test_a_model_that_reads_free_text():
    notes = X.assign(note=[f"note {'x' * (n % 7)} number {n}" for n in range(len(X))])
    adapted = rda.adapt(lambda rows: rows["note"].str.count("x") - 2.5, notes, source_X=notes)
    assert adapted.recommend(notes).tolist() == [int(n % 7 > 2) for n in range(len(X))]


def test_dask_is_lazy_and_takes_no_budget(model):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=3)
    found = model.recommend(lazy, cost=0.5).compute(scheduler="sync")
    assert found.tolist() == model.recommend(X, cost=0.5).tolist()
    with pytest.raises(ValueError, match="rda predict --budget"):
        model.recommend(lazy, budget=0.5)


def test_the_command_keeps_one_budget_over_all_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y, arm = trial(X, arms=3)
    model = quick("tarnet").fit(X, y, treatment=ARMS[arm], control="none")
    rda.save(model, "model.rda")
    rows = X.sort_values("age").assign(id=[f"{n:04}" for n in range(len(X))])
    rows.to_parquet("rows.parquet")

    def predict(options):
        command = f"predict model.rda rows.parquet {options}"
        return CliRunner().invoke(main, command, catch_exceptions=False)

    expected = model.recommend(rows, cost={"mail": 0.1, "=call": 2}, budget=0.6)
    assert (expected != "none").sum() == 120
    assert set(expected) == set(ARMS)
    for size in (7, 1000):
        terms = "--cost mail=0.1 --cost =call=2 --budget 0.6"
        summary = predict(f"{terms} --chunk-rows {size} --id id -o out.parquet --json").stdout
        found = pd.read_parquet("out.parquet")
        assert found["recommended"].tolist() == expected.tolist()
        assert found["id"].tolist() == rows["id"].tolist()
        assert json.loads(summary)["recommended"] == pd.Series(expected).value_counts().to_dict()

    predict("--treated =call --minimise --cost -2 -o out.csv")
    found = pd.read_csv("out.csv")
    assert found["recommended"].tolist() == np.where(found["effect"] < 2, "'=call", "none").tolist()
    rows.rename(columns={"id": "recommended"}).to_parquet("rows.parquet")
    assert "rename that id" in predict("--recommend --id recommended -o clash.csv").stderr
    assert not Path("clash.csv").exists()
