"""The sidebar of option controls. Inapplicable options are hidden; advanced ones collapse under More."""

from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLayout, QMenu, QScrollArea, QVBoxLayout, QWidget

from gdviz.experiment.options import OPTIONS, SETTINGS, collect_settings
from gdviz.gui.controls.lr_slider import LearningRateControls
from gdviz.gui.controls.option_rows import DegreeRow, OptionRow
from gdviz.gui.controls.option_state import get_current_objective
from gdviz.gui.controls.run_list import RunsList
from gdviz.gui.controls.sources import get_source, get_source_choices, with_source
from gdviz.gui.controls.summary import DataSummary
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import Picker, make_button, make_hbox, make_label, make_vbox
from gdviz.gui.widgets.fields import LabeledControl
from gdviz.gui.widgets.style import Appearance
from gdviz.models.common.losses import LOSSES
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.utils.formatting import format_count

SIDEBAR_WIDTH = 282
# The options of each section, in order. All others are advanced and appear under More.
DATA_OPTIONS = ("formula", *collect_settings(LANDSCAPES), "x", "y", "holdout", "scale")
MODEL_OPTIONS = ("model", "layers", "activation", "degree", "loss", *collect_settings(LOSSES))
OPTIONS_BEFORE_LR = ("method", "batch_size", "optimizer", "lr")
OPTIONS_AFTER_LR = (
    *(name for name in collect_settings(OPTIMIZERS) if name != "eps"),
    "schedule",
    *collect_settings(SCHEDULES),
    "epochs",
)
BASIC_OPTIONS = {*DATA_OPTIONS, *MODEL_OPTIONS, *OPTIONS_BEFORE_LR, *OPTIONS_AFTER_LR}


