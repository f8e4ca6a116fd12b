"""The search for terms, the interaction tests, and fitting on threads."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

import rda_core as rda
from rda_core.regression.hinges import ABOVE, LINE, RISE
from rda_core.regression.sample import Sample
from rda_plugins.auto import members
from rda_plugins.auto.candidates import Candidates
from rda_plugins.auto.interactions import fit_interactions
from rda_plugins.auto.products import Factor
from rda_plugins.auto.term_search import _Search, fit_terms
from rda_plugins.auto.terms import ANY_ARM, Term


def sample(count, outcome, noise=0.3, seed=0):
    """Four numbers, a flag and a constant."""
    rng = np.random.default_rng(seed)
    X, arm = rng.normal(size=(count, 6)).astype(np.float32), rng.integers(0, 2, count)
    X[:, 4], X[:, 5] = X[:, 4] > 0, 0
    y = outcome(X, arm) + noise * rng.normal(size=count)
    return Sample(X, arm, y, rng.uniform(0.5, 1.5, count), None, np.arange(6), 2, False, False)


def products(X, arm):
    return X[:, 0] * X[:, 1] + arm * 2 * X[:, 4] * (X[:, 2] > 0)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([ANY_ARM, 0, 1]), st.booleans())
def test_an_offer_holds_the_values_of_its_terms(seed, arm, is_vacated):
    rows = sample(80, products, seed=seed)
    candidates, weight = Candidates(rows, np.random.default_rng(seed)), np.float32(rows.weight)
    parent = Term(arm, (Factor(0, LINE, 0.0),))
    vacated = Term(1, (*parent.factors, Factor(1, RISE, 0.25))) if is_vacated else None
    offer = candidates.around(parent, vacated, [4], weight, np.float32(rows.outcome))
    terms = [offer.term(at) for at in range(len(offer.prior))]
    expected = [weight * candidates.values(term) for term in terms]
    np.testing.assert_allclose(offer.values, expected, rtol=1e-5, atol=1e-6)
    assert (vacated in terms) == is_vacated


def test_the_updated_fit_is_least_squares_at_every_step():
    rows = sample(300, products)
    search = _Search(rows, np.random.default_rng(0))
    for _ in range(120):
        search.step(birth_chance=0.5)
        design = np.array([search.candidates.values(t) * search.root_weight for t in search.terms])
        expected = np.linalg.lstsq(design.T, rows.outcome * search.root_weight)[0]
        np.testing.assert_allclose(search.coefficients @ design, expected @ design, atol=0.01)


def test_the_search_does_not_lose_a_term_that_the_rows_need():
    search = _Search(sample(400, products), np.random.default_rng(0))
    noises = []
    for _ in range(600):
        search.step(birth_chance=0.5)
        noises.append(search.noise)
    assert max(noises[300:]) < 2 * 0.3**2


def test_a_term_that_no_row_has_is_never_admitted(monkeypatch):
    search = _Search(sample(100, products), np.random.default_rng(0))
    empty = Term(ANY_ARM, (Factor(5, ABOVE, 0.5),))
    monkeypatch.setattr(search, "_parent", lambda vacated: empty)
    for _ in range(100):
        search.step(birth_chance=1)
    assert search.terms == search.fixed


def test_the_terms_intervals_cover_a_rough_effect():
    def effect(X):
        return np.sign(X[:, :4] - 0.3) @ [0.3, 0.2, 0.15, 0.1] * (X[:, 1] * X[:, 2] > 0)

    covered = []
    for seed in range(4):
        rows = sample(500, lambda X, arm: X[:, 0] + arm * effect(X), seed=seed)
        model = fit_terms(rows, np.random.default_rng(seed))
        errors = np.diff(model.predict(rows.features))[:, 0] - effect(rows.features)
        draws = [np.diff(replace(model, mean=m).predict(rows.features))[:, 0] for m in model.draws]
        covered.append(np.abs(errors) < 1.645 * np.std(draws, axis=0))
    # The stack adds to these its kinds' disagreement and the error of the mean.
    assert np.mean(covered) > 0.7


def test_uneven_noise_is_not_taken_for_an_interaction():
    admitted = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(500, 3)).astype(np.float32)
        surprise, residual = rng.choice([-0.5, 0.5], 500), X[:, 0] * rng.normal(size=500)
        arms = np.column_stack([-surprise, surprise])
        admitted.append(fit_interactions(X, arms, residual, residual.var(), rng).mean.any())
    assert np.mean(admitted) < 0.25


@pytest.mark.parametrize("limit", ["_BRIEF_PROCESS_ROWS", "_BRIEF_MEMBER_CELLS"])
def test_the_model_does_not_depend_on_threads_or_on_the_order_of_tasks(monkeypatch, limit):
    rows = sample(300, products)

    def effects(threads):
        with threadpool_limits(threads, "openmp"):
            model = rda.backbone(folds=2).fit(rows.features, rows.outcome, treatment=rows.arm)
        return model.effect(rows.features)

    threaded = effects(2)
    monkeypatch.setattr(members, limit, 0)
    monkeypatch.setattr(members, "in_parallel", lambda work, tasks: [*map(work, tasks[::-1])][::-1])
    np.testing.assert_array_equal(effects(1), threaded)
