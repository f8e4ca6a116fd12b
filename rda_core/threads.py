"""Threads for work made of many small operations: one for each task, and none within one."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# More threads than this mostly wait for Python's lock.
MOST_WORKERS = 4
_is_worker = ContextVar("is_worker", default=False)

# The limit is the whole process's, so overlapping callers share it and the last one lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run NumPy's and SciPy's linear algebra on one thread, then restore the user's setting."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `map`, on a few threads, but no more than OpenMP may use in the calling one."""
    workers = 1 if len(items) < 2 or _is_worker.get() else min(len(items), _allowed_threads())
    with single_threaded():
        if workers == 1:
            return [work(item) for item in items]
        context = copy_context()
        context.run(_is_worker.set, True)
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(lambda item: context.copy().run(work, item), items))


def shares(count: int, least: int, most: int) -> list[slice]:
    """Even runs of `count` items, none over `most`: some for each thread, if `least` allows."""
    workers = 1 if count < 2 * least else min(_allowed_threads(), count // least)
    parts = workers * max(-(-count // (workers * most)), 1)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _allowed_threads() -> int:
    limits = [each["num_threads"] for each in _controller().select(user_api="openmp").info()]
    return min(MOST_WORKERS, _cores(), *limits)


@cache
def _cores() -> int:
    """Those that the process may use, under a container's quota too."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
