"""Execution of indexed tasks on a Dask cluster."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from secrets import token_hex
from typing import Any

from equiclass.errors import InputError

_CONNECT_TIMEOUT_SECONDS = 10
"""Timeout for connecting to the scheduler."""
_WORKER_TIMEOUT_SECONDS = 60
"""Timeout for the first worker to become available."""


def map_on_cluster[Result](
    task: Callable[[int], Result],
    task_count: int,
    scheduler: object,
    report_progress: Callable[[int], None],
) -> list[Result]:
    """Return `[task(i) for i in range(task_count)]`, computed on a Dask cluster.

    `scheduler` is an address or a `distributed.Client`. `report_progress` receives the number of
    completed tasks.
    """

    def build_error(message: str) -> InputError:
        return InputError(message, parameter="scheduler", value=scheduler)

    try:
        import distributed
    except ImportError:
        raise build_error("`scheduler=` needs Dask: pip install 'equiclass[dask]'.") from None
    with ExitStack() as stack:
        client: Any = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = distributed.Client(
                    scheduler, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
                )
                stack.enter_context(closing(client))
            except (OSError, TypeError, ValueError) as error:
                raise build_error(
                    f"Cannot connect to the scheduler {scheduler!r}: {error}"
                ) from None
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise build_error(
                f"No worker joined the cluster within {_WORKER_TIMEOUT_SECONDS} s."
            ) from None
        # Scattered data is lost if its worker fails, whereas a task result is recomputed.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            task_future = client.submit(
                _OpaqueWrapper(task).get_value, key=f"equiclass-table-{token_hex(8)}"
            )
        futures = client.map(_run_task, [task_future] * task_count, range(task_count), pure=False)
        stack.callback(client.cancel, [task_future, *futures])
        results = {}
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                results[future.key] = future.result()
                report_progress(len(results))
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise build_error(f"A task on the cluster failed: {error}") from None
        return [results[future.key] for future in futures]


class _OpaqueWrapper[Value]:
    """Wrapper that prevents Dask from traversing the task's data for futures."""

    def __init__(self, value: Value) -> None:
        self._value = value

    def get_value(self) -> Value:
        """Return the wrapped value."""
        return self._value


def _run_task[Result](task: Callable[[int], Result], task_index: int) -> Result:
    return task(task_index)
