"""Interpreter and BLAS settings that prevent GUI thread stalls while the window is open."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

# How long a worker that runs Python code, such as the compiler, may hold the GIL while the GUI thread waits.
# Windows rounds intervals below 1 ms down to zero, which makes a waiting thread spin.
SWITCH_INTERVAL_SECONDS = 0.001 if sys.platform == "win32" else 0.0002
SLOW_COLLECTION_SECONDS = 0.015


@contextmanager
def limit_interpreter_latency() -> Iterator[None]:
    """Temporarily shorten the GIL switch interval, freeze long-lived objects and limit BLAS to one thread."""
    start_time = 0.0

    def freeze_after_slow_collection(phase: str, collection: dict[str, int]) -> None:
        """Call `gc.freeze` after a slow collection, which traversed long-lived library objects."""
        nonlocal start_time
        if phase == "start":
            start_time = time.thread_time()
        elif collection["generation"] == 2 and time.thread_time() > start_time + SLOW_COLLECTION_SECONDS:
            gc.freeze()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    # `gc.unfreeze` would also release objects that the host program froze.
    can_freeze = gc.get_freeze_count() == 0
    if can_freeze:
        gc.freeze()
        gc.callbacks.append(freeze_after_slow_collection)
    try:
        # BLAS threads busy-wait on cores that the workers and the GUI thread need.
        with threadpool_limits(1, "blas"):
            yield
    finally:
        if can_freeze:
            gc.callbacks.remove(freeze_after_slow_collection)
            gc.unfreeze()
        sys.setswitchinterval(interval)
