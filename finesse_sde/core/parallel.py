"""Runs tasks on joblib's active back end, with the same results whatever the number of workers."""

from collections.abc import Callable, Iterable
from itertools import starmap
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits


def in_parallel(work: Callable[..., Any], calls: Iterable[tuple], workers: int | None) -> list[Any]:
    """`work(*call)` for each call, in order. With no `workers`, on every core."""
    if workers == 1:
        return _on_one_thread(list, (starmap(work, calls),))
    # Without `max_nbytes=None`, joblib would write large arrays to the system's temporary folder.
    pool = Parallel(n_jobs=workers or -1, max_nbytes=None, batch_size=1)
    return pool(delayed(_on_one_thread)(work, arguments) for arguments in calls)


def _on_one_thread(work: Callable[..., Any], arguments: tuple) -> Any:
    """Sums depend on the number of threads in their last digits, and a search amplifies that."""
    with threadpool_limits(1):
        return work(*arguments)
