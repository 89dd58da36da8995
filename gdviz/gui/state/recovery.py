"""Autosave of unsaved changes, so that they survive a crash, a kill or a quit."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QFileInfo, QObject, QTimer, Signal

from gdviz.experiment.documents.document import Document
from gdviz.gui.state.history import HistoryEntry, Project
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.recovery_copy import RecoveryCopy
from gdviz.gui.state.worker import Worker
from gdviz.gui.state.workspace import Workspace
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

AUTOSAVE_DELAY_MS = 700  # within the 1 s that the manual states, yet rarely interferes with a drag
# The delay after a write is this multiple of its duration, which limits the overhead for large data.
BACKOFF_FACTOR = 10


class AutosaveRequest(NamedTuple):
    """The state to write to one recovery copy."""

    copy: RecoveryCopy
    document: Document
    history_entry: HistoryEntry
    is_current: bool


class RecoveryManager(QObject):
    """The autosave scheduler and owner of one window's recovery copies."""

    error_changed = Signal()

    def __init__(self, workspace: Workspace, playback: Playback, directory: Path) -> None:
        super().__init__(workspace)
        self._workspace, self._playback, self._directory = workspace, playback, directory
        self.error = ""  # error message of the latest write
        self._copies: dict[Project, RecoveryCopy] = {}
        self._write_lock = threading.Lock()  # the worker writes, and so does the GUI thread on quit
        self._worker = Worker(self)
        self._timer = QTimer(self, interval=AUTOSAVE_DELAY_MS, singleShot=True)
        self._timer.timeout.connect(self._start_autosave)
        workspace.edited.connect(self.schedule_autosave)

    def find_unowned_copies(self) -> list[RecoveryCopy]:
        """Return the copies that no open window owns, newest first."""
        paths = sorted(self._directory.glob("*.json"), key=lambda path: QFileInfo(path).lastModified())
        copies = [copy for copy in map(RecoveryCopy, reversed(paths)) if copy.try_lock()]
        for copy in copies:
            copy.unlock()
        return copies

    def restore_document(self, copy: RecoveryCopy, document: Document, history_entry: HistoryEntry) -> None:
        """Open the result of `copy.read()`, and take ownership of `copy` unless another window has it."""
        if copy.try_lock():
            self._copies[history_entry.project] = copy
            with suppress(OSError):  # a copy that crashes gdviz must not reopen at every launch
                copy.reopen_marker.unlink()
        self._workspace.open_document(document, history_entry)

    def schedule_autosave(self) -> None:
        """Start the autosave timer unless it is already running."""
        if not self._timer.isActive():
            self._timer.start()

    def flush(self) -> list[HistoryEntry]:
        """Synchronously write the copies that are kept on quit, and return the entries that failed."""
        self._worker.cancel()
        self.schedule_autosave()  # redo the canceled write in case the window stays open
        requests = [request for request in self._build_requests() if request.history_entry.is_kept_on_quit]
        with self._write_lock:
            errors = _write_copies(requests)
        self._set_error(next(iter(errors.values()), ""))
        return [request.history_entry for request in requests if request.copy in errors]

    def close(self) -> None:
        """Unlock the copies that are kept on quit and delete the rest. The workers must have stopped."""
        self._timer.stop()
        history = self._workspace.history
        retained_projects = {
            history_entry.project
            for history_entry in history.get_recoverable_entries()
            if history_entry.is_kept_on_quit
        }
        for project, copy in self._copies.items():
            if project not in retained_projects:
                copy.delete()
            elif project is history.current.project and copy.path.exists():
                with suppress(OSError):  # without the marker the copy is offered instead of reopened
                    copy.reopen_marker.touch()
            copy.unlock()
        self._copies.clear()

    def _build_requests(self) -> list[AutosaveRequest]:
        history, requests = self._workspace.history, []
        for history_entry in history.get_recoverable_entries():
            document, is_current = Document(history_entry.experiment), history_entry is history.current
            if is_current:
                document = replace(document, view=self._workspace.view, playhead=self._playback.playhead)
            project = history_entry.project
            if project not in self._copies:
                self._copies[project] = RecoveryCopy(self._directory / f"{os.urandom(6).hex()}.json")
            requests.append(AutosaveRequest(self._copies[project], document, history_entry, is_current))
        return requests

    def _start_autosave(self) -> None:
        if self._worker.is_busy:  # a new job would cancel the write, so a long drag would save nothing
            self._timer.start()
            return
        requests = self._build_requests()
        obsolete_projects = self._copies.keys() - {request.history_entry.project for request in requests}
        obsolete_copies = [self._copies[project] for project in obsolete_projects]

        def write_copies() -> Iterator[tuple[str, float]]:
            start_time = time.thread_time()
            with self._write_lock:
                report_progress()  # raises if `flush` has written newer copies meanwhile
                errors = _write_copies(requests)
                if not errors:  # after an error, an obsolete copy may be the only one with the inherited runs
                    for copy in obsolete_copies:
                        copy.delete()
            yield next(iter(errors.values()), ""), time.thread_time() - start_time

        def handle_result(result: tuple[str, float]) -> None:
            error, seconds = result
            if not error:
                self._copies = {
                    project: copy
                    for project, copy in self._copies.items()
                    if project not in obsolete_projects
                }
            self._timer.setInterval(max(AUTOSAVE_DELAY_MS, round(1000 * BACKOFF_FACTOR * seconds)))
            self._set_error(error)

        self._worker.submit(write_copies, handle_result)

    def _set_error(self, error: str) -> None:
        if error != self.error:
            self.error = error
            self.error_changed.emit()


def _write_copies(requests: list[AutosaveRequest]) -> dict[RecoveryCopy, str]:
    """Write each copy that is outdated or missing, and return the error message of each failure."""
    errors = {}
    for copy, document, history_entry, is_current in requests:
        if is_current or copy.written_entry is not history_entry or not copy.path.exists():
            try:
                copy.write(document, history_entry)
            except InputError as error:
                errors[copy] = str(error)
    return errors
