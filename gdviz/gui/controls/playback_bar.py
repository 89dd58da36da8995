"""The playback bar."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QWidget

from gdviz.gui.controls.predictor import PredictionWidget
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import Picker, Readout, make_button, make_hbox, make_vbox
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.flow_layout import FlowLayout
from gdviz.gui.widgets.readouts import (
    PARAMETER_KEYS,
    READOUT_KEYS,
    LabeledReadout,
    format_readouts,
    get_readout_names,
)
from gdviz.gui.widgets.slider import Slider
from gdviz.gui.widgets.style import Appearance
from gdviz.objectives.capabilities import Predictor
from gdviz.plots.scene.time_mapping import compute_eased_playhead, compute_time_fraction

SPEEDS = (0.5, 1, 2, 5, 10, 30, 100, 1000, 10_000, 100_000, 1_000_000)
MIN_TIMELINE_WIDTH, CONTROL_GAP = 200, 6  # pixels
EPOCH_TOOLTIP = "Advance to the end of this epoch (Shift+→)."


@guard_overrides
class PlaybackBar(QWidget):
    """Play, step and scrub controls, with readouts of the selected run at the playhead."""

    def __init__(self, workspace: Workspace, playback: Playback, appearance: Appearance) -> None:
        super().__init__()
        self._workspace, self._playback, self._appearance = workspace, playback, appearance
        self._is_narrow = False
        self.buttons = {
            "restart": _make_icon_button(
                "Restart", "Go back to step 0 (Home).", lambda: playback.seek_to_step(0)
            ),
            "back": _make_icon_button(
                "Step back", "Go back one step (←).", lambda: playback.move_by(steps=-1)
            ),
            "play": _make_icon_button("Play", "Play or pause (Space).", playback.toggle_playing, "play"),
            "forward": _make_icon_button(
                "Step forward", "Take one step (→).", lambda: playback.move_by(steps=1)
            ),
        }
        self.epoch_button = make_button("+1 epoch", EPOCH_TOOLTIP, lambda: playback.move_by(epochs=1), "chip")
        self.timeline = Slider("Timeline", "Drag to move through the run.", appearance, 100_000)
        self.timeline.actionTriggered.connect(self._handle_scrub)
        self.log_time_button = make_button(
            "log",
            "Use a logarithmic step axis on the timeline and the loss plot.",
            self._toggle_log_time,
            "chip",
        )
        self.log_time_button.setCheckable(True)
        self.position_readout = Readout("Step and epoch", "step 0", Qt.AlignmentFlag.AlignRight)
        self.position_readout.setObjectName("muted")
        speeds: dict[object, str] = {None: "Auto speed"} | {
            speed: f"{speed:,} step{'s' * (speed != 1)}/s" if speed < 10_000 else f"{speed:,} /s"
            for speed in SPEEDS
        }
        self.speed_picker = Picker(
            "Speed", "Auto starts slowly and accelerates, so that any run plays in a few seconds.", speeds
        )
        self.speed_picker.setFixedWidth(128)
        self.speed_picker.value_selected.connect(self._set_speed)
        self.readouts, self.predictor = {key: LabeledReadout() for key in READOUT_KEYS}, PredictionWidget()
        controls = make_hbox(
            *self.buttons.values(),
            self.epoch_button,
            self.timeline,
            self.log_time_button,
            self.position_readout,
            self.speed_picker,
        )
        controls.setStretchFactor(self.timeline, 1)
        readouts = FlowLayout(*self.readouts.values(), self.predictor, spacing=10, right_align_last=True)
        self.setLayout(make_vbox(controls, make_vbox(readouts, margins=(8, 0, 0, 0)), spacing=2))
        for signal in (playback.playing_changed, appearance.changed):
            signal.connect(self._draw_icons)
        for signal in (workspace.scene_changed, workspace.view_changed, appearance.changed):
            signal.connect(self._show_run)
        playback.playhead_moved.connect(self._show_snapshot)
        self._draw_icons()
        self._show_run()

    def _set_speed(self, speed: float | None) -> None:
        self._playback.speed = speed

    def _toggle_log_time(self) -> None:
        self._workspace.set_view(log_time=self.log_time_button.isChecked())

    def _draw_icons(self) -> None:
        is_playing = self._playback.is_playing
        for name, control in self.buttons.items():
            icon_name = "pause" if name == "play" and is_playing else name
            control.setIcon(self._appearance.load_icon(icon_name, "on_accent" if name == "play" else "text"))
        self.buttons["play"].setAccessibleName("Pause" if is_playing else "Play")

    def _get_step_duration(self) -> float:
        scene = self._workspace.scene
        return scene.get_step_duration(self._workspace.view.align) if scene else 1.0

    def _handle_scrub(self) -> None:
        fraction, duration = self.timeline.fraction, self._playback.duration
        self._playback.seek_to_step(
            compute_eased_playhead(fraction, duration, self._get_step_duration())
            if self.log_time_button.isChecked()
            else fraction * duration
        )

    def _show_run(self) -> None:
        scene, series = self._workspace.scene, self._workspace.selected_series
        names = get_readout_names(series.run) if series else {}
        descriptions = (
            dict(zip(PARAMETER_KEYS, series.run.objective.parameter_names, strict=False)) if series else {}
        )
        for key, readout in self.readouts.items():
            readout.show_name(names.get(key, ""), descriptions.get(key, ""))
        dataset = scene.dataset if scene and series else None
        self.predictor.setVisible(dataset is not None and self._appearance.zoom == 1)
        if dataset is not None:
            self.predictor.show_data(dataset)
        self.log_time_button.setChecked(bool(self._workspace.resolved_view.log_time))
        self._update_compact_layout()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self._update_compact_layout()

    def _update_compact_layout(self) -> None:
        """Hide the epoch button and shorten the position text if the timeline would be too narrow."""
        scene, series, view = self._workspace.scene, self._workspace.selected_series, self._workspace.view
        longest_position = (
            scene.format_position(view, scene.get_duration(view.align)) if scene and series else ""
        )
        buttons = (*self.buttons.values(), self.epoch_button, self.log_time_button)
        used_width = (
            sum(control.sizeHint().width() + CONTROL_GAP for control in buttons) + self.speed_picker.width()
        )
        available_width = (
            self.width()
            - used_width
            - self.position_readout.fontMetrics().horizontalAdvance(longest_position)
        )
        self._is_narrow = available_width < MIN_TIMELINE_WIDTH
        self.epoch_button.setVisible(
            bool(series and series.run.batches.steps_per_epoch > 1 and not self._is_narrow)
        )
        self.position_readout.reserve_width(self._shorten_position(longest_position))
        self._show_snapshot()

    def _shorten_position(self, position: str) -> str:
        """Return `position`; in the narrow layout, only the part in the timeline's unit."""
        parts = position.split(" · ")
        return parts[0 if self._workspace.view.align == "steps" else -1] if self._is_narrow else position

    def _show_snapshot(self) -> None:
        snapshot = self._playback.snapshot
        series = self._workspace.selected_series
        duration = self._playback.duration
        if snapshot is None or series is None or series not in snapshot.steps:
            self.position_readout.show_text("")
            self.timeline.set_fraction(0)
            return
        is_log_time = self.log_time_button.isChecked()
        self.timeline.set_fraction(
            compute_time_fraction(snapshot.playhead, duration, self._get_step_duration())
            if is_log_time
            else snapshot.playhead / (duration or 1)
        )
        self.position_readout.show_text(
            self._shorten_position(snapshot.scene.format_position(self._workspace.view, snapshot.playhead))
        )
        texts = format_readouts(series.run, snapshot.metrics) if snapshot.metrics else {}
        for key, readout in self.readouts.items():
            readout.readout.show_text(texts.get(key, ""))
        if snapshot.scene.dataset is not None and isinstance(objective := series.run.objective, Predictor):
            point = snapshot.metrics.point if snapshot.metrics else None
            self.predictor.show_model(snapshot.scene.dataset, objective, point)


def _make_icon_button(
    name: str, tooltip: str, on_click: Callable[[], None], role: str = "icon"
) -> QPushButton:
    icon_button = make_button("", tooltip, on_click, role)
    icon_button.setAccessibleName(name)
    icon_button.setIconSize(QSize(20, 20))
    return icon_button
