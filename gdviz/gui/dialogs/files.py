"""Opening, pasting and saving of documents."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QObject, QSettings, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from gdviz.experiment.datasets import load_dataset
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.documents.file_format import SUFFIX, has_file_changed, save_document
from gdviz.experiment.documents.loader import (
    DISAMBIGUATION_OPTIONS,
    is_lesson,
    open_document,
    parse_pasted_document,
)
from gdviz.experiment.experiment import Experiment
from gdviz.export.writers.delimited import write_points
from gdviz.gui.dialogs.message_box import Button, ask_question
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.workspace import Workspace
from gdviz.utils import atomic
from gdviz.utils.errors import InputError
from gdviz.utils.progress import scale_progress

MAX_RECENT_FILES = 10
OPEN_FILTER = (
    "Files for gdviz (*.csv *.tsv *.txt *.dat *.arff *.json *.jsonl *.gz *.zip *.xlsx *.xls *.ods"
    " *.gdviz *.toml);;All files (*)"
)


class FileController(QObject):
    """The controller of open, paste and save actions and the recent-files list."""

    saved = Signal()
    lesson_selected = Signal(Path)

    def __init__(
        self, window: QWidget, workspace: Workspace, playback: Playback, tasks: TaskQueue, settings: QSettings
    ) -> None:
        super().__init__(window)
        self._window, self._workspace, self._playback = window, workspace, playback
        self._tasks, self._settings = tasks, settings

    def get_recent_paths(self) -> list[Path]:
        """Return the recently opened or saved files, newest first."""
        stored_paths = self._settings.value("recent", [], list)
        return (
            [Path(str(stored_path)) for stored_path in stored_paths] if isinstance(stored_paths, list) else []
        )

    def _add_recent_path(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.get_recent_paths()])
        self._settings.setValue("recent", [str(recent_path) for recent_path in paths][:MAX_RECENT_FILES])

    def _get_last_directory(self) -> Path:
        return Path(str(self._settings.value("folder", Path.cwd())))

    def prompt_open_path(self, title: str, filters: str) -> Path | None:
        """Show an open dialog with `title` and `filters`; return the path, or None if canceled."""
        name, _ = QFileDialog.getOpenFileName(self._window, title, str(self._get_last_directory()), filters)
        if name:
            self._settings.setValue("folder", str(Path(name).parent))
        return Path(name) if name else None

    def prompt_save_path(self, title: str, name: str, format_label: str) -> Path | None:
        """Show a save dialog that suggests `name`; return the path, or None if canceled or invalid."""
        suffix = Path(name).suffix
        selected_name, _ = QFileDialog.getSaveFileName(
            self._window, title, str(self._get_last_directory() / name), f"{format_label} (*{suffix})"
        )
        if not selected_name:
            return None
        path = Path(selected_name)
        self._settings.setValue("folder", str(path.parent))
        is_confirmed = path.suffix.lower() == suffix  # the dialog confirmed overwriting only this exact name
        if not is_confirmed:
            path = path.with_name(path.name + suffix)
        try:
            atomic.check_output_path(path, self._workspace.history.current.project.source_path)
        except InputError as error:
            self._workspace.report_error(error)
            return None
        if is_confirmed or not path.exists():
            return path
        answer = ask_question(self._window, f"Replace {path.name}?", Button.Yes | Button.Cancel)
        return path if answer == Button.Yes else None

    def prompt_and_open(self) -> None:
        """Prompt for a file and open it."""
        if path := self.prompt_open_path("Open", OPEN_FILTER):
            self.open_file(path)

    def open_file(self, path: Path, sheet: str | None = None) -> None:
        """Open `path` as a lesson, a saved experiment or a table; `sheet` selects a worksheet."""
        if is_lesson(path):
            self.lesson_selected.emit(path)
        else:
            self.load_document(f"Reading {path.name}…", lambda: open_document(path, sheet=sheet))

    def open_sheet(self, sheet: str) -> None:
        """Reopen the current workbook at `sheet`."""
        if path := self._workspace.experiment.table_path:
            self.open_file(path, sheet)

    def set_encoding(self, encoding: str | None) -> None:
        """Reload the current table with `encoding`, or autodetect it if None."""
        if path := self._workspace.experiment.table_path:
            document = Document(self._workspace.experiment, self._workspace.view)
            self.load_document(f"Reading {path.name}…", partial(_reload_table, document, encoding))

    def open_mime_data(self, mime_data: QMimeData | None) -> None:
        """Open the first local file in `mime_data`, or else parse its text as spreadsheet cells."""
        if mime_data and (
            local_paths := [url.toLocalFile() for url in mime_data.urls() if url.isLocalFile()]
        ):
            self.open_file(Path(local_paths[0]))
            return
        self.load_document(
            "Reading the pasted cells…", partial(parse_pasted_document, mime_data.text() if mime_data else "")
        )

    def load_document(
        self,
        description: str,
        opener: Callable[[], Document],
        on_error: Callable[[InputError], None] | None = None,
    ) -> None:
        """Run `opener` as a task labeled `description`, then show its document or call `on_error`."""

        def read_document() -> Document:
            with scale_progress(0, 0.4):
                document = opener()
            with scale_progress(0.4, 1):
                return replace(document, experiment=_validate_table(document.experiment))

        self._tasks.start_task(description, read_document, self._show_document, on_error, kind="load")

    def _show_document(self, document: Document) -> None:
        if path := document.path or document.experiment.table_path:
            self._add_recent_path(path)
        if document.path is None and document.view == View():
            document = replace(document, view=self._workspace.get_view_for_new_data())
        self._workspace.open_document(document)

    def get_document(self) -> Document:
        """Return the current experiment with its view, even if it cannot run."""
        return Document(self._workspace.experiment, self._workspace.view, self._playback.playhead)

    def suggest_file_name(self, suffix: str) -> str:
        """Return a default name with `suffix` for a new file, based on the current source."""
        workspace = self._workspace
        project = workspace.history.current.project
        path = project.path or project.source_path
        stem = (
            path.stem
            if path
            else workspace.experiment.sample or workspace.experiment.shared_options.get("landscape", "gdviz")
        )
        return f"{stem}-trajectory.csv" if suffix == ".csv" else stem + suffix

    def save_document(self) -> bool:
        """Save to the project's path, prompting for one if it has none; return False if the user cancels."""
        path = self._workspace.history.current.project.path
        return self._save_to(path) if path else self.save_document_as()

    def save_document_as(self) -> bool:
        """Prompt for a path and save to it; return False if the user cancels."""
        path = self.prompt_save_path("Save the experiment", self.suggest_file_name(SUFFIX), "Experiment")
        return path is not None and self._save_to(path)

    def _save_to(self, path: Path) -> bool:
        document, project = self.get_document(), self._workspace.history.current.project
        checks_digest = project.path is not None and os.path.realpath(path) == os.path.realpath(project.path)
        # During an earlier save, `project.digest` lags behind the file; `write_file` checks it again anyway.
        if checks_digest and not self._tasks.is_saving and has_file_changed(path, project.digest):
            question = f"{path.name} was changed by another window or program. Replace those changes?"
            labels = {Button.Save: "Save as…", Button.Discard: "Replace"}
            answer = ask_question(
                self._window, question, Button.Save | Button.Discard | Button.Cancel, labels
            )
            if answer != Button.Discard:
                return answer == Button.Save and self.save_document_as()
            checks_digest = False

        def write_file() -> str:
            return save_document(document, None, path, project.digest if checks_digest else None)

        def handle_saved(digest: str) -> str:
            project.path, project.saved_experiment, project.digest = path, document.experiment, digest
            self._add_recent_path(path)
            self.saved.emit()
            return f"Saved {path.name}."

        self._tasks.start_task(f"Saving {path.name}…", write_file, handle_saved, kind="save")
        return True

    def save_points(self) -> None:
        """Prompt for a path and write the current dataset to it as CSV."""
        history_entry = self._workspace.history.current

        def write_file(path: Path) -> None:
            # The scene's dataset may belong to a previous experiment.
            dataset = load_dataset(history_entry.experiment)
            assert dataset is not None
            write_points(dataset, path)

        def handle_saved(_: None) -> str:
            history_entry.project.saved_points = history_entry.experiment.source
            self.saved.emit()
            return "Saved the points."

        if path := self.prompt_save_path("Save the points", "points.csv", "Table"):
            self._tasks.start_task(
                f"Saving {path.name}…", partial(write_file, path), handle_saved, kind="save"
            )


def _validate_table(experiment: Experiment) -> Experiment:
    """Parse and cache the table's columns, so that an unusable table raises InputError before it is shown."""
    try:
        if experiment.table:
            load_dataset(experiment)
    except InputError as error:
        if error.option not in DISAMBIGUATION_OPTIONS:  # those errors are shown beside their controls
            raise
    return experiment


def _reload_table(document: Document, encoding: str | None) -> Document:
    """Return `document` with its table decoded as `encoding`, mapping x and y to the new column names."""
    from gdviz.data.reader import read_table

    experiment, old_table = document.experiment, document.experiment.table
    assert old_table and old_table.path
    table = read_table(
        old_table.path, old_table.sheet, encoding, old_table.decimal_commas, content=old_table.content
    )
    names = dict(zip(old_table.columns, table.columns, strict=False))
    renamed_options = {
        axis: tuple(names.get(name, name) for name in value)
        if isinstance(value, tuple)
        else names.get(value, value)
        for axis, value in experiment.shared_options.items()
        if axis in ("x", "y")
    }
    experiment = replace(experiment, source=table).with_options({**renamed_options, "encoding": encoding})
    return replace(document, experiment=experiment)
