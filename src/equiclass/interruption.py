"""Interruption of Python code that has no cancellation checks of its own.

`sys.monitoring` polls whenever one of this package's functions starts or loops, and an exception
there unwinds the stack as Ctrl-C would. A search, which returns its best result when cancelled, is
never interrupted. Nor is a compilation, an import or a user's score.
"""

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType

_PACKAGE_DIRECTORY = Path(__file__).parent
_UNPOLLED_PATHS = tuple(
    str(_PACKAGE_DIRECTORY / name) for name in ("interruption.py", "jit", "lab")
)
_PROTECTED_PATHS = (
    *(str(_PACKAGE_DIRECTORY / name) for name in ("search", "scores/custom.py", "jit/kernels.py")),
    "<frozen importlib",
)
"""No exception is raised while a function in one of these is on the stack."""
_TOOL_ID = 4
"""An identifier that `sys.monitoring` reserves for no debugger, profiler or coverage tool."""
_WATCH_INTERVAL_SECONDS = 0.01
_EVENTS = sys.monitoring.events.PY_START, sys.monitoring.events.JUMP

_active_poll = ContextVar[Callable[[], None] | None]("active_poll", default=None)
_monitoring_lock = threading.Lock()
_monitoring_owners: set[object] = set()


def run_interruptibly[Value](
    compute_value: Callable[[], Value],
    raise_if_cancelled: Callable[[], None],
    needs_polling: Callable[[], bool],
) -> Value:
    """Return `compute_value()`, and call `raise_if_cancelled` throughout it and its tasks.

    Polling slows Python code, so it starts only once another thread finds `needs_polling()` true.
    """
    finished = threading.Event()

    def watch_condition() -> None:
        while not finished.wait(_WATCH_INTERVAL_SECONDS):
            if needs_polling():
                _start_monitoring(finished)
                break

    watcher = threading.Thread(target=watch_condition, daemon=True)
    watcher.start()
    try:
        if needs_polling():
            _start_monitoring(finished)
        with _active_poll.set(raise_if_cancelled):
            return compute_value()
    finally:
        finished.set()
        watcher.join()
        _stop_monitoring(finished)


def _start_monitoring(owner: object) -> None:
    with _monitoring_lock:
        if not _monitoring_owners:
            sys.monitoring.use_tool_id(_TOOL_ID, "equiclass")
            for event in _EVENTS:
                sys.monitoring.register_callback(_TOOL_ID, event, _poll_cancellation)
            sys.monitoring.set_events(_TOOL_ID, sum(_EVENTS))
        _monitoring_owners.add(owner)


def _stop_monitoring(owner: object) -> None:
    with _monitoring_lock:
        if _monitoring_owners == {owner}:
            sys.monitoring.free_tool_id(_TOOL_ID)
        _monitoring_owners.discard(owner)


def _poll_cancellation(code: CodeType, *offsets: int) -> object:
    path = code.co_filename
    if not path.startswith(str(_PACKAGE_DIRECTORY)) or path.startswith(_UNPOLLED_PATHS):
        return sys.monitoring.DISABLE
    if raise_if_cancelled := _active_poll.get():
        try:
            raise_if_cancelled()
        except BaseException:
            if not _is_protected(sys._getframe(1)):
                raise
    return None


def _is_protected(frame: FrameType | None) -> bool:
    """Return whether a protected function is between `run_interruptibly` and `frame`."""
    while frame is not None and frame.f_code is not run_interruptibly.__code__:
        if frame.f_code.co_filename.startswith(_PROTECTED_PATHS):
            return True
        frame = frame.f_back
    return False
