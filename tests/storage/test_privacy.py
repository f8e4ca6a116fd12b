"""A saved model names and describes no group of fewer than five."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rda_core as rda
from clinic import effect, patients, study
from quick_backbones import quick
from rda_core.state import to_state
from rda_core.table.schema import Schema

X, Y, T = study(300, 0)
JOBS = ["clerk", "nurse"] * 150


def jobs(*rare):
    return [*rare, *JOBS[len(rare) :]]


def saved(model, tmp_path):
    rda.save(model, tmp_path / "model.rda")
    return (tmp_path / "model.rda").read_bytes()


def fitted(table):
    return quick("tarnet", epochs=2).fit(table, Y, treatment=T)


@pytest.mark.parametrize(
    "secret",
    [
        {"job": jobs("astronaut")},
        {"job": pd.Categorical(jobs(*["astronaut"] * 4))},
        {"note": [f"astronaut {k // 2}" for k in range(300)]},
        {"patient": [f"astronaut {k // 10}" for k in range(300)]},
        {"mrn": 7_000_000 + np.arange(300) // 6},
        {"hiv": np.arange(300) < 4},
        {"transplants": [3, 7, 2] + [0] * 297},
    ],
)
def test_the_file_is_the_one_that_lacks_the_secret(secret, tmp_path):
    ((name, cells),) = secret.items()
    table = X.assign(**secret)
    model = fitted(table)
    assert b"astronaut" not in saved(model, tmp_path)
    without = (
        table.assign(job=table["job"].mask(cells == np.array("astronaut"))) if name == "job" else X
    )
    np.testing.assert_equal(to_state(model.posterior_), to_state(fitted(without).posterior_))


def test_rare_levels_are_pooled_and_a_new_one_joins_them():
    table = pd.DataFrame({"job": jobs(*"abcdef")})
    reading = Schema.learn(table).read(pd.DataFrame({"job": ["a", "never seen", "nurse", None]}))
    np.testing.assert_array_equal(reading.rows[:, 0], [2, 2, 1, np.nan])
    assert reading.unseen == {"job": {"a": 1, "never seen": 1}}


def test_a_column_that_fixes_the_others_is_an_identifier():
    visits = X.iloc[np.arange(300) // 6].assign(
        pressure=X["pressure"].to_numpy(), who=[f"W{k // 6}" for k in range(300)]
    )
    assert "who" in Schema.learn(visits).left_out
    assert not Schema.learn(X.assign(store=visits["who"].to_numpy())).left_out


def test_clusters_count_in_place_of_rows():
    table = X.assign(job=jobs(*["astronaut"] * 24), hiv=np.arange(300) < 24)
    assert Schema.learn(table).columns[-2].levels == ("astronaut", "clerk", "nurse")
    schema = Schema.learn(table, cluster=np.arange(300) // 6)
    assert schema.columns[-1].levels == ("clerk", "nurse")
    assert schema.left_out == {"hiv": "nearly constant"}
    with pytest.raises(ValueError, match="got 3 clusters"):
        Schema.learn(table, cluster=np.arange(300) % 3)


@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(0, 9)), max_size=80), st.booleans()
)
def test_every_saved_level_has_five_clusters(rows, keep):
    table = pd.DataFrame([("a", k) for k in range(10)] + rows, columns=["level", "cluster"])
    schema = Schema.learn(
        table.assign(cluster=table["cluster"] + 0.5), keep=keep, cluster=table["cluster"]
    )
    if "level" not in schema.left_out:
        codes = schema.encode(table)[:, 0].round()
        assert table["cluster"].groupby(codes).nunique().min() >= 5
        assert len(np.unique(codes[~np.isnan(codes)])) == len(schema.columns[0].levels)


def test_a_dates_range_is_nobodys_own():
    days = pd.to_datetime(["1931-05-17", *pd.date_range("1980-01-01", periods=99).astype(str)])
    column = Schema.learn(pd.DataFrame({"dob": days})).columns[0]
    assert column.decode(np.array(column.period))[0].year == 1970


def test_a_foreign_models_schema_is_the_same_whatever_a_few_rows_hold():
    schemas = [Schema.learn(pd.Series([*few, *[0] * 98]), keep=True) for few in ([4, 7], [9, 5])]
    assert to_state(schemas[0]) == to_state(schemas[1])


def foreign(table):
    return effect(table) + 5 * (table["job"] == "astronaut") + 3 * table["hiv"]


def test_a_foreign_model_stays_exact_in_memory_and_its_file_names_nobody(tmp_path):
    table = patients(300, 0).assign(job=jobs("astronaut", "diver"), hiv=np.arange(300) // 2 == 5)
    table["hiv"] *= 1
    adapted = rda.adapt(foreign, table, source_X=table)
    assert adapted.effect(table) == pytest.approx(foreign(table).to_numpy())
    schema = pickle.loads(pickle.dumps(adapted.schema_))
    assert schema.decode(schema.encode(table))["job"].tolist() == table["job"].tolist()
    content = saved(adapted, tmp_path)
    assert b"astronaut" not in content
    assert b"diver" not in content
    loaded = rda.load(tmp_path / "model.rda", estimator=foreign)
    assert loaded.effect(table[2:]) == pytest.approx(foreign(table[2:]).to_numpy())


def test_a_level_of_four_clusters_is_not_saved(tmp_path):
    table, model = X.assign(job=jobs(*["astronaut"] * 24)), quick("tarnet", epochs=2)
    assert b"astronaut" in saved(model.fit(table, Y, treatment=T), tmp_path)
    model.fit(table, Y, treatment=T, cluster=np.arange(300) // 6)
    assert b"astronaut" not in saved(model, tmp_path)


def test_a_foreign_model_with_rare_levels_alone_is_not_saved(tmp_path):
    table = X[:40].assign(job=[f"job {k % 10}" for k in range(40)], hiv=0)
    adapted = rda.adapt(foreign, table, source_X=table)
    assert adapted.effect(table) == pytest.approx(foreign(table).to_numpy())
    with pytest.raises(ValueError, match="no level of 'job' has 5 rows"):
        saved(adapted, tmp_path)
