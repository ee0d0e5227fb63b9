"""Execution of kernels on worker threads.

The calling thread only polls, so it can report progress, enforce the deadline and receive Ctrl-C.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from copy import copy
from typing import Any

from equiclass.jit.deadline import get_active_budget
from equiclass.jit.structs import Struct

_POLL_INTERVAL_SECONDS = 0.05
"""The interval between checks of the deadline, and between progress reports."""


class CancellationToken(Struct):
    """A flag that kernels poll. Once `is_cancelled` is set, they return their best result."""

    is_cancelled: bool = False


def count_available_cores() -> int:
    """Return the number of CPU cores that this process may run on."""
    return os.process_cpu_count() or 1


class TaskExecutor:
    """The thread count, time budget and progress callback of one run.

    `thread_count` defaults to all available cores. `progress_callback` receives status lines.
    `time_budget` is the budget that is active at construction, so deferred work also spends it.
    """

    def __init__(
        self,
        thread_count: int | None = None,
        *,
        progress_callback: Callable[[str], None] | None = None,
    ) -> None:
        self.thread_count = thread_count or count_available_cores()
        self.cancellation_token = CancellationToken()
        self.time_budget = get_active_budget()
        self._progress_callback = progress_callback
        self._is_inline = False

    def to_inline(self, *, is_cancellable: bool = True) -> TaskExecutor:
        """Return an executor that runs tasks on the calling thread.

        Use it for tasks that take less time than dispatching them to a thread. With a time limit it
        returns `self` for tasks that are cancellable, because the calling thread must be free to
        enforce the deadline.
        """
        if (is_cancellable and self.time_budget.is_limited) or self._is_inline:
            return self
        inline_executor = copy(self)
        inline_executor.thread_count, inline_executor._is_inline = 1, True
        return inline_executor

    @property
    def timed_out(self) -> bool:
        """Whether the cancellation token is set. Reading it sets the token if the time is spent."""
        self._enforce_time_limit()
        return self.cancellation_token.is_cancelled

    def _enforce_time_limit(self) -> None:
        if self.time_budget.is_cancellation_due:
            self.cancellation_token.is_cancelled = True

    def compile_kernels(self, *kernels: Any) -> None:
        """Compile `kernels` on the calling thread, which receives Ctrl-C."""
        for kernel in kernels:
            kernel.ensure_compiled()

    def report_progress(self, status: str) -> None:
        """Pass `status` to the progress callback, if there is one."""
        if self._progress_callback:
            self._progress_callback(status)

    def map_tasks[Item, Result](
        self,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        get_status: Callable[[], str] | None = None,
    ) -> list[Result]:
        """Return `task(item)` for each of `items`, in order.

        `get_status` is polled for a progress line while tasks are running. The deadline, or any
        exception, sets the cancellation token.
        """
        if self._is_inline:
            return [task(item) for item in items]
        self._enforce_time_limit()
        with self.time_budget.activate(), ThreadPoolExecutor(self.thread_count) as pool:
            try:
                futures = [pool.submit(copy_context().run, task, item) for item in items]
                while wait(futures, _POLL_INTERVAL_SECONDS).not_done:
                    self._enforce_time_limit()
                    if get_status:
                        self.report_progress(get_status())
                return [future.result() for future in futures]
            except BaseException:
                self.cancellation_token.is_cancelled = True
                pool.shutdown(cancel_futures=True)
                raise
