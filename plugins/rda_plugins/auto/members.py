"""Fitting each kind of model, with its predictions for rows that it did not see."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import compress
from threading import Lock
from typing import Any, cast

import numpy as np

from rda_core.progress import track
from rda_core.protocols import Array
from rda_core.regression.prognosis import MOST_FEATURES, Prognosis
from rda_core.regression.sample import Sample
from rda_core.regression.surface import most_related
from rda_core.threads import in_parallel
from rda_plugins.auto.index_fit import fit_index
from rda_plugins.auto.stack import Member, predict
from rda_plugins.auto.term_search import fit_terms
from rda_plugins.auto.terms import TermModel
from rda_plugins.auto.tree_fit import fit_trees

_SCREENED_ROWS = 20_000
# A kind is given up if, on the first fold, its error is this many times the best one's.
_HOPELESS = 1.3
# From here on the folds' trees hardly differ, and they are the slowest to ask.
_STEADY_TREES_ROWS = 4_000
# An interrupt waits for the tasks that threads have begun, which up to here take about a second.
_BRIEF_PROCESS_ROWS, _BRIEF_MEMBER_CELLS = 6_000, 2_000_000


@dataclass(frozen=True)
class FittedKinds:
    """Each kind's `members`, and its `held_out` outcomes: (kinds, rows, arms).

    The first kind is the Gaussian process of the `prognosis`, on the features in `columns`.
    """

    members: list[tuple[Member, ...]]
    held_out: Array
    prognosis: Prognosis
    columns: Array


def fit_kinds(versions: list[Sample], fold: Array, rng: np.random.Generator) -> FittedKinds:
    """`versions` are the same rows with their gaps filled differently; folds take them in turn."""
    sample, folds = versions[0], range(fold.max() + 1)
    fitters: dict[str, Callable[[Sample, Array, np.random.Generator], Member]] = {
        "terms": lambda rows, _, stream: fit_terms(rows, stream, len(folds)),
        "trees": fit_trees,
        "index": lambda rows, _, stream: fit_index(rows, stream),
    }
    pilot = fit_terms(sample[fold != 0], rng, len(folds))
    # The pilot's residuals say which rows are outliers.
    weight = sample.weights_for(sample.residuals(predict(pilot, sample.features)))
    columns = _leading_columns(sample, pilot)
    # Each task has its own stream, so that no result depends on which thread ran first.
    streams = {name: rng.spawn(len(folds)) for name in fitters}
    held_out = {name: np.zeros((len(sample), sample.arms)) for name in fitters}
    members: dict[tuple[str, int], Member] = {}

    def fit(name: str, held: int) -> None:
        version, is_held = versions[held % len(versions)], fold == held
        is_pilot, stream = (name, held) == ("terms", 0), streams[name][held]
        member = pilot if is_pilot else fitters[name](version[~is_held], weight[~is_held], stream)
        members[name, held] = member
        held_out[name][is_held] = predict(member, version.features[is_held])

    first = partial(_contenders, sample, fold == 0)
    _run([partial(fit, name, 0) for name in fitters], sample)
    names = list(compress(fitters, first(list(held_out.values()), 0)))
    later = [partial(fit, name, held) for name in names for held in folds[1:]]
    learn_process = partial(Prognosis.learn, sample, fold, columns, weight, rng)
    if len(sample) <= _BRIEF_PROCESS_ROWS:
        # It is nearly all linear algebra, so it runs well beside the search for terms.
        process, *_ = _run([learn_process, *later], sample)
    else:
        process, _ = learn_process(), _run(later, sample)
    outcomes = [process.held_out, *(held_out[name] for name in names)]
    is_kept = np.r_[True, first(outcomes, process.tuned / len(sample))[1:]]

    kinds: list[tuple[Member, ...]] = [(process.model,)]
    for name in compress(names, is_kept[1:]):
        is_steady = name == "trees" and len(sample) > _STEADY_TREES_ROWS
        kinds.append(tuple(members[name, held] for held in (folds[:2] if is_steady else folds)))
    return FittedKinds(kinds, np.array(outcomes)[is_kept], process, columns)


def _run(tasks: Sequence[Callable[[], Any]], sample: Sample) -> list[Any]:
    if sample.features.size > _BRIEF_MEMBER_CELLS:
        return [task() for task in track(tasks, "Fitting")]
    bar, lock = track(tasks, "Fitting"), Lock()

    def tracked(task: Callable[[], Any]) -> Any:
        with lock:
            next(bar)
        return task()

    # A traceback would keep the bar alive, and on the screen.
    with closing(cast(Generator[Any, None, None], bar)):
        return in_parallel(tracked, tasks)


def _leading_columns(sample: Sample, pilot: TermModel) -> Array:
    """The features that the pilot leans on most, and then those most in line with the outcome."""
    uses = np.bincount(pilot.factors[:, 0].astype(int), minlength=sample.features.shape[1])
    used = np.argsort(-uses, kind="stable")[: min(np.count_nonzero(uses), MOST_FEATURES // 2)]
    rest = np.setdiff1d(np.arange(len(uses)), used)
    spaced = sample[np.arange(0, len(sample), -(-len(sample) // _SCREENED_ROWS))]
    related = most_related(spaced.features[:, rest], spaced.outcome, MOST_FEATURES - len(used))
    return np.union1d(used, rest[related])


def _contenders(sample: Sample, is_held: Array, outcomes: list[Array], flattery: float) -> Array:
    """Which kinds are not clearly far behind the best. The first has `flattery` for each row."""
    testing = sample[is_held]
    residuals = np.array([testing.residuals(each[is_held]) for each in outcomes])
    losses = residuals**2 * testing.weights_for(np.median(residuals, axis=0))
    losses[0] *= 1 + 2 * flattery
    best = losses[losses.mean(1).argmin()]
    behind = losses - best
    least_clear = 2.5 * behind.std(1) / np.sqrt(len(best))
    return np.asarray(behind.mean(1) <= np.maximum((_HOPELESS - 1) * best.mean(), least_clear))
