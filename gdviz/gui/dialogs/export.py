"""The export dialog for all formats, with a preview."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QImage, QPixmap
from PySide6.QtWidgets import QDialog, QWidget

from gdviz.experiment.documents.plot_specs import get_available_plots
from gdviz.export.dispatch import ExportRequest, export_scene
from gdviz.export.writers.options import (
    EXPORT_OPTIONS,
    FORMATS,
    LABEL_OPTIONS,
    PLOT,
    STEP,
    parse_export_options,
)
from gdviz.gui.dialogs.files import FileController
from gdviz.gui.state.tasks import TaskQueue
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
from gdviz.gui.widgets.fields import LabeledControl, TextField
from gdviz.gui.widgets.number_parser import parse_typed_value
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import Choice, Option

PREVIEW_SIZE, LABEL_WIDTH = (640, 400), 70  # pixels
MAX_CLIPBOARD_SIDE = 6000  # pixels
FORMAT_DESCRIPTIONS = {
    "csv": "A row for each step of the selected run:\nepoch, parameters, gradient, learning rate and losses.",
    "py": "The selected run as a short loop in NumPy alone,\nwith its data: a reference solution.",
    "gdviz": "The data, all runs, the playhead and the view,\nin one file that opens on any machine.",
}


def render_image(request: ExportRequest) -> QImage:
    """Render the page of `request` at its playhead and zoom."""
    return request.build_page().render_image(request.document.playhead, request.zoom)


def copy_image(request: ExportRequest, tasks: TaskQueue) -> None:
    """Render `request` as a background task of `tasks` and copy the image to the clipboard."""

    def set_clipboard(image: QImage) -> str:
        QGuiApplication.clipboard().setImage(image)
        return "Copied the image."

    tasks.start_task("Rendering the image…", partial(render_image, request), set_clipboard)


def build_export_request(workspace: Workspace, files: FileController) -> ExportRequest:
    """Return a request for the displayed scene with default options; raise InputError if it is incomplete."""
    if not (
        workspace.results and workspace.results.is_complete and (workspace.is_up_to_date or workspace.error)
    ):
        state = "was stopped" if workspace.is_stopped else "is still being computed"
        raise InputError(f"The run {state}; it can be exported once it has ended.")
    scene = workspace.results.scene
    view = replace(
        workspace.view, selected=min(workspace.view.selected, len(scene.experiment.run_configs) - 1)
    )
    return ExportRequest(scene, replace(files.get_document(), experiment=scene.experiment, view=view))


class ExportDialog(QDialog):
    """The export dialog. It persists between uses to retain its settings."""

    def __init__(
        self, window: QWidget, workspace: Workspace, files: FileController, tasks: TaskQueue
    ) -> None:
        super().__init__(window, modal=True)
        self.setWindowTitle("Export")
        self._workspace, self._files, self._tasks, self._worker = workspace, files, tasks, Worker(self)
        self.format_picker = Picker(
            "Format",
            "The kind of file to write.",
            {name: file_format.label for name, file_format in FORMATS.items()},
        )
        self.format_picker.value_selected.connect(self._refresh_form)
        self.rows = {
            name: LabeledControl(option.label, self._create_editor(option), LABEL_WIDTH)
            for name, option in EXPORT_OPTIONS.items()
        }
        self.preview_label = make_label(role="muted", word_wrap=True)
        self.preview_label.setAccessibleName("Preview")
        self.preview_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.preview_label.setFixedSize(*PREVIEW_SIZE)
        self.size_label = make_label(role="note")
        self.copy_button = make_button("Copy", "Copy the image to the clipboard.", self._copy_image)
        self.export_button = make_button(
            "Export…", "Choose where to write the file.", self._write_file, "primary"
        )
        self.export_button.setDefault(True)
        form = QWidget(minimumWidth=270, maximumWidth=270)
        buttons = make_hbox(
            make_button("Close", "Write nothing.", self.reject), None, self.copy_button, self.export_button
        )
        form.setLayout(
            make_vbox(
                LabeledControl("Format", self.format_picker, LABEL_WIDTH),
                *self.rows.values(),
                make_hbox(None, self.size_label),
                None,
                buttons,
            )
        )
        self.setLayout(make_hbox(self.preview_label, form, spacing=16, margins=(14,) * 4))
        self.finished.connect(self._worker.cancel)
        for signal in (workspace.scene_changed, workspace.edited):
            signal.connect(self._handle_scene_change)

    def _create_editor(self, option: Option) -> Picker | TextField:
        if isinstance(option, Choice):
            picker = Picker(option.label, option.help, option.labels)
            picker.value_selected.connect(self._refresh_form)
            return picker
        field = TextField(accepts_spaces=option in LABEL_OPTIONS)
        set_description(field, option.label, option.help)
        field.setText(option.format_value(option.default))
        field.setPlaceholderText("as on screen" if option in LABEL_OPTIONS else "")
        field.textEdited.connect(self._refresh_form)
        return field

    def show_dialog(self) -> None:
        """Show the dialog, with the step field initialized from the playhead."""
        scene = self._workspace.scene
        series = self._workspace.selected_series
        step_editor = self.rows["step"].editor
        if scene and isinstance(step_editor, TextField):
            playhead = self._files.get_document().playhead
            # Every run opens at step 0, which is rarely the step to export.
            current_step = (
                min(
                    round(series.convert_time_to_steps(playhead, self._workspace.view.align)),
                    series.run.steps,
                )
                if series
                else 0
            )
            step_editor.setText(
                str(current_step)
                if current_step and playhead < scene.get_duration(self._workspace.view.align)
                else ""
            )
            step_editor.setPlaceholderText("the last")
            self.show()
            self._refresh_form()

    def _handle_scene_change(self) -> None:
        if self.isVisible():
            self._refresh_form()

    def _build_request(self) -> ExportRequest:
        request = build_export_request(self._workspace, self._files)
        extension = self.format_picker.value
        if extension == "gdviz":  # as with Save, include edits made since the last successful run
            request = replace(request, document=self._files.get_document())
        values: dict[str, Any] = {}
        for option in FORMATS[extension].options:
            editor = self.rows[option.name].editor
            raw_value = editor.value if isinstance(editor, Picker) else editor.text().strip()  # type: ignore[attr-defined]
            values[option.name] = parse_typed_value(option, raw_value) if raw_value else None
        return ExportRequest.from_options(
            request.scene, request.document, extension, parse_export_options(extension, values)[0]
        )

    def _update_plot_choices(self) -> None:
        scene, picker = self._workspace.scene, self.rows[PLOT.name].editor
        if scene and isinstance(picker, Picker):
            current_plot, available_plots = picker.value, {PLOT.default, *get_available_plots(scene)}
            picker.set_choices({name: text for name, text in PLOT.labels.items() if name in available_plots})
            picker.show_value(current_plot if current_plot in available_plots else PLOT.default)

    def _refresh_form(self) -> None:
        self._update_plot_choices()
        file_format = FORMATS[self.format_picker.value]
        for name, option_row in self.rows.items():
            option_row.setVisible(EXPORT_OPTIONS[name] in file_format.options)
            option_row.show_error("")
        self.copy_button.setVisible(file_format.is_rendered and STEP in file_format.options)
        try:
            request = self._build_request()
        except InputError as error:
            if error.option in self.rows:
                self.rows[error.option].show_error(str(error))
            else:
                self._worker.cancel()
                self._show_error(error)
            request = None
        self.export_button.setEnabled(request is not None)
        self.copy_button.setEnabled(request is not None)
        self.size_label.setText("")
        if request and file_format.is_rendered:
            self.size_label.setText(
                "{:,} × {:,} pixels".format(*(round(side * request.zoom) for side in request.size))
            )
            scale = min(
                available_size / side for available_size, side in zip(PREVIEW_SIZE, request.size, strict=True)
            )
            preview_request = replace(request, zoom=scale * self.devicePixelRatioF())
            self._worker.submit(lambda: [render_image(preview_request)], self._show_preview, self._show_error)
        elif request:
            self._worker.cancel()
            self.preview_label.setText(FORMAT_DESCRIPTIONS.get(self.format_picker.value, ""))

    def _show_preview(self, image: QImage) -> None:
        image.setDevicePixelRatio(self.devicePixelRatioF())
        self.preview_label.setPixmap(QPixmap.fromImage(image))

    def _show_error(self, error: InputError) -> None:
        self.preview_label.setText(str(error))

    def _copy_image(self) -> None:
        request = self._build_request()
        copy_image(
            replace(request, zoom=min(request.zoom, MAX_CLIPBOARD_SIDE / max(request.size))), self._tasks
        )
        self.accept()

    def _write_file(self) -> None:
        request, extension = self._build_request(), self.format_picker.value
        if path := self._files.prompt_save_path(
            "Export", self._files.suggest_file_name(f".{extension}"), FORMATS[extension].label
        ):
            self._tasks.start_task(
                f"Writing {path.name}…", partial(export_scene, request, path), lambda _: f"Wrote {path.name}."
            )
            self.accept()
