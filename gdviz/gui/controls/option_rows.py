"""Editor rows generated from option declarations."""

from collections.abc import Callable
from typing import Any

from gdviz.experiment.options import MAX_COLUMNS
from gdviz.gui.controls.option_state import get_option_changes, get_option_state
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import ARROW_WIDTH, Picker, SegmentedControl, set_description
from gdviz.gui.widgets.column_picker import ColumnPicker
from gdviz.gui.widgets.fields import LABEL_WIDTH, LabeledControl, TextField
from gdviz.gui.widgets.number_parser import parse_typed_value
from gdviz.gui.widgets.slider import Slider
from gdviz.gui.widgets.style import Appearance
from gdviz.models.common.polynomials import count_terms
from gdviz.objectives.formula import parse_formula
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import AUTO, Choice, Number, Option, Switch

DATA_DEPENDENT_CHOICES = {"y", "holdout", "encoding"}
LABEL_WIDTHS = {"method": 0, "formula": 60}
LABEL_GAP = 6  # pixels
LABEL_STRETCH = 1000  # far above the editor's, so that the label reaches its maximum width first
MAX_SLIDER_DEGREE = 15  # higher degrees can be typed


def _create_editor(option: Option) -> SegmentedControl | Picker | TextField:
    if option.name == "x":
        return ColumnPicker(option.label, option.help)
    if isinstance(option, Switch):
        return SegmentedControl(option.label, {"yes": "Yes", "no": "No"}, option.help)
    if isinstance(option, Choice) and option.name == "method":
        return SegmentedControl(option.label, option.labels, option.help)
    if isinstance(option, Choice) or option.name in DATA_DEPENDENT_CHOICES:
        return Picker(option.label, option.help)
    return TextField(accepts_spaces=not isinstance(option, Number))


def _format_value(option: Option, value: Any) -> str:
    """Return `value` as text, with thousands separators in integers other than the seed."""
    return f"{value:,}" if isinstance(value, int) and option.name != "seed" else option.format_value(value)


class OptionRow(LabeledControl):
    """A labeled editor bound to one option of the workspace."""

    def __init__(self, workspace: Workspace, option: Option, label_width: int | None = None) -> None:
        editor = _create_editor(option)
        if label_width is None:
            label_width = LABEL_WIDTHS.get(option.name, LABEL_WIDTH)
        super().__init__(option.label, editor, label_width)
        self._label_width = label_width
        self.row_layout.setStretch(0, LABEL_STRETCH)
        self._workspace, self.option = workspace, option
        self._undo_group = object()
        self.on_choice: Callable[[Any], None] = self._set_value
        if isinstance(editor, TextField):
            editor.typing_paused.connect(self._try_apply_text)
            editor.text_committed.connect(self._commit_text)
        else:
            editor.value_selected.connect(self._handle_choice)

    def _handle_choice(self, value: Any) -> None:
        self.on_choice(value)

    def _set_value(self, value: Any, undo_group: object = None) -> None:
        self._workspace.set_options(
            get_option_changes(self._workspace.experiment, self.option.name, value), undo_group
        )

    def _try_apply_text(self, text: str) -> None:
        """Apply `text` if it is valid; incomplete input is not reported as an error."""
        try:
            value = parse_typed_value(self.option, text)
            if self.option.name == "formula":
                parse_formula(text)
        except InputError:
            return
        self._set_value(value, self._undo_group)

    def _commit_text(self, text: str) -> None:
        is_cleared = not text.strip() and self.option.name != "formula"
        default = AUTO if self.option.default == AUTO else None
        try:
            value = default if is_cleared else parse_typed_value(self.option, text)
        except InputError as error:
            self._workspace.report_error(error)
        else:
            self._set_value(value, self._undo_group)
        self._undo_group = object()

    def refresh_editor(self) -> None:
        """Update the label and editor from the option's current state."""
        state, editor = get_option_state(self._workspace, self.option.name), self.editor
        self.option, value = state.option, state.value
        self.label.setText(self.option.label)
        set_description(editor, self.option.label, self.option.help)
        if isinstance(editor, TextField):
            hints = filter(None, (AUTO if value == AUTO else "", state.resolved_text))
            editor.setPlaceholderText(": ".join(hints) or "none")
            if not self.error_label.isVisibleTo(self):
                editor.show_text("" if value == AUTO else _format_value(self.option, value))
        elif isinstance(editor, ColumnPicker):
            allow_multiple = (
                self._workspace.experiment.model.supports_multiple_features and len(state.choices) > 2
            )
            editor.show_columns(state.choices, value, allow_multiple)
        elif isinstance(editor, Picker):
            editor.set_choices(state.choices)
            editor.show_value(value)
        elif isinstance(editor, SegmentedControl):
            editor.show_value(self.option.format_value(value))
        self.fit_label()

    def fit_label(self) -> None:
        """Keep the label at its default width unless its own text or the selected choice needs more."""
        if not self._label_width:
            return
        text_width = self.label.fontMetrics().horizontalAdvance(self.label.text()) + LABEL_GAP
        self.label.setMinimumWidth(text_width)
        self.label.setMaximumWidth(max(text_width, self._label_width))
        if isinstance(self.option, Choice) and isinstance(self.editor, Picker):
            choice_width = self.editor.fontMetrics().horizontalAdvance(self.editor.currentText())
            self.editor.setMinimumWidth(choice_width + ARROW_WIDTH + 1)  # text widths are rounded


class DegreeRow(OptionRow):
    """The degree field, preceded by a slider that applies its value while dragged."""

    def __init__(self, workspace: Workspace, option: Option, appearance: Appearance) -> None:
        super().__init__(workspace, option)
        self.slider = Slider("Degree slider", option.help, appearance, MAX_SLIDER_DEGREE - 1)
        self.slider.setPageStep(1)
        self.slider.actionTriggered.connect(self._handle_slide)
        self.slider.sliderReleased.connect(self._end_undo_group)
        self.editor.setFixedWidth(34)
        self.row_layout.insertWidget(1, self.slider, stretch=1)

    def _handle_slide(self) -> None:
        self._set_value(self.slider.sliderPosition() + 1, self._undo_group)

    def _end_undo_group(self) -> None:
        self._undo_group = object()

    def refresh_editor(self) -> None:
        super().refresh_editor()
        scene, degree = self._workspace.scene, self._workspace.get_value("degree")
        feature_count = len(scene.dataset.feature_names) if scene and scene.dataset is not None else 1
        max_degree = sum(
            count_terms(feature_count, index + 1) <= MAX_COLUMNS for index in range(MAX_SLIDER_DEGREE)
        )
        if not self.slider.isSliderDown():
            self.slider.setMaximum(max(max_degree, degree, 2) - 1)
            self.slider.setValue(degree - 1)
