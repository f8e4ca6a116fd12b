"""Each kind of fault, with gaps and a truthful shift, on a table with a formula and a skew.

Each figure is the distance from the clean answers, in their standard deviations, above that of
someone who is told the fault. The bounds were recorded with a little room to spare.
"""

import numpy as np
import pandas as pd
import pytest

import rda_core as rda
from clinic import distance
from rda_core import faults


def members(count, seed):
    rng = np.random.default_rng(seed)
    male, age = rng.integers(0, 2, count), rng.integers(20, 80, count)
    height = rng.normal(163 + 13 * male, 6.5).round()
    bmi = rng.normal(24 + 0.05 * age, 3.5).round(1)
    income = rng.lognormal(10 + 0.012 * age, 0.5).round(-2)
    rank = np.log(income) + rng.normal(0, 0.3, count)
    columns = {"male": male, "age": age, "height": height, "bmi": bmi, "income": income}
    return pd.DataFrame(columns).assign(
        weight=(bmi * (height / 100) ** 2).round(1),
        pressure=rng.normal(80 + 0.55 * age + 0.8 * bmi, 9).round(),
        visits=rng.poisson(age / 25),
        rent=(income / 40 * rng.lognormal(0, 0.25, count)).round(),
        plan=np.array(["basic", "plus", "gold"])[np.digitize(rank, [10.3, 11])],
    )


def effect(X):
    numbers = (
        (X["weight"] - 76) / 14
        + (X["pressure"] - 128) / 14
        + np.log(X["income"].clip(1e3) / 4e4) / 0.55
    )
    return (numbers + 2 * X["male"] + X["plan"].map({"basic": 0, "plus": 1, "gold": 2})) / 3.2


FAULTS = {
    "pounds": [faults.Unit("weight", 2.2046)],
    "monthly in some rows": [faults.Unit("income", 1 / 12, rate=0.3)],
    "inverted": [faults.Recoded("male", {0: 1, 1: 0})],
    "one and two": [faults.Recoded("male", {1: 0, 2: 1})],
    "relabelled": [faults.Recoded("plan", {"A": "gold", "B": "basic", "C": "plus"})],
    "renamed": [faults.Renamed("pressure", "sbp")],
    "swapped": [faults.Swapped("weight", "pressure")],
    "stuck": [faults.Default("weight", 75.0)],
    "mean in some rows": [faults.Default("pressure", 128.4, rate=0.4)],
    "flipped": [faults.Flipped("male", rate=0.25)],
    "bad join": [faults.BadJoin(("weight", "income"), rate=0.3)],
    "top-coded": [faults.Capped("weight", 80.0)],
    "rounded down": [faults.Rounded("pressure", 20, "down")],
    "three at once": [
        faults.Unit("weight", 1000),
        faults.Recoded("male", {0: 1, 1: 0}),
        faults.Default("income", 0, rate=0.2),
    ],
    "two in a column": [
        faults.Default("weight", 70.0, rate=0.2),
        faults.Unit("weight", 2.2046, rate=0.3),
    ],
}
USUAL_BOUND = 0.04
BOUNDS = {("two in a column", False, has_moved): 0.12 for has_moved in (False, True)}


@pytest.fixture(scope="module")
def model():
    return rda.adapt(effect, members(5, 0), source_X=members(1500, 0)).model


def runtime(has_gaps, has_moved, made=()):
    clean, rng = members(1400, 1), np.random.default_rng(2)
    sent = clean = (clean.query("age > 55") if has_moved else clean)[:500]
    for fault in reversed(made):
        sent = fault.apply(sent, rng)
    return clean, sent.mask(rng.random(sent.shape) < 0.15 * has_gaps)


@pytest.mark.parametrize("has_moved", [False, True], ids=["same", "older"])
@pytest.mark.parametrize("has_gaps", [False, True], ids=["whole", "gaps"])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_costs_little_more_than_if_it_were_declared(model, name, has_gaps, has_moved):
    clean, sent = runtime(has_gaps, has_moved, FAULTS[name])
    adapted = rda.adapt(model, sent)
    told = rda.adapt(model, sent, known=FAULTS[name], trust=list(clean))
    error, least = (distance(each.effect(sent), effect(clean)) for each in (adapted, told))
    assert error - least < BOUNDS.get((name, has_gaps, has_moved), USUAL_BOUND)
    if error - least > USUAL_BOUND:
        assert adapted.report.expected_error > error / 2


@pytest.mark.parametrize("has_moved", [False, True], ids=["same", "older"])
@pytest.mark.parametrize("has_gaps", [False, True], ids=["whole", "gaps"])
def test_true_rows_get_no_fault(model, has_gaps, has_moved):
    assert rda.adapt(model, runtime(has_gaps, has_moved)[1]).faults == []


