"""What the profile knows beyond straight lines, and what it must not know."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rda_core as rda
from clinic import distance, patients
from rda_core.profile.conditioning import Block, Conditioned, Pseudo
from rda_core.profile.marginals import NumberMarginal
from rda_core.profile.source import Source

TIES = {
    "square": lambda a, b, c: a**2,
    "product": lambda a, b, c: a * b,
    "ratio": lambda a, b, c: np.exp(a / 2) / np.exp(b / 3) ** 2,
    "sum of skewed": lambda a, b, c: np.exp(a) + 2 * np.exp(b),
    "hinge": lambda a, b, c: 2 * np.abs(a) + c,
}


@pytest.mark.parametrize("name", TIES)
def test_a_formula_or_a_curve_fills_a_gap(name):
    a, b, c = np.random.default_rng(0).normal(size=(3, 2500))
    is_positive = name in ("ratio", "sum of skewed")
    table = pd.DataFrame({"a": a, "b": b, "c": c}).pipe(np.exp if is_positive else np.array)
    table = pd.DataFrame(table, columns=[*"abc"]).assign(d=TIES[name](a, b, c))
    new = table[2000:].drop(columns="d")
    filled = rda.adapt(lambda rows: rows["d"], new, source_X=table[:2000]).effect(new)
    assert distance(filled, table["d"][2000:]) < 0.25 * table["d"].std()


@pytest.mark.parametrize("count", [80, 2000])
def test_noise_makes_no_tie_and_no_one_hot_group(count):
    rng = np.random.default_rng(0)
    profile = Source.read(np.c_[rng.normal(size=(count, 12)), rng.random((count, 6)) < 0.1]).profile
    assert (profile.ties, profile.one_hots) == ((), ())


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_are_drawn_as_one_category(drop_first):
    X = pd.get_dummies(patients(1500, 0), columns=["ward"], dtype=float, drop_first=drop_first)
    flags, new = [name for name in X if name.startswith("ward")], X[:200].copy()
    new[flags] = np.nan

    def model(rows):
        assert rows[flags].sum(axis=1).between(1 - drop_first, 1).all()
        return rows["ward_day"]

    adapted = rda.adapt(model, new, source_X=X)
    assert distance(adapted.effect(new), X["ward_day"][:200]) < 0.75 * X["ward_day"].std()
    assert adapted.repair(new)[flags].sum(axis=1).between(1 - drop_first, 1).all()
    if not drop_first:
        assert adapted.effect(new.fillna(0)) == pytest.approx(adapted.effect(new))


@given(st.integers(0, 1000), st.sampled_from([1, 3000]))
def test_conditioning_agrees_with_the_textbook_formula(seed, count):
    rng, sizes = np.random.default_rng(seed), (1, 3, 1, 2, 1)
    root, scores = rng.normal(size=(8, 12)), rng.normal(size=(8, count))
    covariance, noise = root @ root.T, rng.choice([0, 0.3, np.inf], (5, count)).repeat(sizes, 0)
    block = Block(tuple(range(5)), sizes, covariance)
    with np.errstate(divide="ignore"):
        given = Conditioned(block, np.where(noise, np.nan, scores), Pseudo(scores, 1 / noise))
    for column, span in block.spans.items():
        linear, precision = given.without(column, np.arange(count))
        row = rng.integers(count)
        others = np.setdiff1d(np.flatnonzero(np.isfinite(noise[:, row])), np.r_[span])
        seen = (covariance + np.diag(noise[:, row]))[np.ix_(others, others)]
        gain, left = (
            np.linalg.solve(seen, covariance[others, span]).T,
            np.linalg.inv(precision[row]),
        )
        assert left @ linear[row] == pytest.approx(gain @ scores[others, row], abs=1e-9)
        assert left == pytest.approx(covariance[span, span] - gain @ covariance[others, span])


@given(st.integers(0, 1000), st.integers(12, 400), st.sampled_from([None, 0, 1]))
def test_a_number_is_summed_up_without_any_rare_value(seed, count, digits):
    values = np.random.default_rng(seed).lognormal(1.5, 0.8, count)
    values = values if digits is None else values.round(digits)
    marginal = NumberMarginal.learn(values, values.mean(), values.std())
    distinct, counts = np.unique(values, return_counts=True)
    ends = [marginal.low, marginal.high, marginal.lowest_draw, marginal.highest_draw]
    stored = marginal.unstandard(np.r_[marginal.mean[marginal.is_point], ends])
    rare = distinct[(counts < 5) & (distinct != 0)]
    assert digits is not None or not np.isclose(stored[:, None], rare, rtol=1e-9).any()
    assert not np.isclose(marginal.points[:, None], rare).any()
    drawn = marginal.snap(marginal.alone.quantiles(np.linspace(0.001, 0.999, 50)[:, None]))
    assert values.min() - 1e-6 <= drawn.min() <= drawn.max() <= values.max() + 1e-6
    assert marginal.bounds[0] <= values.min() + 1e-9 and values.max() - 1e-9 <= marginal.bounds[1]


def test_overlap_and_sample_size_follow_steps_in_skewed_columns():
    X, rng = patients(4000, 0), np.random.default_rng(9)
    is_costly = X["cost"] > 900
    treatment = np.where(is_costly, 1, rng.random(len(X)) < 0.4)
    report = rda.diagnose(X, patients(4000, 1).query("cost > 900"), treatment=treatment)
    assert report.overlap < 0.1
    assert report.effective_sample_size == pytest.approx(is_costly.sum(), rel=0.25)
    assert rda.diagnose(X, X[~is_costly], treatment=treatment).overlap > 0.95


def test_the_chances_of_a_flag_among_other_levels_are_calibrated():
    source = Source.read(patients(1500, 0))
    rows, frail = source.schema.read(patients(8000, 1)).rows, source.schema.position("frail")
    ((_, given),) = source.profile.conditionals(rows, [frail])
    chance = pd.Series(given.chances[:, 1])
    assert (rows[:, frail] - chance).groupby(chance * 5 // 1).mean().abs().max() < 0.08
