"""The Runs › Check my steps… dialog, which checks a student's training log against the window's data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QMimeData, QTimer, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QFontDatabase
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QTextBrowser, QWidget

from gdviz.checking.result import CheckResult
from gdviz.checking.steps import read_steps_text
from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import Experiment, RunConfig, omit_keys
from gdviz.experiment.options import OPTIONS, collect_settings
from gdviz.gui.dialogs.files import FileController
from gdviz.gui.state.worker import Worker
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import (
    Picker,
    make_button,
    make_hbox,
    make_label,
    make_vbox,
    set_description,
)
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.fields import DEBOUNCE_MS, LabeledControl, TextField
from gdviz.gui.widgets.number_parser import parse_typed_value
from gdviz.optimizers import OPTIMIZERS
from gdviz.plots.scene.names import format_column_title
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import Choice

MAX_DISPLAYED_CHARACTERS = 50_000  # laying out more of a long log would block the GUI thread
HEADING_HEIGHT = 22
EXAMPLE_LOG = "epoch 0: w = 0.000, b = 0.000\nepoch 1: w = 0.512, b = 0.121\nepoch 2: w = 0.903, b = 0.214"
INSTRUCTIONS = (
    "Print your parameters at each step, or every so many, and paste them here, or drop the file.\n"
    "gdviz computes what each step should have been, and names the mistake if it knows it."
)
# Options with which a student can describe their loop, and the defaults shown for them.
OPTION_DEFAULTS = {"lr": "inferred", "batch_size": "all rows", "optimizer": "plain", "scale": "none"}


class CheckReport(NamedTuple):
    """The result text of a check and the document that shows its runs."""

    heading: str
    message: str
    document: Document


@guard_overrides
class StepsEdit(QPlainTextEdit):
    """A text edit that emits `input_received` for a file or overlong text instead of inserting it."""

    input_received = Signal(object)

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return _extract_steps(source) is not None

    def insertFromMimeData(self, source: QMimeData) -> None:
        steps = _extract_steps(source)
        if isinstance(steps, Path) or (steps and len(steps) > MAX_DISPLAYED_CHARACTERS):
            self.input_received.emit(steps)
        else:
            super().insertFromMimeData(source)


@guard_overrides
class CheckDialog(QDialog):
    """The step-checking dialog. It persists between uses, so a student can fix their code and paste again."""

    def __init__(self, window: QWidget, workspace: Workspace, files: FileController) -> None:
        super().__init__(window, modal=True)
        self.setWindowTitle("Check my steps")
        self.setAcceptDrops(True)
        self._workspace, self._files, self._worker = workspace, files, Worker(self)
        self._full_input: Path | str | None = None  # `steps_edit` shows only its beginning
        self._document: Document | None = None
        self._debounce_timer = QTimer(self, interval=DEBOUNCE_MS, singleShot=True)
        self._debounce_timer.timeout.connect(self._run_check)
        self.steps_edit = StepsEdit(tabChangesFocus=True, lineWrapMode=QPlainTextEdit.LineWrapMode.NoWrap)
        self.steps_edit.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.steps_edit.setPlaceholderText(EXAMPLE_LOG)
        set_description(
            self.steps_edit,
            "Your steps",
            "Printed lines, a list or a table, with the parameters of each step.",
        )
        self.steps_edit.textChanged.connect(self._handle_text_change)
        self.steps_edit.input_received.connect(self.load_steps)
        self.rows = {name: self._build_row(name, default) for name, default in OPTION_DEFAULTS.items()}
        self.reference_label = make_label(role="note", word_wrap=True)
        self.heading_label = make_label(role="heading")
        self.message_view = QTextBrowser(openLinks=False)
        self.message_view.setAccessibleName("Result")
        self.show_runs_button = make_button(
            "Show in the window", "Draw your steps beside the correct ones.", self._open_runs, "primary"
        )
        self.show_runs_button.setDefault(True)
        open_button = make_button("Open…", "Read the steps from a file.", self._open_file, "link")
        header_layout = make_hbox(make_label("Your steps", "heading"), None, open_button)
        input_layout = make_vbox(header_layout, self.steps_edit, *self.rows.values(), self.reference_label)
        close_button = make_button("Close", "Leave the window as it is.", self.reject)
        for widget in (open_button, self.heading_label):  # aligns the tops of the two text boxes
            widget.setFixedHeight(HEADING_HEIGHT)
        result_layout = make_vbox(
            self.heading_label, self.message_view, make_hbox(None, close_button, self.show_runs_button)
        )
        main_layout = make_hbox(input_layout, result_layout, spacing=16, margins=(14,) * 4)
        main_layout.setStretch(0, 2)
        main_layout.setStretch(1, 3)
        self.setLayout(main_layout)
        self.resize(1000, 440)
        self.finished.connect(self._cancel_check)
        workspace.project_changed.connect(self._handle_project_change)

    def _build_row(self, name: str, default: str) -> LabeledControl:
        option = OPTIONS[name]
        if isinstance(option, Choice):
            picker = Picker(option.label, f"The {name} that your loop uses.", option.labels)
            picker.show_value(default)
            picker.value_selected.connect(self._run_check)
            return LabeledControl(option.label, picker)
        field = TextField()
        set_description(field, option.label, f"The {option.label.lower()} that your loop uses.")
        field.setPlaceholderText(default)
        field.textEdited.connect(self._restart_debounce)
        return LabeledControl(option.label, field)

    def show_dialog(self) -> None:
        """Show the dialog for the current experiment and rerun the check."""
        experiment, scene = self._workspace.experiment, self._workspace.scene
        for name in ("batch_size", "scale"):
            self.rows[name].setVisible(experiment.has_data)
        reference = "the function in the window"
        if experiment.has_data and scene and scene.dataset:
            columns = ", ".join(format_column_title(x_column.name) for x_column in scene.dataset.x_columns)
            reference = (
                f"the window's model of {format_column_title(scene.dataset.y_name):.40} from {columns:.80}"
            )
        self.reference_label.setText(f"Checked against {reference}.")
        self.show()
        self.steps_edit.setFocus()
        self._run_check()

    def _handle_project_change(self) -> None:
        """Refresh the dialog if it is visible; a file may finish loading while it is open."""
        if self.isVisible():
            self.show_dialog()

    def load_steps(self, steps: Path | str) -> None:
        """Check `steps`, a file path or the text of a log."""
        self._full_input = steps
        self._run_check()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(_extract_steps(event.mimeData()) is not None)

    def dropEvent(self, event: QDropEvent) -> None:
        if steps := _extract_steps(event.mimeData()):
            self.load_steps(steps)

    def _open_file(self) -> None:
        if path := self._files.prompt_open_path(
            "Open your steps", "Steps (*.txt *.log *.csv *.json);;All files (*)"
        ):
            self.load_steps(path)

    def _handle_text_change(self) -> None:
        self._full_input = None
        self._restart_debounce()

    def _restart_debounce(self) -> None:
        self._worker.cancel()
        self.show_runs_button.setEnabled(False)
        self._debounce_timer.start()

    def _cancel_check(self) -> None:
        self._debounce_timer.stop()
        self._worker.cancel()

    def _run_check(self) -> None:
        self._cancel_check()
        for option_row in self.rows.values():
            option_row.show_error("")
        steps = self._full_input or self.steps_edit.toPlainText() + "\n"
        if isinstance(steps, str) and not steps.strip():
            self._show_message("Why doesn't mine work?", INSTRUCTIONS)
            return
        try:
            experiment = self._build_experiment()
        except InputError as error:
            self._handle_error(error)
            return
        self._show_message("Checking…", "The first check of a model takes a few seconds.")
        self._worker.submit(partial(_check_steps, steps, experiment), self._handle_result, self._handle_error)

    def _build_experiment(self) -> Experiment:
        """Return the window's data and model without test rows, and one run with the dialog's options."""
        current_experiment, options = self._workspace.experiment, dict[str, Any]()
        for name, option_row in self.rows.items():
            if isinstance(option_row.editor, Picker):
                options[name] = option_row.editor.value
            elif (
                isinstance(option_row.editor, TextField)
                and option_row.editor.text().strip()
                and not option_row.isHidden()
            ):
                options[name] = parse_typed_value(OPTIONS[name], option_row.editor.text())
        if current_experiment.has_data:
            options |= {"method": "minibatch" if "batch_size" in options else "batch", "holdout": 0}
        else:
            options = omit_keys(options, ("batch_size", "scale")) | {"noise": None}
        explicit_options = current_experiment.get_explicit_options(self._workspace.view.selected)
        settings = {
            name: explicit_options[name]
            for name in collect_settings(OPTIMIZERS).keys() & explicit_options.keys()
        }
        return current_experiment.with_run_configs((RunConfig(settings),)).with_options(
            {**options, "start": None}
        )

    def _handle_result(self, result: CheckReport | str) -> None:
        if isinstance(result, CheckReport):
            self._show_message(*result)
        elif self._full_input:
            self.steps_edit.blockSignals(True)
            self.steps_edit.setPlainText(result)
            self.steps_edit.blockSignals(False)

    def _handle_error(self, error: InputError) -> None:
        if error.option in self.rows:
            self.rows[error.option].show_error(str(error))
        self._show_message("Cannot check", str(error))

    def _show_message(self, heading: str, message: str, document: Document | None = None) -> None:
        self._document = document
        self.heading_label.setText(heading)
        self.message_view.setHtml("".join(map(self._format_paragraph, message.splitlines())))
        self.show_runs_button.setEnabled(document is not None)

    def _format_paragraph(self, line: str) -> str:
        """Return `line` as an HTML paragraph; an indented line is code and uses a monospace font."""
        style = "margin: 8px 4px"
        if line.startswith(" "):
            font_family = self.steps_edit.font().family()
            style = f"white-space: pre-wrap; margin: 2px 0 2px 12px; font-family: '{font_family}'"
        return f'<p style="{style}">{escape(line.strip())}</p>'

    def _open_runs(self) -> None:
        if document := self._document:
            view = replace(self._workspace.get_view_for_new_data(), selected=document.view.selected)
            history_entry = replace(self._workspace.history.current, experiment=document.experiment)
            self._workspace.open_document(replace(document, view=view), history_entry)
            self.accept()


def _check_steps(steps: Path | str, experiment: Experiment) -> Iterator[CheckReport | str]:
    """Yield the text of `steps` to display, then the `CheckReport` for `experiment`."""
    text = read_steps_text(steps) if isinstance(steps, Path) else steps
    yield (
        text
        if len(text) <= MAX_DISPLAYED_CHARACTERS
        else text[:MAX_DISPLAYED_CHARACTERS].rpartition("\n")[0] + "\n…"
    )
    result = CheckResult.from_steps(text + "\n", experiment)
    heading = f"Mistake: {result.mistake}" if result.mistake else result.status.capitalize()
    yield CheckReport(heading, result.message, result.document)


def _extract_steps(mime_data: QMimeData) -> Path | str | None:
    files = (Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile())
    return next(files, None) or mime_data.text() or None
