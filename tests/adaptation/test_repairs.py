"""`known=`, `faults`, `repair` and `false_probability`."""

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import distance, effect, patients
from rda_core.faults import Default, Flipped, Offset, Recoded, Renamed, Unit

CLEAN = patients(600, 1)


@pytest.fixture(scope="module")
def model():
    return rda.adapt(effect, patients(5, 0), source_X=patients(1500, 0)).model


def sent_with(*faults, rows=CLEAN):
    rng = np.random.default_rng(0)
    for fault in reversed(faults):
        rows = fault.apply(rows, rng)
    return rows


def test_declared_faults_apply_even_to_one_row(model):
    known = [Renamed("weight", "lb"), Unit("WEIGHT", 2.2046), Recoded("frail", {1: 0, 2: 1})]
    row = CLEAN[:1].assign(weight=lambda r: r["weight"] * 2.2046, frail=lambda r: r["frail"] + 1)
    row = row.rename(columns={"weight": "lb"})
    assert rda.adapt(model, row, known=known).effect(row) == pytest.approx(effect(CLEAN[:1]))


def test_other_faults_are_still_looked_for(model):
    declared, other = Unit("age", 12), Recoded("frail", {0: 1, 1: 0})
    assert rda.adapt(model, sent_with(declared, other), known=[declared]).faults == [
        declared,
        other,
    ]


def test_what_was_found_can_be_declared_next_time(model):
    sent = sent_with(Unit("weight", 2.2046), Flipped("frail", rate=0.2))
    adapted = rda.adapt(model, sent)
    again = rda.adapt(
        model, sent[:3], known=rda.faults.from_json(rda.faults.to_json(adapted.faults))
    )
    assert again.effect(sent) == pytest.approx(adapted.effect(sent))


@pytest.mark.parametrize(
    "fault", [Unit("weight", 2.2046), Recoded("frail", {0: 1, 1: 0}), Default("age", 60)], ids=repr
)
def test_a_declared_fault_that_the_rows_contradict_is_named(model, fault):
    with pytest.raises(ValueError, match=f"contradict the declared fault {type(fault).__name__}"):
        rda.adapt(model, CLEAN, known=[fault])
    older = sent_with(fault, rows=patients(600, 2, older=1.0))
    assert rda.adapt(model, older, known=[fault]).faults == [fault]


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ([Unit("height", 2)], "unknown column 'height'"),
        ([Unit("ward", 2)], "'ward' is a category, not a number"),
        ([Recoded("ward", {"x": "icu"})], "cannot hold 'icu'"),
        (["weight"], "takes faults"),
    ],
)
def test_a_fault_that_does_not_fit_the_table_is_refused(model, known, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rda.adapt(model, CLEAN[:3], known=known)


def test_repair_gives_the_table_as_it_should_have_been(model):
    labels = Recoded("ward", {"D": "day", "G": "general", "A": "acute"})
    sent = sent_with(Unit("weight", 2.2046), labels, Default("age", 0, rate=0.1))
    sent = sent.assign(waist=sent["waist"].mask(sent.index % 7 == 0), note="x")
    sent = sent[sent.columns[::-1]].set_axis(sent.index + 100)
    adapted = rda.adapt(model, sent)
    repaired, false = adapted.repair(sent), adapted.false_probability(sent)
    clean, is_lost = CLEAN.set_axis(sent.index), (sent["age"] == 0)
    pd.testing.assert_frame_equal(
        repaired.drop(columns=["age", "waist"]), clean.drop(columns=["age", "waist"])
    )
    assert repaired["age"][~is_lost].equals(clean["age"][~is_lost])
    assert distance(repaired["age"][is_lost], clean["age"][is_lost]) < 0.6 * clean["age"].std()
    assert repaired["waist"].mask(sent["waist"].isna()).equals(sent["waist"])
    assert repaired.notna().all(axis=None)
    expected = pd.DataFrame(0.0, sent.index, CLEAN.columns).assign(
        weight=1.0, ward=1.0, age=1.0 * is_lost
    )
    pd.testing.assert_frame_equal(false, expected)


@pytest.mark.parametrize(
    "fault",
    [Flipped("frail", rate=0.25), Offset("waist", 14, rate=0.3), Flipped("ward", rate=0.3)],
    ids=repr,
)
def test_false_probability_is_calibrated(model, fault):
    clean = patients(5000, 3)
    sent = sent_with(fault, rows=clean)
    chance = rda.adapt(model, sent).false_probability(sent)[fault.column]
    is_false, fifth = sent[fault.column] != clean[fault.column], np.minimum(chance * 5 // 1, 4)
    assert (is_false - chance).groupby(fifth).mean().abs().max() < 0.1
