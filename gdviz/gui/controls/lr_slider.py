"""A logarithmic learning-rate slider with the stability limit marked."""

import math

from PySide6.QtWidgets import QWidget

from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import make_button, make_hbox, make_label, make_vbox, set_description
from gdviz.gui.widgets.slider import Slider
from gdviz.gui.widgets.style import Appearance
from gdviz.utils.formatting import format_number, round_down
from gdviz.utils.option_types import AUTO

DECADES_BELOW, DECADES_ABOVE = 3.2, 0.8  # slider range around the stability limit
LIMIT_TOOLTIP = (
    "Full-batch gradient descent diverges above this learning rate. Smaller batches can diverge sooner."
)


class LearningRateSlider(Slider):
    """A log-scale slider that sets the learning rate of the selected run."""

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__(
            "Learning rate slider",
            "Logarithmic: each quarter multiplies the learning rate by ten.",
            appearance,
            800,
        )
        self._workspace, self._undo_group = workspace, object()
        self._log_range = (-4.0, 0.0)  # log10 of the slider's endpoints
        self.actionTriggered.connect(self._handle_slide)
        self.sliderPressed.connect(self._begin_undo_group)
        for signal in (workspace.scene_changed, workspace.edited, workspace.view_changed):
            signal.connect(self._refresh_position)

    def _begin_undo_group(self) -> None:
        self._undo_group = object()

    def _handle_slide(self) -> None:
        low, high = self._log_range
        lr = float(f"{10 ** (low + self.fraction * (high - low)):.2g}")
        self._workspace.set_options({"lr": lr}, self._undo_group)

    def _refresh_position(self) -> None:
        if (series := self._workspace.current_series) is None:
            self.set_limit(None)
            return
        if not self._workspace.is_up_to_date:  # the handle's value is newer than the run's
            return
        log_lr, limit = math.log10(series.run.config.lr), series.run.lr_limit
        if not self.isSliderDown():
            is_in_range = self._log_range[0] - 0.03 <= log_lr <= self._log_range[1] + 0.03
            if limit:
                self._log_range = math.log10(limit) - DECADES_BELOW, math.log10(limit) + DECADES_ABOVE
            elif self._workspace.get_value("lr") == AUTO or not is_in_range:
                self._log_range = log_lr - 2, log_lr + 2
        low, high = self._log_range
        self.set_fraction((log_lr - low) / (high - low))
        self.set_limit(
            (math.log10(limit) - low) / (high - low) if limit and self._workspace.view.answers else None
        )


class LearningRateControls(QWidget):
    """The learning-rate slider, the stability limit label, and the Auto and Fastest buttons."""

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__()
        self._workspace = workspace
        self.slider = LearningRateSlider(workspace, appearance)
        self.limit_label = make_label(role="note")
        set_description(self.limit_label, "Stability limit", LIMIT_TOOLTIP)
        self.auto_button = make_button(
            "Auto",
            "Choose a learning rate that converges slowly enough to watch.",
            self._use_auto_lr,
            "small-link",
        )
        self.fastest_button = make_button(
            "Fastest",
            "Use the learning rate at which full-batch gradient descent converges fastest.",
            self._use_optimal_lr,
            "small-link",
        )
        self._batch_note = make_label("smaller batches can diverge sooner", "note")
        button_row = make_hbox(self.auto_button, self.fastest_button, None, self.limit_label, spacing=2)
        self.setLayout(make_vbox(self.slider, button_row, make_hbox(None, self._batch_note), spacing=0))
        self._batch_note.hide()
        for signal in (workspace.scene_changed, workspace.edited, workspace.view_changed):
            signal.connect(self._refresh_controls)

    def _use_auto_lr(self) -> None:
        self._workspace.set_options({"lr": AUTO})

    def _use_optimal_lr(self) -> None:
        if (summary := self._workspace.run_summary) and summary.optimal_lr:
            self._workspace.set_options({"lr": summary.optimal_lr})

    def _refresh_controls(self) -> None:
        series = self._workspace.current_series
        limit = series.run.lr_limit if series and self._workspace.view.answers else None
        self.limit_label.setText(f"full-batch limit {format_number(round_down(limit, 3))}" if limit else "")
        self._batch_note.setVisible(bool(series and limit and not series.run.batches.is_full))
        self.fastest_button.setVisible(bool(series and limit and not series.run.batches.is_noisy))
        self.auto_button.setEnabled(self._workspace.get_value("lr") != AUTO)
