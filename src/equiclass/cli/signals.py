"""Signal handling that lets cleanup code remove temporary and partially written files."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def handle_termination_signals() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM or SIGHUP, then exit with 128 + signal number.

    Only default handlers are replaced, and only in the main thread, so a signal that is ignored (as
    under nohup) stays ignored.
    """
    received_signals: list[int] = []

    def raise_interrupt(signal_number: int, _frame: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        candidate
        for candidate in signals
        if is_main_thread and signal.getsignal(candidate) == signal.SIG_DFL
    ]
    for signal_number in handled_signals:
        signal.signal(signal_number, raise_interrupt)
    try:
        yield
    finally:
        for signal_number in handled_signals:
            signal.signal(signal_number, signal.SIG_DFL)
        if received_signals:
            sys.exit(128 + received_signals[0])