@pytest.mark.parametrize(
    "rows",
    ["male == 0", "age == 65", "income > 70000", "plan == 'gold'", "bmi > 30 and height < 170"],
)
def test_a_true_subgroup_gets_no_fault(model, rows):
    assert rda.adapt(model, members(6000, 3).query(rows)[:600]).faults == []


@pytest.mark.parametrize("rows", ["age >= 60", "income > 60000", "bmi > 29"])
def test_a_population_past_the_training_range_keeps_its_answers(rows):
    table = members(3000, 4)
    new = table.query(rows)
    adapted = rda.adapt(effect, new, source_X=table.drop(new.index))
    assert adapted.effect(new) == pytest.approx(effect(new))
    assert adapted.report.verdict.level != "good"


@pytest.mark.parametrize("count", [60, 100, 250])
def test_a_short_training_table_calls_no_true_row_false(count):
    assert rda.adapt(effect, members(800, 5), source_X=members(count, 6)).faults == []


def test_a_site_that_differs_in_single_columns_gets_no_fault(model):
    site = members(800, 7).query("age > 35")
    site = site.assign(pressure=site["pressure"] + 9, rent=(site["rent"] * 1.25).round())
    assert rda.adapt(model, site).faults == []


def test_repeated_rows_count_once(model):
    few = members(25, 8)
    assert rda.adapt(model, pd.concat([few] * 60)).faults == []


def test_a_doubt_is_named_and_counted_in_the_expected_error():
    rng = np.random.default_rng(0)
    X, new = (members(n, n).assign(night=(rng.random(n) < 0.2) * 1) for n in (1500, 500))
    sent = new.assign(night=1 - new["night"])
    adapted = rda.adapt(lambda rows: rows["night"], sent, source_X=X)
    assert adapted.faults == []
    assert adapted.report.expected_error > 0.3
    assert "known=[rda.faults.Recoded(column='night'" in str(adapted.report.verdict)


def test_a_like_spelling_settles_labels_that_nothing_else_can():
    rng = np.random.default_rng(0)
    X, new = (members(n, n).assign(side=rng.choice(["left", "right"], n)) for n in (1000, 300))
    initials, codes = (
        new.assign(side=new["side"].map({"left": a, "right": b})) for a, b in ("LR", "xy")
    )
    adapted = rda.adapt(lambda rows: rows["side"] == "left", initials, source_X=X)
    assert adapted.faults == [faults.Recoded("side", {"L": "left", "R": "right"})]
    with pytest.warns(rda.RDAWarning, match="most of column 'side' is unknown"):
        assert rda.adapt(adapted, codes).faults == []


def test_a_common_cause_finds_flips_that_no_column_shows_alone():
    rng = np.random.default_rng(0)
    shares = [0.04, 0.06, 0.08, 0.5, 0.5]
    X, new = (
        pd.DataFrame(rng.random((n, 5)) < shares, columns=[*"abcde"]) * 1 for n in (1000, 200)
    )
    sent = (new ^ (rng.random(new.shape) < 0.2)).mask(rng.random(new.shape) < 0.2)
    source, runtime = (pd.concat([t, members(len(t), 0)], axis=1) for t in (X, sent))
    rates = rda.diagnose(source, runtime).to_frame()["false_rate"]
    assert rates[[*"abcde"]].tolist() == pytest.approx([0.2] * 5, abs=0.08)
    assert rates.drop([*"abcde"]).max() == 0


def test_flips_are_no_commoner_than_the_rarer_level():
    def scanned(count, seed, eagerness):
        table, rng = members(count, seed), np.random.default_rng([seed, 1])
        odds = eagerness + (table["age"] - 50) / 12 + rng.logistic(size=count)
        return table.assign(scan=(odds > 0) * 1)

    site = scanned(900, 1, 9).query("income > 30000")
    site = site.assign(scan=site["scan"].mask((site["age"] > 70) & (site.index % 8 == 0), 0))
    report = rda.diagnose(scanned(3000, 0, 0), site, distrust=["scan"])
    assert report.to_frame()["false_rate"]["scan"] < 0.07


def test_the_next_price_on_a_list_is_no_code():
    def offers(count, most):
        rng = np.random.default_rng(count)
        return pd.DataFrame({"price": rng.choice([9, 39, 59, 69, 79, 99][:most], count)})

    assert (
        rda.adapt(lambda rows: rows["price"], offers(600, 6), source_X=offers(1500, 5)).faults == []
    )


def test_a_default_is_no_commoner_than_its_value_has_become():
    X, new = members(2000, 0), members(1500, 1)
    # The flag keeps its share, but is set in some rows where it is not expected.
    is_chosen = (new.index % 4 == 0) & (new["male"] == 0)
    is_cleared = (new["male"] == 1) & new["height"].between(168, 173) & (new.index % 8 > 0)
    report = rda.diagnose(X, new.assign(male=new["male"] + is_chosen - is_cleared))
    assert not any("is replaced by 1" in found.sentence for found in report.faults)
