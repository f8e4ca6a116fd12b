"""Running fits and cells here through joblib, or on a Dask cluster."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import cloudpickle
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from rda_core.bench.failure import Failure, attempt
from rda_core.models import partitions
from rda_core.progress import track
from rda_core.protocols import RDAWarning
from rda_core.threads import single_threaded

# A label, then a function and its arguments.
Task = tuple[Any, Callable[..., Any], tuple[Any, ...]]
# A task's position and its pickled call; then that position, its pickled result and its warnings.
Parcel = tuple[int, bytes | Failure]
Outcome = tuple[int, bytes | Failure, str]


class Workers:
    """`count` tasks run at once. `spread` gives each call of `_run`'s result as it ends."""

    def __init__(self, count: int, spread: Callable[[Iterable[Parcel]], Iterable[Outcome]]) -> None:
        self.count, self._spread = count, spread

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Any, Any, str]]:
        """As each task ends: its label, its result or `Failure`, and what it warned of."""
        unfinished = dict(enumerate(tasks))
        # Work travels as bytes: then what cannot be pickled fails alone, a method cannot change
        # another's model, and Dask parks no data on a worker that may die.
        parcels = (
            (at, attempt(lambda *parts: cloudpickle.dumps(parts), work, *arguments))
            for at, (_, work, arguments) in enumerate(tasks)
        )
        try:
            for at, result, warned in self._spread(parcels):
                yield unfinished.pop(at)[0], attempt(cloudpickle.loads, result), warned
        except BrokenExecutor:
            if len(tasks) == 1:
                yield tasks[0][0], Failure("its process crashed, or ran out of memory"), ""
                return
            # Any of the tasks under way may be to blame, and one at a time shows which.
            for task in unfinished.values():
                yield from self.run([task])


@contextmanager
def workers(n_jobs: int, scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        yield Workers(effective_n_jobs(n_jobs), partial(_here, n_jobs))
        return
    with partitions.connect(scheduler) as client:
        count = max(2, sum(client.nthreads().values()))
        yield Workers(count, partial(_on_cluster, client, count))


def _here(n_jobs: int, parcels: Iterable[Parcel]) -> Iterable[Outcome]:
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    return parallel(delayed(_run)(*parcel) for parcel in parcels)  # type: ignore[no-any-return]


def _on_cluster(client: Any, count: int, parcels: Iterable[Parcel]) -> Iterator[Outcome]:
    from distributed import KilledWorker, as_completed

    futures = (partitions.submit(client, _run, *parcel) for parcel in parcels)
    running = as_completed(list(islice(futures, 2 * count)), loop=client.loop)
    try:
        for future in running:
            yield future.result()
            running.update(list(islice(futures, 1)))
    except KilledWorker as error:
        raise BrokenExecutor from error
    finally:
        # Dask drops the tasks whose futures nobody holds.
        running.clear()


def _run(at: int, parcel: bytes | Failure) -> Outcome:
    def work(parcel: bytes) -> bytes:
        function, *arguments = cloudpickle.loads(parcel)
        with _confined():
            return bytes(cloudpickle.dumps(function(*arguments)))

    with warnings.catch_warnings(record=True, action="always", category=RDAWarning) as caught:
        result = attempt(work, parcel)
    ours = (str(found.message) for found in caught or () if found.category is RDAWarning)
    return at, result, "; ".join(dict.fromkeys(ours))


@contextmanager
def _confined() -> Iterator[None]:
    """One thread gives the same figures on any number of workers, and comparable times."""
    with ExitStack() as stack:
        if "torch" in sys.modules:
            from rda_core.training.devices import torch_threads

            stack.enter_context(torch_threads(is_small=True))
        stack.enter_context(single_threaded())
        stack.enter_context(threadpool_limits(1, "openmp"))
        stack.enter_context(parallel_config(backend="sequential"))
        # Holding the progress bar keeps a worker's training loop from drawing its own.
        for _ in track([None], ""):
            yield
            break
