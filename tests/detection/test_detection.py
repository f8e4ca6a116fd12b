"""Each kind of false value is found, and true values are left alone."""

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import distance, effect, patients, spoil

NOISE = np.random.default_rng(5).normal(size=600)
OTHER_WARD = {"day": "acute", "general": "day", "acute": "general"}
KINDS = {
    "flip": ("frail", lambda cells: 1 - cells, "flipped"),
    "swap": ("ward", lambda cells: cells.map(OTHER_WARD), "recoded"),
    "noise": ("weight", lambda cells: cells + 20 * NOISE, "noise"),
    "offset": ("age", lambda cells: cells + 25, "moved by about +2"),
    "pounds": ("weight", lambda cells: cells * 2.2, "in pounds"),
    "fahrenheit": ("weight", lambda cells: cells * 1.8 + 300, "multiplied by 1."),
    "grams": ("weight", lambda cells: cells * 1000, "another unit, multiplied by 1,000"),
    "code": ("age", lambda cells: cells * 0 - 999, "-999"),
    "zero": ("weight", lambda cells: cells * 0, "(0)"),
}


@pytest.fixture(scope="module")
def model():
    return rda.adapt(effect, patients(5, 0), source_X=patients(1500, 0)).model


@pytest.mark.parametrize("kind", KINDS)
def test_false_values_are_found_and_mended(model, kind):
    column, change, words = KINDS[kind]
    clean = patients(600, 1)
    runtime = spoil(clean, column, change)
    adapted = rda.adapt(model, runtime)
    found = adapted.report.to_frame()
    assert found.loc[column, "false_rate"] == pytest.approx(
        0.2, abs=0.09 if kind == "noise" else 0.06
    )
    assert words in found.loc[column, "finding"]
    assert found["false_rate"].drop(column).max() < 0.02
    assert found["cost"].drop(column).max() == 0
    realised = distance(adapted.effect(runtime), effect(clean))
    assert realised < 0.85 * distance(effect(runtime), effect(clean))
    if kind not in ("pounds", "grams", "fahrenheit"):
        assert 1 / 1.5 < adapted.report.expected_error / realised < 1.5


def test_a_vast_change_of_unit_is_mended_even_in_most_rows(model):
    clean = patients(600, 1)
    runtime = spoil(clean, "weight", lambda cells: cells / 1000, 0.7)
    assert distance(rda.adapt(model, runtime).effect(runtime), effect(clean)) < 0.1


def test_an_offset_is_found_in_a_population_that_also_moved(model):
    clean = patients(1500, 1).query("pressure > 130")
    runtime = spoil(clean, "age", lambda cells: cells + 25)
    errors = [
        distance(each(runtime), effect(clean))
        for each in (rda.adapt(model, runtime).effect, effect)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_a_rare_absurd_value_is_not_extrapolated(model):
    clean = patients(1000, 1)
    runtime = clean.assign(age=clean["age"].mask(clean.index < 2, 250))
    adapted = rda.adapt(model, runtime)
    assert adapted.effect(runtime) == pytest.approx(effect(clean), abs=1)
    assert "250" in adapted.report.to_frame().loc["age", "finding"]


def test_rates_differ_by_column(model):
    runtime = spoil(patients(1500, 1), "frail", lambda cells: 1 - cells, 0.3)
    runtime = spoil(runtime, "obese", lambda cells: cells.map({"yes": "no", "no": "yes"}), 0.08, 1)
    rates = rda.adapt(model, runtime).report.to_frame()["false_rate"]
    assert rates[["frail", "obese"]].tolist() == pytest.approx([0.3, 0.08], abs=0.04)


@pytest.mark.parametrize("older", [0.0, 0.5, 1.5])
@pytest.mark.parametrize("count", [150, 3000])
def test_true_values_keep_their_answers(model, older, count):
    runtime = patients(count, 2, older)
    assert rda.adapt(model, runtime).effect(runtime) == pytest.approx(effect(runtime))


def test_selection_on_one_column_is_no_fault(model):
    runtime = patients(3000, 2).query("age > 68")
    assert rda.adapt(model, runtime).effect(runtime) == pytest.approx(effect(runtime))


def test_gaps_that_depend_on_other_columns_are_no_sign_of_false_values(model):
    clean = patients(800, 3)
    runtime = clean.assign(frail=clean["frail"].mask(clean["age"] > 62))
    adapted = rda.adapt(model, runtime)
    assert adapted.report.to_frame()["false_rate"].max() == 0
    assert adapted.effect(runtime).mean() == pytest.approx(effect(clean).mean(), abs=0.04)


def test_a_trusted_column_is_never_called_false(model):
    runtime = spoil(patients(600, 1), "age", lambda cells: cells + 25)
    found = rda.adapt(model, runtime, trust=["AGE"]).report.to_frame()
    assert found.loc["age", "false_rate"] == 0


def test_distrust_lets_weak_evidence_count():
    rng = np.random.default_rng(0)
    source, runtime = (
        np.column_stack([rng.normal(size=count), rng.random(count) < share])
        for count, share in ((2000, 0.5), (100, 0.5))
    )
    assert rda.diagnose(source, runtime).to_frame()["false_rate"].max() == 0
    assert rda.diagnose(source, runtime, distrust=[1]).to_frame().loc["x1", "false_rate"] > 0.05


def test_trust_names_are_checked(model):
    with pytest.raises(ValueError, match="unknown column 'height'"):
        rda.adapt(model, patients(50, 1), trust=["height"])
    with pytest.raises(ValueError, match="'age' cannot be both"):
        rda.adapt(model, patients(50, 1), trust="age", distrust="age")


def test_a_sharp_offset_off_the_grid_is_placed_in_the_right_cell(model):
    misses = []
    for seed in range(6):
        fault = rda.faults.Offset("age", 17.4 + seed, 0.1, rate=0.2)
        sent = fault.apply(patients(500, seed + 1), np.random.default_rng(seed))
        (found,) = rda.adapt(model, sent, method="restore").faults
        misses.append(found.amount - fault.amount)
    assert np.abs(misses).max() < 1.5


def test_noise_that_looks_like_a_shift_is_not_put_down_to_a_worse_fault():
    rng = np.random.default_rng(0)
    spend = 30 + rng.exponential(220, 5000).round(2)
    band = pd.cut(spend, [0, 100, 200, 350, 500, 750, np.inf]).astype(str)
    table = pd.DataFrame({"spend": spend, "band": band, "visits": rng.poisson(1 + spend / 200)})
    runtime = rda.faults.Noise("spend", 220).apply(table[4000:], rng)
    (fault,) = rda.adapt(lambda X: X["spend"], runtime, source_X=table[:4000]).faults
    assert (type(fault), fault.column, fault.rate) == (rda.faults.Noise, "spend", 1)
    assert fault.spread == pytest.approx(220, rel=0.2)
