"""Shutdown without losing unsaved work or destroying a running thread."""

from collections.abc import Iterator

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QDialog, QWidget

from gdviz.gui.dialogs.files import FileController
from gdviz.gui.dialogs.message_box import Button, ask_question
from gdviz.gui.state.history import HistoryEntry
from gdviz.gui.state.recovery import RecoveryManager
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.worker import Worker
from gdviz.gui.state.workspace import Workspace

QUIT_BUTTONS = Button.Save | Button.Discard | Button.Cancel


class QuitController(QObject):
    """The controller that confirms quitting and stops the worker threads."""

    def __init__(
        self,
        window: QWidget,
        workspace: Workspace,
        files: FileController,
        tasks: TaskQueue,
        recovery: RecoveryManager,
    ) -> None:
        super().__init__(window)
        self._window, self._workspace, self._files, self._tasks = window, workspace, files, tasks
        self._recovery = recovery
        self._is_waiting = self._has_quit = self._is_export_discarded = False
        self._discarded_entries: list[HistoryEntry] = []  # valid for the current quit attempt only
        tasks.idle.connect(self._resume_quit)

    def confirm_quit(self) -> bool:
        """Return whether the window may close now.

        Return False while waiting for a file to be written; the window is closed again once it is.
        """
        if self._has_quit:
            return True
        answer = self._confirm_export()
        if answer == Button.Discard:
            answer = self._confirm_unsaved_entries()
        self._is_waiting = answer == Button.Save or (answer == Button.Discard and self._tasks.is_saving)
        if answer == Button.Cancel:
            self._reset_answers()
        return answer == Button.Discard and not self._is_waiting

    def _confirm_export(self) -> Button:
        """Ask about a running export; return Discard to continue quitting, Save to wait, or Cancel."""
        if self._is_export_discarded or not self._tasks.is_exporting:
            return Button.Discard
        question = "An export is still being written. Quitting now leaves no file."
        button_labels = {Button.Save: "Finish, then quit", Button.Discard: "Quit now"}
        answer = ask_question(self._window, question, QUIT_BUTTONS, button_labels)
        self._is_export_discarded = answer == Button.Discard
        # The export may have finished while the question was open, leaving nothing to wait for.
        return Button.Discard if answer == Button.Save and not self._tasks.is_exporting else answer

    def _confirm_unsaved_entries(self) -> Button:
        """Show each unsaved entry and ask whether to save it; return as `_confirm_export` does."""
        for history_entry, question in self._find_unsaved_entries():
            if any(history_entry is discarded_entry for discarded_entry in self._discarded_entries):
                continue
            if self._tasks.is_saving:
                return Button.Save
            self._workspace.restore_entry(history_entry)
            answer = ask_question(self._window, question, QUIT_BUTTONS)
            if answer != Button.Discard:
                return Button.Save if answer == Button.Save and self._files.save_document() else Button.Cancel
            self._discarded_entries.append(history_entry)
        return Button.Discard

    def _find_unsaved_entries(self) -> Iterator[tuple[HistoryEntry, str]]:
        """Yield each history entry that quitting would lose, with its confirmation question."""
        for history_entry in self._workspace.history.get_unsaved_entries():
            path = history_entry.project.path
            subject = f"your changes to {path.name}" if path else "the points that you drew"
            yield history_entry, f"Save {subject} before quitting?"
        for history_entry in self._recovery.flush():
            reason = f"This work cannot be kept for the next launch. {self._recovery.error}"
            yield history_entry, f"{reason}\nSave it before quitting?"

    def _resume_quit(self) -> None:
        was_waiting, self._is_waiting = self._is_waiting, False
        if was_waiting and not self._tasks.has_failed:
            QTimer.singleShot(0, self._window, self._window.close)
        else:
            self._reset_answers()

    def _reset_answers(self) -> None:
        self._discarded_entries, self._is_export_discarded = [], False

    def stop_workers(self) -> None:
        """Close all dialogs, stop all workers and wait for their threads to finish."""
        self._has_quit = True
        for dialog in self._window.findChildren(QDialog):
            dialog.close()
        workers = self._window.findChildren(Worker)
        for worker in workers:
            worker.stop()
        self._window.hide()  # compilation cannot be interrupted, so the wait may be long
        for worker in workers:
            worker.wait()
