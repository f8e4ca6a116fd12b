"""A stochastic search over terms, averaged along its path (after Denison, Mallick and Smith 1998).

Each step offers one place in the model, empty or vacated, to the extensions of one parent term. It
goes to one of them, back to the term that left it, or to none, in proportion to prior times Bayes
factor.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from rda_core.protocols import Array
from rda_core.regression.hinges import score_test
from rda_core.regression.kernel import inverse
from rda_core.regression.sample import Sample
from rda_plugins.auto.candidates import Candidates, pick
from rda_plugins.auto.terms import ANY_ARM, MOST_FACTORS, Term, TermModel

_MOST_TERMS = 120
# The rows that the folds' searches see between them, and the fewest that one is cut down to.
_SHARED_ROWS, _LEAST_ROWS = 30_000, 6_000
# The prior odds of one more term.
_GROWTH = 0.6
_DRAWS = 12
# A search stays near one of many sets of terms that fit as well, so its draws vary too little.
_DRAW_SPREAD = 1.8
_RIDGE = 1e-5
_REWEIGH_EVERY = 40
# A step changes one term at most, so the next few states add little to an average.
_AVERAGE_EVERY = 5
_STEPS_PER_TERM = 11
# Past these sizes the search gets no longer: a surface that needs more terms suits another kind.
_GROWN_TERMS, _AVERAGED_TERMS = 50, 25


def fit_terms(sample: Sample, rng: np.random.Generator, folds: int = 5) -> TermModel:
    """As one of so many `folds`."""
    chosen = np.sort(rng.permutation(len(sample))[: max(_SHARED_ROWS // folds, _LEAST_ROWS)])
    search = _Search(sample[chosen], rng)
    step = 0
    while step < 100 + _STEPS_PER_TERM * min(len(search.terms), _GROWN_TERMS):
        search.step(birth_chance=0.6)
        step += 1
    visited, states, steps = [], [], 150 + _STEPS_PER_TERM * min(len(search.terms), _AVERAGED_TERMS)
    for step in range(steps):
        search.step(birth_chance=0.5)
        if step % _AVERAGE_EVERY == 0:
            visited.append(search.current())
        if step % (steps // _DRAWS) == 0:
            states.append(search.draw())
    if len(chosen) < len(sample):
        visited, states = _refitted(sample, states, rng)
    model = TermModel.of(_average(visited), states, sample.arms)
    return replace(model, draws=model.mean + _DRAW_SPREAD * (model.draws - model.mean))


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
    """`columns` (terms, rows) are weighted and of unit length, which `scales` undoes.

    `inverse` is that of their Gram matrix, and `cross` has their products with the `target`. All
    four have room for the most terms, and a step changes them in place.
    """

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self.sample, self.rng, self.steps = sample, rng, 0
        self.candidates = Candidates(sample, rng)
        room = _MOST_TERMS + sample.arms
        self.columns = np.empty((room, len(sample)), dtype=np.float32)
        self.inverse, self.cross, self.scales = (
            np.empty((room, room)),
            np.empty(room),
            np.empty(room),
        )
        self.fixed = [Term(ANY_ARM, ())] + [Term(arm, ()) for arm in range(1, sample.arms)]
        # A coefficient's prior variance, in squared standard errors, is one of these.
        sizes = np.array([[8.0], [60.0], [max(len(sample), 60.0)]])
        self._kept, self._cost = sizes / (1 + sizes), np.log1p(sizes) / 2 + np.log(len(sizes))
        self.start(self.fixed)

    @property
    def coefficients(self) -> Array:
        return np.asarray(self.solution / self.scales[: len(self.terms)])

    def start(self, terms: list[Term]) -> None:
        """Take these terms, and weigh the rows by their residuals under them."""
        self.terms = list(terms)
        self.uses = Counter(factor.feature for term in terms for factor in term.factors)
        raw = self._raw()
        self._weigh(raw, self.sample.outcome - np.median(self.sample.outcome))
        self._weigh(raw, self.sample.outcome - self.coefficients @ raw)

    def step(self, birth_chance: float) -> None:
        self.steps += 1
        if self.steps % _REWEIGH_EVERY == 0:
            raw = self._raw()
            self._weigh(raw, self.sample.outcome - self.coefficients @ raw)
        free = len(self.terms) - len(self.fixed)
        vacated = None
        if free >= min(_MOST_TERMS, len(self.sample) / 4) or self.rng.random() > birth_chance:
            if not free:
                return
            vacated = self._remove(len(self.fixed) + pick(free, self.rng))
        parent, count = self._parent(vacated), len(self.terms)
        active = [feature for feature, uses in self.uses.items() if uses]
        offer = self.candidates.around(parent, vacated, active, self.root_weight, self.residual)
        values = offer.values
        squares = np.vecdot(values, values)
        overlap = (values @ self.columns[:count].T).astype(float)
        spanned = np.vecdot(overlap @ self.inverse[:count, :count], overlap)
        gains = np.fmax(score_test(squares, spanned, values @ self.residual), -np.inf)
        log_bayes_factors = np.logaddexp.reduce(
            gains * (self._kept / (2 * self.noise)) - self._cost
        )
        ranked = (
            log_bayes_factors + np.log(_GROWTH * offer.prior) + self.rng.gumbel(size=len(gains))
        )
        threshold = self.rng.gumbel()
        for best in (-ranked).argsort()[:4].tolist():
            if ranked[best] < threshold:
                break
            # A term that rests on a row or two would fit their noise, and extrapolate it.
            if (values[best] ** 2).max() < 0.3 * squares[best]:
                self._add(offer.term(best), values[best], overlap[best], squares[best] ** 0.5)
                break

    def current(self) -> dict[Term, float]:
        return dict(zip(self.terms, self.coefficients.tolist(), strict=True))

    def draw(self) -> dict[Term, float]:
        count = len(self.terms)
        root = np.linalg.cholesky(self.noise * self.inverse[:count, :count])
        jitter = root @ self.rng.standard_normal(count) / self.scales[:count]
        return dict(zip(self.terms, self.coefficients + jitter, strict=True))

    def _parent(self, vacated: Term | None) -> Term:
        """Part or all of a term that is or was in the model, perhaps in another arm."""
        rng, arms = self.rng, self.sample.arms
        other_arm = ANY_ARM if rng.random() < 0.55 else pick(arms, rng)
        if vacated is None and (rng.random() < 0.3 or len(self.terms) == len(self.fixed)):
            return Term(other_arm, ())
        term = vacated or self.terms[-1 - pick(len(self.terms) - len(self.fixed), rng)]
        factors = list(term.factors)
        if len(factors) == MOST_FACTORS or rng.random() < (0.9 if vacated else 0.25):
            factors.pop(pick(len(factors), rng))
        return Term(
            other_arm if rng.random() < (0.25 if vacated else 0.5) else term.arm, tuple(factors)
        )

    def _raw(self) -> Array:
        return np.array([self.candidates.values(term) for term in self.terms], dtype=float)

    def _weigh(self, raw: Array, residuals: Array) -> None:
        """Fit afresh, which also clears the rounding errors of the steps' updates."""
        count, root = len(raw), np.sqrt(self.sample.weights_for(residuals))
        self.root_weight = root.astype(np.float32)
        self.target = (self.sample.outcome * root).astype(np.float32)
        weighted = raw * root
        scales = self.scales[:count] = np.sqrt(np.vecdot(weighted, weighted)) + 1e-9
        weighted *= 1 / scales[:, None]
        self.columns[:count], self.cross[:count] = weighted, weighted @ self.target
        self.inverse[:count, :count] = inverse(weighted @ weighted.T + _RIDGE * np.eye(count))
        self._solve()

    def _add(self, term: Term, values: Array, overlap: Array, scale: float) -> None:
        count, overlap = len(self.terms), overlap / scale
        self.terms.append(term)
        self.uses.update(factor.feature for factor in term.factors)
        self.columns[count], self.scales[count] = values / scale, scale
        self.cross[count] = self.columns[count] @ self.target
        grown = self.inverse[: count + 1, : count + 1]
        grown[count] = grown[:, count] = 0
        tie = grown[:, :count] @ overlap
        tie[count] = -1
        grown += tie[:, None] * (tie / (1 + _RIDGE - tie[:count] @ overlap))
        self._solve()

    def _remove(self, at: int) -> Term:
        """The last term moves into its place."""
        term, last = self.terms[at], len(self.terms) - 1
        held = self.inverse[: last + 1, : last + 1]
        held -= held[at, :, None] * (held[at] / held[at, at])
        for each in (self.terms, self.columns, self.scales, self.cross, held, held.T):
            each[at] = each[last]
        self.terms.pop()
        self.uses.subtract(factor.feature for factor in term.factors)
        self._solve()
        return term

    def _solve(self) -> None:
        count = len(self.terms)
        self.solution = self.inverse[:count, :count] @ self.cross[:count]
        self.residual = self.target - self.solution.astype(np.float32) @ self.columns[:count]
        self.noise = float(self.residual @ self.residual) / max(len(self.target) - count, 1) + 1e-6
