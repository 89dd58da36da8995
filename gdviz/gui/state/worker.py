"""A QThread that always runs the most recently submitted job."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QCoreApplication, QEvent, QObject, Qt, QThread, Signal

from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress, report_progress_to

Job = Callable[[], Iterable[Any]]

# During a drag each job is superseded within milliseconds; without a grace period none would finish.
GRACE_SECONDS = 0.04
NICENESS = 7  # keeps the GUI thread responsive when all cores are busy
PROGRESS_INTERVAL_SECONDS = 0.05
STACK_BYTES = 16 * 2**20  # the macOS default of 512 kB can crash the compiler
PAINT_TIMEOUT_SECONDS = 0.25  # workers resume after this, in case the GUI thread is waiting for them
AFTER_PAINT_PRIORITY = Qt.EventPriority.LowEventPriority.value - 1  # Qt posts repaints at LowEventPriority

# Cleared while a new result or image awaits painting, which pauses all workers. Painting releases the GIL
# hundreds of times and would otherwise contend with busy workers for it each time.
_paint_done = threading.Event()
_paint_done.set()


class Cancelled(BaseException):
    """Job cancellation. Derives from BaseException so that `except Exception` does not catch it."""


@dataclass(eq=False)
class SubmittedJob:
    """A job with its callbacks and cancellation state."""

    job: Job
    on_result: Callable[[Any], None]
    on_error: Callable[[InputError], None] | None
    grace_deadline: float = field(default=0.0, init=False)
    has_yielded: bool = field(default=False, init=False)
    is_cancelled: bool = field(default=False, init=False)


@guard_overrides
class Worker(QThread):
    """A thread that passes each value a job yields to `on_result` on the GUI thread.

    A superseded job may still deliver its first result; a canceled job delivers nothing more.
    """

    busy_changed = Signal(bool)
    progress_changed = Signal(float)
    _delivery_requested = Signal(object, object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.setStackSize(STACK_BYTES)
        self._condition = threading.Condition()
        self._pending_job: SubmittedJob | None = None
        self._unfinished_jobs: list[SubmittedJob] = []
        self._is_stopping = False
        self._last_progress_time = 0.0
        self._delivery_requested.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        """Whether any job that has not been canceled is pending or running."""
        return any(not request.is_cancelled for request in self._unfinished_jobs)

    def submit(
        self,
        job: Job,
        on_result: Callable[[Any], None],
        on_error: Callable[[InputError], None] | None = None,
    ) -> None:
        """Run `job`, superseding earlier jobs; `on_result` gets its values and `on_error` its InputError."""
        if self._is_stopping:
            return
        was_busy, request = self.is_busy, SubmittedJob(job, on_result, on_error)
        with self._condition:
            if self._pending_job:
                self._unfinished_jobs.remove(self._pending_job)
            self._pending_job = request
            self._unfinished_jobs.append(request)
            self._condition.notify()
        if not self.isRunning():
            self.start(QThread.Priority.LowPriority)
        if not was_busy:
            self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Cancel all unfinished jobs and discard their undelivered results."""
        was_busy = self.is_busy
        for request in self._unfinished_jobs:
            request.is_cancelled = True
        if was_busy:
            self.busy_changed.emit(False)

    def stop(self) -> None:
        """Request thread exit; `wait` then returns at the job's next `report_progress` call."""
        self.cancel()
        with self._condition:
            self._is_stopping = True
            self._condition.notify()
        _paint_done.set()

    def run(self) -> None:
        if sys.platform == "linux":  # Linux ignores Qt's thread priorities, but niceness is per thread
            os.nice(NICENESS)
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._pending_job or self._is_stopping)
                request, self._pending_job = self._pending_job, None
            if request is None:
                return
            self._run_job(request)
            del request  # may reference a large table

    def _run_job(self, request: SubmittedJob) -> None:
        def handle_progress(fraction: float) -> None:
            if not _paint_done.is_set():
                request.grace_deadline += _wait_for_painting()
            now = time.perf_counter()
            if request.is_cancelled or (
                self._pending_job and (request.has_yielded or now > request.grace_deadline)
            ):
                raise Cancelled
            if fraction and now > self._last_progress_time + PROGRESS_INTERVAL_SECONDS:
                self._last_progress_time = now
                self._delivery_requested.emit(request, self.progress_changed.emit, fraction)

        request.grace_deadline = time.perf_counter() + GRACE_SECONDS
        try:
            with report_progress_to(handle_progress):
                report_progress()
                for result in request.job():
                    _paint_done.clear()
                    self._delivery_requested.emit(request, request.on_result, result)
                    request.has_yielded = True
                    report_progress()
        except Cancelled:
            pass
        except InputError as error:
            self._delivery_requested.emit(request, request.on_error or _raise_exception, error)
        except Exception as exception:
            self._delivery_requested.emit(request, _raise_exception, exception)
        self._delivery_requested.emit(request, None, None)

    def _deliver_result(
        self, request: SubmittedJob, receiver: Callable[[Any], None] | None, value: Any
    ) -> None:
        if receiver is request.on_result:
            self.yield_to_painting()
        if receiver is None:
            self._unfinished_jobs.remove(request)
            if not request.is_cancelled and not self.is_busy:
                self.busy_changed.emit(False)
        elif not request.is_cancelled:
            receiver(value)

    def yield_to_painting(self) -> None:
        """Pause all workers at their next `report_progress` call until pending repaints are done."""
        _paint_done.clear()
        QCoreApplication.postEvent(self, QEvent(QEvent.Type.User), AFTER_PAINT_PRIORITY)

    def customEvent(self, event: QEvent) -> None:
        _paint_done.set()


def _wait_for_painting() -> float:
    """Wait for `_paint_done`, at most `PAINT_TIMEOUT_SECONDS`, and return the elapsed seconds."""
    start_time = time.perf_counter()
    if not _paint_done.wait(PAINT_TIMEOUT_SECONDS):
        _paint_done.set()
    return time.perf_counter() - start_time


def _raise_exception(exception: Exception) -> None:
    raise exception