class Sidebar(QScrollArea):
    """The scrollable panel of data, model and run controls."""

    open_requested = Signal()
    sheet_selected = Signal(object)
    encoding_selected = Signal(object)

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__(widgetResizable=True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedWidth(SIDEBAR_WIDTH)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._workspace = workspace
        self.degree_row = DegreeRow(workspace, OPTIONS["degree"], appearance)
        self.rows = {
            name: self.degree_row if name == "degree" else OptionRow(workspace, option)
            for name, option in (OPTIONS | SETTINGS).items()
            if name not in ("sample", "landscape", "path")  # set by the source picker, or by external steps
        }
        self.rows["encoding"].on_choice = self.encoding_selected.emit  # the file must be reloaded
        self.source_picker = Picker("Source", "The data or the function to minimise.")
        self.source_picker.value_selected.connect(self._select_source)
        self.sheet_picker = Picker("Sheet", "The sheet of the workbook to read.")
        self.sheet_picker.value_selected.connect(self.sheet_selected)
        self._sheet_row = LabeledControl("Sheet", self.sheet_picker)
        self.note_label = make_label(role="note", word_wrap=True)
        self.parameter_count_label = make_label(role="note")
        self.summary = DataSummary(workspace)
        self.runs_list = RunsList(workspace, appearance)
        self.lr_controls = LearningRateControls(workspace, appearance)
        self.compare_button = make_button("+ Compare", "Add a run, or set up a comparison.", role="link")
        self.compare_button.setMenu(QMenu(self.compare_button))
        self.more_button = make_button("▸ More", "Options that are needed less often.", role="link")
        self.more_button.setCheckable(True)
        self.more_button.toggled.connect(self._refresh_rows)
        self._model_heading = _make_heading("Model")
        page = QWidget()
        page.setLayout(self._build_layout())
        self.setWidget(page)
        for signal in (workspace.edited, workspace.error_changed, workspace.project_changed):
            signal.connect(self._refresh_rows)
        workspace.scene_changed.connect(self._show_scene)
        workspace.results_changed.connect(self.summary.refresh_labels)
        self._refresh_rows()

    def _build_layout(self) -> QVBoxLayout:
        def get_rows(*names: str) -> list[QWidget]:
            return [self.rows[name] for name in names if name in self.rows]

        open_button = make_button(
            "Open…", "Open a table or a saved experiment.", self.open_requested.emit, "link"
        )
        items: list[QWidget | QLayout | None] = [
            _make_heading("Data", open_button, top=0),
            LabeledControl("Source", self.source_picker),
            self._sheet_row,
            self.note_label,
            *get_rows("encoding", *DATA_OPTIONS),
            self.summary,
            self._model_heading,
            *get_rows(*MODEL_OPTIONS),
            self.parameter_count_label,
            _make_heading("Runs", self.compare_button),
            self.runs_list,
            *get_rows(*OPTIONS_BEFORE_LR),
            self.lr_controls,
            *get_rows(*OPTIONS_AFTER_LR),
            make_hbox(self.more_button, None),
            *(
                option_row
                for name, option_row in self.rows.items()
                if name not in {*BASIC_OPTIONS, "encoding"}
            ),
        ]
        return make_vbox(*items, None, spacing=5, margins=(12, 10, 10, 8))

    def _select_source(self, source: Any) -> None:
        self._workspace.edit_experiment(lambda experiment: with_source(experiment, source))

    def _is_applicable(self, name: str) -> bool:
        experiment = self._workspace.experiment
        if name == "encoding":  # pasted cells and workbooks have no encoding
            return bool(experiment.table and experiment.table.path and not experiment.table.sheets)
        return experiment.is_applicable(name, self._workspace.view.selected)

    def _is_collapsed(self, name: str) -> bool:
        """Return whether option `name` is hidden under More.

        An explicitly set option stays visible, since it affects the result.
        """
        workspace = self._workspace
        experiment, error = workspace.experiment, workspace.error
        is_explicit = name in experiment.get_explicit_options(workspace.view.selected) and name != "start"
        if self.more_button.isChecked() or is_explicit or (error and error.option == name):
            return False
        if name == "encoding":
            return not (experiment.table and experiment.table.guessed_encoding)
        if name == "degree":  # not useful for a network, and clutter for a single-feature linear fit
            dataset = workspace.scene.dataset if workspace.scene else None
            has_features = dataset is not None and len(dataset.feature_names) > 1
            return workspace.get_value(name) == 1 and (self._is_applicable("layers") or not has_features)
        if name == "l2":
            return bool(workspace.get_value("degree") == 1 and not workspace.get_value(name))
        return name not in BASIC_OPTIONS

    def can_show_error(self) -> bool:
        """Return whether the current error belongs to an applicable control that can display it."""
        name = self._workspace.error and self._workspace.error.option
        return name in self.rows and self._is_applicable(str(name))

    def _refresh_rows(self) -> None:
        experiment, error = self._workspace.experiment, self._workspace.error
        self.source_picker.set_choices(get_source_choices(experiment))
        self.source_picker.show_value(get_source(experiment))
        table = experiment.table
        self.note_label.setText(table.note if table else "")
        self.note_label.setVisible(bool(self.note_label.text()))
        sheets = table.sheets if table else ()
        self._sheet_row.setVisible(len(sheets) > 1)
        self.sheet_picker.set_choices({sheet: sheet for sheet in sheets})
        self.sheet_picker.show_value(table and table.sheet)
        self._model_heading.setVisible(experiment.has_data)
        self.lr_controls.setVisible(self._is_applicable("lr"))
        self.more_button.setText(f"{'▾' if self.more_button.isChecked() else '▸'} More")
        for name, option_row in self.rows.items():
            option_row.show_error(str(error) if error and error.option == name else "")
            self._show_row(name)
        self._show_counts()
        if error and error.option and self.can_show_error():
            self.ensureWidgetVisible(self.rows[error.option], 0, 60)

    def _show_row(self, name: str) -> None:
        self.rows[name].setVisible(not self._is_collapsed(name) and self._is_applicable(name))
        if not self.rows[name].isHidden():
            self.rows[name].refresh_editor()

    def _show_scene(self) -> None:
        for name in ("x", "y", "scale", "degree", "loss", "lr", "epochs", "start"):
            self._show_row(name)
        self._show_counts()

    def _show_counts(self) -> None:
        self.summary.refresh_labels()
        objective = get_current_objective(self._workspace)
        count = objective.parameter_count if objective else 0
        self.parameter_count_label.setText(format_count(count, "parameter") if count > 2 else "")
        self.parameter_count_label.setVisible(bool(self.parameter_count_label.text()))


def _make_heading(text: str, *tools: QWidget, top: int = 8) -> QWidget:
    heading = QWidget()
    heading.setLayout(make_hbox(make_label(text, "heading"), None, *tools, margins=(0, top, 0, 0)))
    return heading
