"""The time budget that all stages of one discovery share.

A budget is spent only inside `TimeBudget.activate`, so a result that is printed later still has the
remainder for its checks. Kernels are cancelled first, and return their best result. A little later,
`run_within_budget` interrupts Python code, which leaves time to assemble and print a result.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from equiclass.choices import Stage
from equiclass.interruption import run_interruptibly

_CANCELLATION_RESERVE, _INTERRUPTION_RESERVE = 0.3, 0.15
"""The shares of the limit that remain when kernels are cancelled, and when Python code is."""
_MAX_RESERVE_BASE_SECONDS = 10.0
"""A longer limit has the same reserves as one of this length."""
_RENDERING_RESERVE_SECONDS = 0.1
"""A further reserve for rendering, whose cost does not shrink with the limit; at most 10% of it."""
_POLLING_LEAD_SECONDS = 0.02
"""How long before the deadline polling starts, since it is started by another thread."""


class _Stopwatch:
    """The total time during which at least one thread is inside `run`."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._lock = threading.Lock()
        self._seconds = seconds
        self._depth = 0

    def read_clock(self) -> float:
        """Return the current time in seconds."""
        return monotonic()

    @property
    def seconds(self) -> float:
        """The time so far, including that of the active contexts."""
        with self._lock:
            return self._seconds + (self.read_clock() if self._depth else 0.0)

    @contextmanager
    def run(self) -> Iterator[None]:
        """Count the time within the context, which may be nested."""
        self._change_depth(1)
        try:
            yield
        finally:
            self._change_depth(-1)

    def _change_depth(self, step: int) -> None:
        with self._lock:
            was_running = self._depth > 0
            self._depth += step
            if was_running != (self._depth > 0):
                self._seconds -= step * self.read_clock()


_compile_stopwatch = _Stopwatch()
pause_clock = _compile_stopwatch.run
"""Return a context, for compilation, whose duration no budget is charged for."""


class TimeBudget(_Stopwatch):
    """A limit of `time_limit` seconds, or none, of which `spent_seconds` are already used.

    `curtailed_stages` holds the stages that the limit has shortened or omitted.
    """

    def __init__(self, time_limit: float | None = None, spent_seconds: float = 0.0) -> None:
        super().__init__(spent_seconds)
        self.time_limit = time_limit or math.inf
        self.curtailed_stages: set[Stage] = set()

    def __reduce__(self) -> tuple[type[TimeBudget], tuple[float, float]]:
        return TimeBudget, (self.time_limit, self.seconds)

    @property
    def is_limited(self) -> bool:
        """Whether there is a time limit."""
        return self.time_limit < math.inf

    def read_clock(self) -> float:
        """Return the seconds on a monotonic clock that stands still during compilation."""
        return monotonic() - _compile_stopwatch.seconds

    def compute_deadline(self, reserve: float = _INTERRUPTION_RESERVE) -> float:
        """Return the spent seconds that leave the share `reserve` and the rendering reserve."""
        base_seconds = min(self.time_limit, _MAX_RESERVE_BASE_SECONDS)
        rendering_seconds = min(_RENDERING_RESERVE_SECONDS, base_seconds / 10)
        return self.time_limit - reserve * base_seconds - rendering_seconds

    def is_spent(self, share: float = 1.0) -> bool:
        """Return whether at least `share` of the time before the interruption is used."""
        return self.is_limited and self.seconds >= share * self.compute_deadline()

    @property
    def is_cancellation_due(self) -> bool:
        """Whether kernels must stop."""
        return self.is_limited and self.seconds >= self.compute_deadline(_CANCELLATION_RESERVE)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Spend this budget within the context, and make it the one that `is_time_spent` reads."""
        with _active_budget.set(self), self.run():
            yield


_active_budget = ContextVar[TimeBudget]("active_budget")


def get_active_budget() -> TimeBudget:
    """Return the budget of the enclosing `TimeBudget.activate`, or an unlimited one."""
    return _active_budget.get(None) or TimeBudget()


def is_time_spent(stage: Stage | None = None, share: float = 1.0) -> bool:
    """Return whether `share` of the active budget is used; if so, record `stage` as curtailed.

    A stage that precedes the search passes a `share` below 1, to leave time for it.
    """
    budget = _active_budget.get(None)
    if budget is None or not budget.is_spent(share):
        return False
    if stage is not None:
        budget.curtailed_stages.add(stage)
    return True


class TimeSpentError(Exception):
    """The active budget ran out in a stage that has no partial result."""


def _require_time_left() -> None:
    """Raise `TimeSpentError` if the active budget is spent."""
    if is_time_spent():
        raise TimeSpentError


def run_within_budget[Value](
    compute_value: Callable[[], Value], stage: Stage | None = None
) -> Value | None:
    """Return `compute_value()`, or None if the active budget interrupts it.

    In that case `stage` is recorded as curtailed.
    """
    budget = get_active_budget()
    try:
        if not budget.is_limited:
            return compute_value()
        polling_start = budget.compute_deadline() - _POLLING_LEAD_SECONDS
        return run_interruptibly(
            compute_value, _require_time_left, lambda: budget.seconds >= polling_start
        )
    except TimeSpentError:
        if stage is not None:
            budget.curtailed_stages.add(stage)
        return None
