"""`check`, and the refusal of a batch that no longer arrives as it did."""

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import effect, patients
from rda_core.bench.corruptions import paper
from rda_core.faults import Default, Recoded, Renamed, Swapped, Unit

FIRST, LATER = patients(500, 1), patients(200, 2)
POUNDS = Unit("weight", 2.2046)
LOSSLESS = [
    POUNDS,
    Recoded("frail", {0: 1, 1: 0}),
    Recoded("frail", {1: 0, 2: 1}),
    Swapped("age", "weight"),
]


def sent_with(fault, rows):
    return fault.apply(rows, np.random.default_rng(0))


@pytest.fixture(scope="module")
def healthy():
    return rda.adapt(effect, FIRST, source_X=patients(1500, 0))


@pytest.fixture(scope="module")
def converting(healthy):
    return rda.adapt(healthy, sent_with(POUNDS, FIRST))


@pytest.mark.parametrize(
    "fault",
    [*LOSSLESS, Default("weight", 75.0), Unit("age", 12, rate=0.3), Renamed("weight", "kg")],
    ids=repr,
)
def test_a_fault_that_appears_is_stale_and_refused(healthy, fault):
    later = sent_with(fault, LATER)
    report = healthy.check(later)
    assert report.stale and report.verdict.level == "bad"
    with pytest.raises(rda.StaleError, match=f"{fault.columns[0]}.*adapt again"):
        healthy.effect(later)
    error = np.sqrt(np.mean((healthy.unchecked().effect(later) - effect(LATER)) ** 2))
    assert report.expected_error == pytest.approx(error, rel=0.5)


@pytest.mark.parametrize("fault", LOSSLESS, ids=repr)
def test_a_fault_that_goes_is_stale_and_refused(healthy, fault):
    adapted = rda.adapt(healthy, sent_with(fault, FIRST))
    assert not adapted.check(sent_with(fault, LATER)).stale
    assert adapted.check(LATER).stale
    with pytest.raises(rda.StaleError, match=f"no longer so that {fault.columns[0]}"):
        adapted.effect(LATER)


def test_a_fault_that_moves_no_effect_is_stale_but_answered(healthy):
    later = sent_with(Unit("waist", 1 / 2.54), LATER)
    assert healthy.effect(later) == pytest.approx(effect(LATER))
    report = healthy.check(later)
    assert report.stale and report.expected_error == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("older", [0, 0.7, 1.5])
def test_a_population_that_moved_is_neither_stale_nor_refused(healthy, converting, older):
    later = patients(200, 3, older)
    for adapted, sent in ((healthy, later), (converting, sent_with(POUNDS, later))):
        assert not adapted.check(sent).stale
        assert adapted.effect(sent) == pytest.approx(effect(later))


@pytest.mark.parametrize("order", [["cost"], ["frail", "age"], ["obese", "frail", "weight"]])
def test_true_rows_are_not_refused_for_their_order_or_chunking(order):
    def heavy(count, seed):
        return patients(count, seed).assign(cost=lambda rows: (rows["cost"] / 400) ** 4)

    rows = heavy(1200, 4).sort_values(order)
    adapted = rda.adapt(lambda X: effect(X) + np.tanh(X["cost"]), rows, source_X=heavy(1500, 0))
    for model in (adapted, adapted.model):
        chunks = [model.effect(rows[start : start + 60]) for start in range(0, len(rows), 60)]
        assert np.concatenate(chunks) == pytest.approx(model.effect(rows))


def test_a_single_row_is_judged_on_its_own_evidence(converting):
    row = LATER[:1].assign(weight=75.0, waist=90.0)
    sent = pd.concat([row.assign(weight=weight) for weight in (165.345, 75, 75_000, -999, np.nan)])
    converted, spared, *absurd, missing = (
        converting.effect(sent[at : at + 1])[0] for at in range(5)
    )
    assert [converted, spared] == pytest.approx([effect(row)[0]] * 2)
    assert absurd == pytest.approx([missing] * 2)


def test_a_declared_conversion_is_always_applied(healthy):
    row = LATER[:1].assign(weight=75.0)
    adapted = rda.adapt(healthy, row, known=[POUNDS])
    assert adapted.effect(row) == pytest.approx(effect(row.assign(weight=75 / 2.2046)))


def test_a_table_that_is_false_throughout_is_not_stale_while_it_stays_so():
    def wide(count, seed):
        parts = [patients(count, seed + at).add_suffix(str(at)) for at in range(4)]
        return pd.concat(parts, axis=1).select_dtypes("number")

    first, later = (paper(wide(250, seed), 0.3, seed) for seed in (10, 20))
    adapted = rda.adapt(lambda rows: rows["age0"] + rows["weight1"], first, source_X=wide(1000, 0))
    assert len(adapted.faults) > 16
    for rows in (first, later):
        assert not adapted.check(rows).stale
        assert np.array_equal(adapted.effect(rows), adapted.unchecked().effect(rows))
