"""Temporary signal handlers, which never displace one that the host program has installed."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

TERMINATION_SIGNALS = [
    signal_number for signal_number in signal.Signals if signal_number.name in ("SIGTERM", "SIGHUP")
]

_pending_interrupts: list[int] = []


@contextmanager
def handle_signals(signal_numbers: Iterable[int], handler: Callable[[int], object]) -> Iterator[None]:
    """Call `handler` for those of `signal_numbers` that still have their default action.

    An ignored signal stays ignored, as `nohup` requires. Only the main thread can install a handler.
    """
    default_handlers = (signal.SIG_DFL, signal.default_int_handler)
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda signal_number, _: handler(signal_number))
        for signal_number in signal_numbers
        if _is_main_thread() and signal.getsignal(signal_number) in default_handlers
    }
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler)


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Raise KeyboardInterrupt at the end of this block, or of a nested one, instead of inside it.

    Python discards an exception that is raised in a ctypes callback or a finalizer, and numba runs many.
    """
    try:
        with handle_signals([signal.SIGINT], _pending_interrupts.append):
            yield
    finally:
        if _pending_interrupts and _is_main_thread():
            _pending_interrupts.clear()
            raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
