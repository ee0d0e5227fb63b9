"""A limit on BLAS threads, which busy-wait when idle and would slow the search."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

_limit_lock = threading.Lock()


@cache
def _list_blas_libraries() -> list[LibController]:
    libraries: list[LibController] = ThreadpoolController().select(user_api="blas").lib_controllers
    return libraries


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the context.

    The limit is process-wide, so only the outermost caller sets and restores it.
    """
    if not _limit_lock.acquire(blocking=False):
        yield
        return
    thread_counts = {}
    try:
        for library in _list_blas_libraries():
            thread_counts[library] = library.get_num_threads()
            library.set_num_threads(1)
        yield
    finally:
        for library, thread_count in thread_counts.items():
            library.set_num_threads(thread_count)
        _limit_lock.release()
