"""The numerical pieces, by their defining properties."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import check_grad, minimize

from rda_core.population.balancing import EntropyBalancing, approximate_balance, onto_simplex
from rda_core.population.global_balancing import regulariser
from rda_core.population.weighting import Solution, capped, tempered
from rda_core.profile.density_ratio import effective_sample_size

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
logs = arrays(float, st.integers(1, 60), elements=st.floats(-30, 30))


@quick
@given(logs)
def test_the_projection_is_on_the_simplex_and_no_corner_is_a_better_direction(values):
    weights = onto_simplex(values)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert (values - weights).max() <= (values - weights) @ weights + 1e-9


@quick
@given(logs, st.floats(0, 1))
def test_tempering_keeps_the_order_and_the_share(values, share):
    weights = tempered(np.exp(values), share)
    assert weights.mean() == pytest.approx(1)
    assert effective_sample_size(weights) >= share * len(values) - 1e-6
    assert (np.diff(weights[np.argsort(values)]) >= -1e-12).all()


@quick
@given(logs)
def test_capped_weights_sum_to_one_under_the_cap(values):
    weights = capped(Solution(np.exp(values) / np.exp(values).sum())).weights
    assert weights.sum() == pytest.approx(1)
    assert weights.max() <= 5 / len(values) + 1e-12


@quick
@given(st.integers(0, 1000), st.integers(1, 5))
def test_entropy_meets_any_mean_inside_the_rows(seed, width):
    rng = np.random.default_rng(seed)
    source = rng.standard_t(3, (50, width))
    goal = rng.dirichlet(np.ones(50)) @ source
    solution = EntropyBalancing().solve(source, goal[None], 0)
    assert solution.failure is None
    np.testing.assert_allclose(solution.weights @ source, goal, atol=1e-4)


def test_approximate_balance_solves_its_quadratic_programme():
    gaps = np.random.default_rng(0).normal(0.6, 1, (30, 4))
    peer = minimize(
        lambda point: point @ point,
        np.r_[np.full(30, 1 / 30), 1],
        bounds=[(0, None)] * 31,
        constraints=[
            {"type": "eq", "fun": lambda point: point[:-1].sum() - 1},
            {
                "type": "ineq",
                "fun": lambda point: point[-1] - point[:-1] @ np.hstack([gaps, -gaps]),
            },
        ],
        tol=1e-13,
    )
    np.testing.assert_allclose(approximate_balance(gaps).weights, peer.x[:-1], atol=1e-5)


@pytest.mark.parametrize("is_deep", [False, True])
def test_the_causal_regularisers_gradient(is_deep):
    rng = np.random.default_rng(0)
    views = rng.normal(size=(4, 40, 3)) if is_deep else None
    imbalance = regulariser(rng.normal(size=(40, 4)), np.array([0, 1, 1, 2]), views)
    weights = rng.dirichlet(np.ones(40))
    assert check_grad(lambda w: imbalance(w)[0], lambda w: imbalance(w)[1], weights) < 1e-4


def test_the_causal_regulariser_is_zero_for_a_full_factorial():
    design = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
    assert regulariser(design, np.arange(3))(np.full(8, 1 / 8))[0] == pytest.approx(0)
