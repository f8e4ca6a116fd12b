"""Keeping what was worked out from a marginal, without changing the model that it belongs to."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from rda_core.profile.distributions import Histogram
from rda_core.profile.marginals import Marginal

Own = TypeVar("Own", bound=Marginal)
Result = TypeVar("Result")


def once_per_marginal(work: Callable[[Own], Result]) -> Callable[[Own], Result]:
    """Each result is kept for as long as its marginal lives."""
    results: WeakKeyDictionary[Histogram, Result] = WeakKeyDictionary()

    def kept(marginal: Own) -> Result:
        if marginal.alone not in results:
            results[marginal.alone] = work(marginal)
        return results[marginal.alone]

    return kept
