"""Sequential file I/O off the GUI thread, with progress reporting and cancellation."""

from collections import deque
from collections.abc import Callable
from typing import Any, Literal

from PySide6.QtCore import QObject, QTimer, Signal

from gdviz.gui.state.worker import Worker
from gdviz.gui.state.workspace import Workspace
from gdviz.utils.errors import InputError

MESSAGE_TIMEOUT_MS = 3500
TaskKind = Literal["load", "export", "save"]


class TaskQueue(QObject):
    """A FIFO queue of load, save and export tasks, run on one worker thread."""

    changed = Signal()
    idle = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self.worker = Worker(self)
        self.description = self.result_message = self.heading = ""
        self.has_failed = False  # whether a task has failed or been canceled since the queue was last empty
        self._kind: TaskKind | None = None
        self._queue: deque[tuple[TaskKind, Callable[[], None]]] = deque()
        self._message_timer = QTimer(self, interval=MESSAGE_TIMEOUT_MS, singleShot=True)
        self._message_timer.timeout.connect(self._clear_message)
        self.worker.busy_changed.connect(self._start_next_task)
        for signal in (workspace.edited, workspace.error_changed):
            signal.connect(self._clear_message)

    def start_task(
        self,
        description: str,
        task: Callable[[], Any],
        on_result: Callable[[Any], str | None],
        on_error: Callable[[InputError], None] | None = None,
        kind: TaskKind = "export",
    ) -> None:
        """Queue `task`; `on_result` receives its return value and may return a status message.

        A running load is canceled by a later load. Quitting waits for a save and prompts about an export.
        """

        def handle_result(outcome: tuple[Any]) -> None:
            self.show_message(on_result(outcome[0]) or "")

        def handle_error(error: InputError) -> None:
            self.has_failed = True
            (on_error or self._workspace.report_error)(error)

        def submit_task() -> None:
            self.description, self._kind = description, kind
            self.worker.submit(lambda: [(task(),)], handle_result, handle_error)
            self.changed.emit()

        self._queue.append((kind, submit_task))
        if self.worker.is_busy and self._kind == kind == "load":
            self.worker.cancel()
        elif not self.worker.is_busy:
            self.has_failed = False
            self._start_next_task(False)

    @property
    def is_saving(self) -> bool:
        """Whether a save is running or queued."""
        return self._has_task("save")

    @property
    def is_exporting(self) -> bool:
        """Whether an export is running or queued."""
        return self._has_task("export")

    def _has_task(self, kind: TaskKind) -> bool:
        return kind in (self._kind, *(queued_kind for queued_kind, _ in self._queue))

    def cancel(self) -> None:
        """Cancel the running task; queued tasks still run."""
        self.has_failed = True
        self.worker.cancel()

    def show_message(self, message: str, heading: str = "Done") -> None:
        """Show `message` under `heading` for `MESSAGE_TIMEOUT_MS`; an empty `message` clears it."""
        if message:
            self._message_timer.start()
            self._workspace.report_error(self._workspace.run_error)  # clears the error of an earlier task
        self.result_message, self.heading = message, heading
        self.changed.emit()

    def _start_next_task(self, is_busy: bool) -> None:
        if is_busy:
            return
        if self._queue:
            self._queue.popleft()[1]()
        else:
            self.description, self._kind = "", None
            self.changed.emit()
            self.idle.emit()

    def _clear_message(self) -> None:
        if self.result_message:
            self.show_message("")
