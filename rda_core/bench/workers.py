"""Running fits and cells through joblib, here or on a Dask cluster."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import threadpool_limits

from rda_core.bench.failure import Failure, attempt
from rda_core.progress import track
from rda_core.protocols import RDAWarning
from rda_core.threads import single_threaded

# A label, then a function and its arguments.
Task = tuple[Any, Callable[..., Any], tuple[Any, ...]]


class Workers:
    def __init__(self, n_jobs: int) -> None:
        self._n_jobs, self.count = n_jobs, effective_n_jobs(n_jobs)

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Any, Any, str]]:
        """As each task ends: its label, its result or `Failure`, and what it warned of."""
        unfinished = dict(enumerate(tasks))
        # Work travels as bytes: then what cannot be pickled fails alone, a method cannot change
        # another's model, and Dask parks no data on a worker that may die.
        calls = (
            delayed(_run)(at, attempt(lambda *parts: cloudpickle.dumps(parts), work, *arguments))
            for at, (_, work, arguments) in enumerate(tasks)
        )
        parallel = Parallel(self._n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            for at, result, warned in parallel(calls):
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
    with ExitStack() as stack:
        if scheduler is not None:
            from rda_core.models.partitions import connect

            client = stack.enter_context(connect(scheduler))
            stack.enter_context(parallel_config(backend=_dask_backend(client)))
        yield Workers(n_jobs)


def _dask_backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class Remote(DaskDistributedBackend):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            # Told of only one thread, joblib would do the work in this process instead.
            return max(2, int(super().effective_n_jobs(n_jobs)))

        def submit(self, func: Any, callback: Any) -> Any:
            # When Dask gives up on a task that kills its workers, joblib would wait for ever.
            future = super().submit(func, callback)
            future.add_done_callback(lambda done: done.exception() and callback(BrokenExecutor()))
            return future

    return Remote(client=client)


def _run(at: int, parcel: bytes | Failure) -> tuple[int, bytes | Failure, str]:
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
