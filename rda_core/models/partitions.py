"""Dask: lazy effects, a sample to adapt on, and a stream of work for a cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import pandas as pd
from threadpoolctl import threadpool_limits

from rda_core.table.schema import Schema
from rda_core.threads import single_threaded

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
# Earlier versions of `map_partitions` hand a delayed argument over as it is.
_RESOLVES_DELAYED = (2025, 7)


def lazy(schema: Schema, ask: Callable[[Any], Any], table: Any, meta: Any) -> Any:
    """Answers by row, like the empty Series or DataFrame `meta`.

    The header is checked now, and nothing else is computed.
    """
    import dask

    schema.read(table._meta)
    work: Any = partial(_answer, ask, meta)
    if tuple(map(int, dask.__version__.split(".")[:2])) >= _RESOLVES_DELAYED:
        # As a task of its own, the model travels once to each worker, not once for each partition.
        work = dask.delayed(work, traverse=False)
    return table.map_partitions(_run, work, meta=meta)


def sample(table: Any, count: int, seed: int) -> tuple[pd.DataFrame, int]:
    """About `count` rows drawn evenly from all partitions, and the number of rows in all."""
    total = len(table)
    chosen = table if total <= count else table.sample(frac=count / total, random_state=seed)
    return chosen.compute(), total


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at this address. It does not become the process's default."""
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("a scheduler needs Dask: install this package's `dask` extra") from None
    with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        if not client.nthreads():
            warnings.warn(f"the scheduler at {address} has no worker yet; waiting", stacklevel=3)
        yield client


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], address: str
) -> Iterator[Result]:
    """As `map`, on a cluster, with only as many items under way as keep the workers busy."""
    with connect(address) as client:
        from distributed import KilledWorker

        # Unlike scattered data, a task outlives the worker that held its result.
        shared, running = submit(client, _same, work), deque[Any]()
        try:
            for item in items:
                running.append(submit(client, _run, item, shared))
                while len(running) > 2 * max(sum(client.nthreads().values()), 1):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except KilledWorker:
            raise OSError("workers keep dying on one chunk; try fewer rows in a chunk") from None


def submit(client: Any, *call: Any) -> Any:
    """The future of a call that carries its own data."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(*call, pure=False)


def _same(value: Item) -> Item:
    return value


def _run(item: Item, work: Callable[[Item], Result]) -> Result:
    # Dask gives each core a task already. OpenMP's limit is this thread's own.
    with single_threaded(), threadpool_limits(1, "openmp"):
        return work(item)


def _answer(ask: Callable[[Any], Any], meta: Any, partition: pd.DataFrame) -> Any:
    if isinstance(meta, pd.Series):
        return pd.Series(ask(partition), partition.index, meta.dtype, meta.name)
    return ask(partition).astype(meta.dtypes)
