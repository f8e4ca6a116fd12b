"""`by=`: each site gets its own faults, and no other's."""

import pickle

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import effect, patients
from rda_core.faults import Recoded, Unit


def pooled(sizes, seed=1):
    clean = patients(sum(sizes.values()), seed).assign(site=np.repeat([*sizes], [*sizes.values()]))
    in_pounds, inverted = (clean["site"].str.startswith(word) for word in ("pounds", "inverted"))
    weight = clean["weight"].mask(in_pounds, clean["weight"] * 2.2046)
    return clean, clean.assign(
        weight=weight, frail=clean["frail"].mask(inverted, 1 - clean["frail"])
    )


@pytest.fixture(scope="module")
def model():
    return rda.adapt(effect, patients(5, 0), source_X=patients(1500, 0)).model


@pytest.fixture(scope="module")
def sites(model):
    clean, sent = pooled({"true": 150, "pounds": 150, "inverted": 150, "pounds too": 6, "small": 6})
    return rda.adapt(model, sent, by="site"), clean, sent


def test_each_origin_gets_its_own_faults_and_a_small_one_borrows_them(sites):
    adapted, clean, sent = sites
    assert adapted.effect(sent) == pytest.approx(effect(clean))
    found = {(fault.origin, *fault.columns) for fault in adapted.faults}
    assert found == {("pounds", "weight"), ("pounds too", "weight"), ("inverted", "frail")}
    assert adapted.report.by["inverted"].to_frame().loc["frail", "false_rate"] == 1
    assert adapted.report.by["true"].to_frame()["false_rate"].max() == 0
    assert "weight arrives in pounds rather than kilograms at pounds;" in str(adapted.report)


def test_a_rows_answer_is_its_own(sites):
    adapted, clean, sent = sites
    order = np.random.default_rng(0).permutation(len(sent))[:7]
    typed = sent.iloc[order].assign(site=lambda rows: rows["site"].str.upper() + " ")
    assert adapted.effect(typed) == pytest.approx(effect(clean.iloc[order]))
    assert adapted.effect(sent[:0]).shape == (0,)


def test_a_true_origin_among_many_faulty_ones_is_left_alone(model):
    clean, sent = pooled({f"inverted {n}": 30 for n in range(40)} | {"true": 12, "true too": 40})
    adapted = rda.adapt(model, sent, by="site")
    assert adapted.effect(sent) == pytest.approx(effect(clean))
    assert len(adapted.report.by) == 42


def test_an_unseen_origin_gets_no_repair_and_the_user_is_told(sites):
    adapted, clean, _ = sites
    with pytest.warns(rda.RDAWarning, match="did not learn 'new' in column 'site'"):
        assert adapted.effect(clean.assign(site="new")) == pytest.approx(effect(clean))
    with pytest.raises(ValueError, match="lacks the column 'site'"):
        adapted.effect(clean.drop(columns="site"))


def test_one_origin_that_changes_is_named(sites):
    adapted, _, sent = sites
    mended = sent.assign(
        weight=sent["weight"].mask(sent["site"] == "pounds", sent["weight"] / 2.2046)
    )
    report = adapted.check(mended)
    assert [name for name, own in report.by.items() if own.stale] == ["pounds"]
    assert report.stale and not adapted.check(sent).stale
    with pytest.raises(rda.StaleError, match=r"from 'pounds'.*weight"):
        adapted.effect(mended)


def test_origins_are_saved_and_can_be_declared(model, sites, tmp_path):
    adapted, clean, sent = sites
    rda.save(adapted, tmp_path / "model.rda")
    declared = rda.adapt(model, sent.groupby("site").head(2), by="site", known=adapted.faults)
    for copy in (
        rda.load(tmp_path / "model.rda", estimator=effect),
        pickle.loads(pickle.dumps(adapted)),
    ):
        assert copy.faults == adapted.faults
        assert copy.effect(sent) == pytest.approx(effect(clean))
        assert copy.report.by["pounds"].faults == adapted.report.by["pounds"].faults
    with pytest.warns(rda.RDAWarning, match="did not learn"):
        assert declared.effect(sent) == pytest.approx(effect(clean))


def test_an_origin_of_under_five_rows_is_not_named_in_a_file(model, tmp_path):
    _, sent = pooled({"true": 60, "one doctor": 2})
    rda.save(rda.adapt(model, sent, by="site"), tmp_path / "model.rda")
    assert b"doctor" not in (tmp_path / "model.rda").read_bytes()


def test_what_cannot_serve_is_refused(model):
    clean, _ = pooled({"true": 100})
    for options, message in (
        ({"by": "ward_id"}, "lacks the column 'ward_id'"),
        ({"by": "cost"}, "origins of 5 rows or more"),
        ({"known": [Unit("weight", 2.2, origin="true")]}, "by="),
        (
            {"by": "site", "known": [Recoded("frail", {0: 1, 1: 0}, origin="true")]},
            "of 'true' contradict",
        ),
    ):
        with pytest.raises(ValueError, match=message):
            rda.adapt(model, clean, **options)


def test_dask_gives_the_same_answers(sites):
    dask = pytest.importorskip("dask.dataframe")
    adapted, clean, sent = sites
    lazy = dask.from_pandas(sent, npartitions=3)
    assert rda.adapt(adapted, lazy, by="site").faults == adapted.faults
    assert adapted.effect(lazy).compute().to_numpy() == pytest.approx(effect(clean))
    pd.testing.assert_frame_equal(
        adapted.repair(lazy).compute(), adapted.repair(sent), check_dtype=False
    )
    pd.testing.assert_frame_equal(
        adapted.false_probability(lazy).compute(), adapted.false_probability(sent)
    )
    assert not adapted.check(lazy).stale


def test_each_of_many_origins_is_reported_on_its_own_rows(model):
    clean, sent = pooled({f"{kind} {n}": 30 for kind in ("pounds", "true") for n in range(9)})
    has_gaps = sent["site"].str[-1].astype(int) % 2 == 1
    adapted = rda.adapt(model, sent.assign(age=sent["age"].mask(has_gaps)), by="site")
    for site, rows in clean.groupby("site"):
        own = adapted.report.by[site].adaptation
        assert (own.expected_error > 0.1) == has_gaps[rows.index].all()
        assert (own.expected_error_unadapted > 1) == site.startswith("pounds")
        assert own.effect_means[0] == pytest.approx(effect(rows).mean(), abs=0.15)


def test_an_origin_in_a_unit_that_its_rows_cannot_name_is_refused(model):
    clean, _ = pooled({"tiny": 9}, seed=2)
    with pytest.raises(ValueError, match=r"'weight' is about .* rows of 'tiny' cannot say which"):
        rda.adapt(model, clean.assign(weight=clean["weight"] * 700), by="site")


def test_labels_that_no_origin_explains_bring_a_warning(model):
    clean, _ = pooled({"north": 60, "south": 60})
    with pytest.warns(rda.RDAWarning, match="most of column 'ward' of 'north', 'south' is unknown"):
        rda.adapt(model, clean.assign(ward="room " + clean.index.astype(str)), by="site")
