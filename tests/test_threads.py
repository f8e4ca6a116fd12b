import threading

import pytest
import sklearn  # noqa: F401 - loads OpenMP
from threadpoolctl import threadpool_limits

from rda_core.threads import in_parallel


def test_results_keep_their_order():
    assert in_parallel(lambda number: number**2, range(50)) == [n**2 for n in range(50)]


def test_a_limit_of_one_keeps_the_work_in_the_calling_thread():
    with threadpool_limits(1, "openmp"):
        used = in_parallel(lambda _: threading.get_ident(), range(8))
    assert set(used) == {threading.get_ident()}


def test_work_within_work_starts_no_more_threads():
    def inner_threads(_):
        return set(in_parallel(lambda _: threading.get_ident(), range(4))), threading.get_ident()

    with threadpool_limits(2, "openmp"):
        assert all(inner == {outer} for inner, outer in in_parallel(inner_threads, range(4)))


def test_an_error_reaches_the_caller():
    with threadpool_limits(2, "openmp"), pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 1 / number, [2, 1, 0, 3])
