"""Progress reporting, cancellation and parallel mapping for long computations.

There is one cancellation mechanism: the caller installs a listener with `report_progress_to`, the computation
calls `report_progress` frequently, and the listener raises an exception.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context

ProgressListener = Callable[[float], object]  # receives the completed fraction, or 0 if unknown

POOL_THREAD_PREFIX = "gdviz-parallel"
_pools = threading.local()
_listener: ContextVar[ProgressListener] = ContextVar("listener", default=lambda fraction: None)


def report_progress(fraction: float = 0.0) -> None:
    """Call the current progress listener, which may raise an exception to cancel the computation.

    Parameters
    ----------
    fraction
        Completed fraction in [0, 1], or 0 if unknown.
    """
    _listener.get()(fraction)


@contextmanager
def report_progress_to(listener: ProgressListener) -> Iterator[None]:
    """Install `listener` as the progress listener within the context.

    Parameters
    ----------
    listener
        Called with the completed fraction; it may raise an exception to cancel.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def scale_progress(start: float, end: float) -> AbstractContextManager[None]:
    """Return a context that maps reported progress linearly to a subrange of the total.

    Parameters
    ----------
    start, end
        Fractions of the enclosing computation, in [0, 1].
    """
    parent_listener = _listener.get()
    return report_progress_to(lambda fraction: parent_listener(fraction and start + (end - start) * fraction))


def map_parallel[Block, Result](
    function: Callable[[Block], Result], blocks: Sequence[Block]
) -> Iterator[Result]:
    """Yield `function(block)` for each of `blocks` in order, computed on a thread pool.

    Only a few results are computed ahead, which bounds memory and cancellation latency.

    Parameters
    ----------
    function
        Must be thread-safe.
    """

    def run_block(block: Block) -> Result:
        with scale_progress(0, 0):
            return function(block)

    # In a nested call, all cores are already busy.
    if len(blocks) == 1 or threading.current_thread().name.startswith(POOL_THREAD_PREFIX):
        for index, block in enumerate(blocks):
            report_progress(index / len(blocks))
            yield run_block(block)
        return
    thread_count = os.cpu_count() or 1
    pending_futures: deque[Future[Result]] = deque()
    pool = _get_thread_pool(thread_count)
    try:
        for index in range(len(blocks)):
            report_progress(index / len(blocks))
            next_blocks = blocks[index + len(pending_futures) : index + thread_count + 2]
            pending_futures.extend(pool.submit(copy_context().run, run_block, block) for block in next_blocks)
            yield pending_futures.popleft().result()
    finally:
        wait([future for future in pending_futures if not future.cancel()])


def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Return the calling thread's pool of `thread_count` threads, kept until that thread exits.

    A separate pool never queues behind another caller and inherits its caller's priority.
    """
    pools: dict[object, ThreadPoolExecutor] = vars(_pools).setdefault("pools", {})
    key = os.getpid(), thread_count  # a forked process has none of its parent's threads
    if key not in pools:
        pools[key] = ThreadPoolExecutor(thread_count, POOL_THREAD_PREFIX)
    return pools[key]
