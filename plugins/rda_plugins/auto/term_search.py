"""A stochastic search over terms, averaged along its path (after Denison, Mallick and Smith 1998).

Each step offers one place in the model, empty or vacated, to the extensions of one parent term. It
goes to one of them, or to none, in proportion to prior times Bayes factor.
"""

from collections import defaultdict

import numpy as np
from scipy.linalg import lapack

from rda_core.protocols import Array
from rda_core.regression.hinges import score_test
from rda_core.regression.sample import Sample
from rda_plugins.auto.candidates import Candidates
from rda_plugins.auto.terms import ANY_ARM, MOST_FACTORS, Term, TermModel

_MOST_TERMS = 120
_MOST_ROWS = 6_000
# The prior odds of one more term.
_GROWTH = 0.6
_DRAWS = 12
_STEPS_PER_TERM = 22
# Past these sizes the search gets no longer: a surface that needs more terms suits another kind.
_GROWN_TERMS, _AVERAGED_TERMS = 50, 25


def fit_terms(sample: Sample, rng: np.random.Generator) -> TermModel:
    chosen = np.sort(rng.permutation(len(sample))[:_MOST_ROWS])
    search = _Search(sample[chosen], rng)
    step = 0
    while step < 100 + _STEPS_PER_TERM * min(len(search.terms), _GROWN_TERMS):
        search.step(birth_chance=0.6)
        step += 1
    visited, states, steps = [], [], 200 + _STEPS_PER_TERM * min(len(search.terms), _AVERAGED_TERMS)
    for step in range(steps):
        search.step(birth_chance=0.5)
        visited.append(search.current())
        if step % (steps // _DRAWS) == 0:
            states.append(search.draw())
    if len(chosen) < len(sample):
        visited, states = _refitted(sample, states, rng)
    return TermModel.of(_average(visited), states, sample.arms)


def _refitted(
    sample: Sample, states: list[dict[Term, float]], rng: np.random.Generator
) -> tuple[list[dict[Term, float]], list[dict[Term, float]]]:
    """The terms that part of the rows chose, with coefficients from all of them."""
    search, fits, draws = _Search(sample, rng), [], []
    for state in states:
        search.start(list(state))
        fits.append(search.current())
        draws.append(search.draw())
    return fits, draws


def _average(states: list[dict[Term, float]]) -> dict[Term, float]:
    mean: dict[Term, float] = defaultdict(float)
    for state in states:
        for term, coefficient in state.items():
            mean[term] += coefficient / len(states)
    return mean


class _Search:
    """`columns` (terms, rows) are weighted and of unit length, which `scales` undoes."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self.sample, self.rng, self.steps = sample, rng, 0
        self.candidates = Candidates(sample, rng)
        self.columns = np.empty((_MOST_TERMS + sample.arms, len(sample)), dtype=np.float32)
        self.root_weight = np.sqrt(sample.weights_for(sample.outcome - np.median(sample.outcome)))
        self.fixed = [Term(ANY_ARM, ())] + [Term(arm, ()) for arm in range(1, sample.arms)]
        self.start(self.fixed)

    @property
    def coefficients(self) -> Array:
        return np.asarray(self.solution / self.scales)

    def start(self, terms: list[Term]) -> None:
        """Take these terms, and weigh the rows by their residuals under them."""
        self.terms = list(terms)
        raw = np.array([self.candidates.values(term) for term in terms])
        for is_final in (False, True):
            weighted = raw * self.root_weight
            self.scales = np.linalg.norm(weighted, axis=1) + 1e-9
            weighted /= self.scales[:, None]
            self.columns[: len(terms)] = weighted
            self.target = (self.sample.outcome * self.root_weight).astype(np.float32)
            self.gram, self.cross = weighted @ weighted.T, weighted @ self.target
            self._solve()
            if not is_final:
                residuals = self.sample.outcome - self.coefficients @ raw
                self.root_weight = np.sqrt(self.sample.weights_for(residuals))

    def step(self, birth_chance: float) -> None:
        self.steps += 1
        if self.steps % 40 == 0:
            self.start(self.terms)
        free = len(self.terms) - len(self.fixed)
        vacated = None
        if free >= min(_MOST_TERMS, len(self.sample) / 4) or self.rng.random() > birth_chance:
            if not free:
                return
            vacated = self._remove(len(self.fixed) + int(self.rng.integers(free)))
        parent = self._parent(vacated)
        weight = self.root_weight.astype(np.float32)
        offer = self.candidates.around(parent, vacated, self.terms, weight, self.residual)
        values = offer.values
        squares = np.einsum("cr,cr->c", values, values) + 1e-12
        overlap = (self.columns[: len(self.terms)] @ values.T).astype(float)
        gains = score_test(squares, ((self.whitener @ overlap) ** 2).sum(0), values @ self.residual)
        is_new, strength = ~np.isnan(gains), np.nan_to_num(gains) / self.noise
        odds = _log_bayes_factor(strength, len(self.sample)) + np.log(_GROWTH * offer.prior)
        ranked = np.where(is_new, odds, -np.inf) + self.rng.gumbel(size=len(odds))
        threshold = self.rng.gumbel()
        for best in np.argsort(-ranked)[:4]:
            if ranked[best] < threshold:
                break
            # A term that rests on a row or two would fit their noise, and extrapolate it.
            if (values[best] ** 2).max() < 0.3 * squares[best]:
                self._add(offer.term(best), values[best], overlap[:, best], squares[best] ** 0.5)
                break

    def current(self) -> dict[Term, float]:
        return dict(zip(self.terms, self.coefficients, strict=True))

    def draw(self) -> dict[Term, float]:
        jitter = self.whitener.T @ self.rng.standard_normal(len(self.terms)) * np.sqrt(self.noise)
        return dict(zip(self.terms, self.coefficients + jitter / self.scales, strict=True))

    def _parent(self, vacated: Term | None) -> Term:
        """Part or all of a term that is or was in the model, perhaps in another arm."""
        rng, arms = self.rng, self.sample.arms
        other_arm = ANY_ARM if rng.random() < 0.55 else int(rng.integers(arms))
        if vacated is None and (rng.random() < 0.3 or len(self.terms) == len(self.fixed)):
            return Term(other_arm, ())
        term = vacated or self.terms[int(rng.integers(len(self.fixed), len(self.terms)))]
        factors = list(term.factors)
        if len(factors) == MOST_FACTORS or rng.random() < (0.9 if vacated else 0.25):
            factors.pop(int(rng.integers(len(factors))))
        return Term(
            other_arm if rng.random() < (0.25 if vacated else 0.5) else term.arm, tuple(factors)
        )

    def _add(self, term: Term, values: Array, overlap: Array, scale: float) -> None:
        count = len(self.terms)
        self.terms.append(term)
        self.columns[count] = values / scale
        gram = np.ones((count + 1, count + 1))
        gram[:count, :count] = self.gram
        gram[count, :count] = gram[:count, count] = overlap / scale
        self.gram, self.scales = gram, np.append(self.scales, scale)
        self.cross = np.append(self.cross, self.columns[count] @ self.target)
        self._solve()

    def _remove(self, at: int) -> Term:
        order = np.arange(len(self.terms) - 1)
        order[at : at + 1] = len(order)
        term = self.terms[at]
        self.columns[at] = self.columns[len(order)]
        self.terms = [self.terms[place] for place in order]
        self.gram, self.cross = self.gram[order][:, order], self.cross[order]
        self.scales = self.scales[order]
        self._solve()
        return term

    def _solve(self) -> None:
        count = len(self.terms)
        factor = np.linalg.cholesky(self.gram + 1e-5 * np.eye(count))
        self.whitener = lapack.dtrtri(factor, lower=1)[0]
        self.solution = self.whitener.T @ (self.whitener @ self.cross)
        self.residual = self.target - self.solution.astype(np.float32) @ self.columns[:count]
        self.noise = float(self.residual @ self.residual) / max(len(self.target) - count, 1) + 1e-6


def _log_bayes_factor(strength: Array, rows: int) -> Array:
    """From a squared t statistic, under a mixture of small and large coefficients."""
    spread = np.array([[8.0], [60.0], [max(rows, 60.0)]])
    each = strength * spread / (1 + spread) / 2 - np.log1p(spread) / 2
    return np.asarray(np.logaddexp.reduce(each) - np.log(3))
