"""The banner above the plots that offers to restore unsaved work or reports a failed autosave."""

from collections.abc import Callable

from PySide6.QtCore import QFileInfo
from PySide6.QtWidgets import QFrame

from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import Experiment
from gdviz.gui.state.history import HistoryEntry
from gdviz.gui.state.recovery import RecoveryManager
from gdviz.gui.state.recovery_copy import RecoveryCopy
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import make_button, make_hbox, make_label, set_style_property
from gdviz.utils.errors import InputError


class RecoveryBanner(QFrame):
    """A non-modal recovery prompt. If ignored, it reappears at the next launch."""

    def __init__(self, workspace: Workspace, recovery: RecoveryManager, tasks: TaskQueue) -> None:
        super().__init__()
        self.setAccessibleName("Unsaved work")
        self._workspace, self._recovery, self._tasks = workspace, recovery, tasks
        self._recovery_copies = recovery.find_unowned_copies()
        self._last_session_copy = next(
            (copy for copy in self._recovery_copies if copy.reopen_marker.exists()), None
        )
        self._is_launching = True
        self.message_label = make_label(word_wrap=True)
        self.restore_button = make_button(
            "Restore", "Open the work as it was.", self._restore_newest, "banner-button"
        )
        self.discard_button = make_button(
            "Discard", "Delete this copy of the work.", self._discard_newest, "banner-button"
        )
        self.setLayout(
            layout := make_hbox(
                self.message_label, self.restore_button, self.discard_button, margins=(12, 4, 6, 4)
            )
        )
        layout.setStretch(0, 1)
        recovery.error_changed.connect(self._refresh_message)
        workspace.edited.connect(self._handle_first_document)
        self.hide()

    def _handle_first_document(self) -> None:
        """Reopen the last session, unless the launch specified a file, data, options or a lesson."""
        history = self._workspace.history
        if not (self._is_launching and history.is_initialized):
            return
        self._is_launching, project = False, history.current.project
        is_default = project.saved_experiment == Experiment() and not (project.path or project.is_lesson)
        if is_default and (copy := self._last_session_copy):
            # Reporting a corrupt copy as a workspace error would abort the launch.
            self._restore_copy(copy, self._show_error, "Reopened the work of your last session.")
            self._tasks.idle.connect(self._refresh_message)
        else:
            self._refresh_message()

    def _show_error(self, error: InputError) -> None:
        self._tasks.show_message(str(error), "Problem")

    def _refresh_message(self) -> None:
        messages = []
        if error := self._recovery.error:
            messages.append(f"Your latest edits would not survive a crash; save them. {error}")
        if self._recovery_copies:
            modified_time = (
                QFileInfo(self._recovery_copies[0].path).lastModified().toString("yyyy-MM-dd HH:mm")
            )
            older_note = (
                f" There is older work too: {len(self._recovery_copies) - 1} more."
                if self._recovery_copies[1:]
                else ""
            )
            messages.append(f"There is unsaved work from {modified_time}.{older_note}")
        self.message_label.setText("\n".join(messages))
        for button in (self.restore_button, self.discard_button):
            button.setVisible(bool(self._recovery_copies))
        set_style_property(self, "severity", "warning" if error else "")
        self.setVisible(bool(messages))

    def _restore_newest(self) -> None:
        self._restore_copy(self._recovery_copies[0])

    def _restore_copy(
        self,
        copy: RecoveryCopy,
        on_error: Callable[[InputError], None] | None = None,
        success_message: str = "",
    ) -> None:
        def handle_result(result: tuple[Document, HistoryEntry]) -> str:
            document, history_entry = result
            self._recovery.restore_document(copy, document, history_entry)
            self._remove_copy(copy)
            if history_entry.project.is_table_detached and (path := history_entry.project.source_path):
                return f"Restored the data as it was; {path.name} has since been changed or removed."
            return success_message

        self._tasks.start_task("Restoring…", copy.read, handle_result, on_error, kind="load")

    def _discard_newest(self) -> None:
        copy = self._recovery_copies[0]
        if copy.try_lock():  # another window may have restored it since it was listed
            copy.delete()
        self._remove_copy(copy)

    def _remove_copy(self, copy: RecoveryCopy) -> None:
        self._recovery_copies = [other for other in self._recovery_copies if other is not copy]
        self._refresh_message()
