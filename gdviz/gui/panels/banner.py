"""The status banner below the plots."""

import re
from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QRect, Qt, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QProgressBar, QSizePolicy

from gdviz.analysis.diagnostics.diagnosis import Diagnosis, Status
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import (
    BUSY_DELAY_MS,
    escape_mnemonics,
    make_button,
    make_hbox,
    make_label,
    set_description,
    set_style_property,
)
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.optimizers import OPTIMIZERS
from gdviz.plots.scene.scene import Scene
from gdviz.utils.formatting import format_count

SEVERITIES = {
    Status.CONVERGED: "success",
    Status.DIVERGED: "error",
    Status.STEP_LIMIT: "",
    Status.NO_MINIMUM: "",
    Status.EARLY_STOPPED: "",
}
MIN_HEIGHT, MAX_HEIGHT = 42, 160
PREPARING_MESSAGE = "The first use of a model, loss or optimizer compiles it, which takes a few seconds."
MINUS_PATTERN = re.compile(r"(?:(?<=[ (])|(?<=\de))-(?=\d)")  # a hyphen used as a minus sign
STALE_RESULTS_NOTE = " The plots show the last valid run."


class StatusMessage(NamedTuple):
    """The content of the banner."""

    heading: str
    message: str
    severity: str = ""
    progress: float | None = None  # fraction completed
    action: str = ""  # Cancel, Stop or Resume
    reveals_outcome: bool = False  # describes how the run ends
    next_message: str = ""  # the message to be shown next, for which height is reserved


@guard_overrides
class Banner(QFrame):
    """A banner that shows the diagnosis and its fix, an error, or progress."""

    def __init__(
        self,
        workspace: Workspace,
        playback: Playback,
        tasks: TaskQueue,
        is_error_shown_elsewhere: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._workspace, self._playback, self._tasks = workspace, playback, tasks
        self._is_error_shown_elsewhere = is_error_shown_elsewhere
        self._defers_diagnosis = self._is_at_end = False
        self._status_message = StatusMessage("", "")
        self.status_label, self.message_label = make_label(role="status"), make_label(word_wrap=True)
        self.status_label.setAccessibleName("Status")
        # Two lines are always reserved, so that the plots do not resize on every edit.
        self.message_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.fix_button = make_button(
            "", "Apply this change, which has been tried on this run.", self._apply_fix, "banner-button"
        )
        self.progress_bar = QProgressBar(textVisible=False)
        self.progress_bar.setFixedWidth(160)
        self.action_button = make_button("Cancel", "", self._run_action, "banner-button")
        widgets = (
            self.status_label,
            self.message_label,
            self.progress_bar,
            self.fix_button,
            self.action_button,
        )
        self.setLayout(layout := make_hbox(*widgets, spacing=10, margins=(12, 1, 6, 1)))
        layout.setStretch(1, 1)
        self.setFixedHeight(MIN_HEIGHT)
        policy = self.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.setSizePolicy(policy)
        self._delay_timer = QTimer(self, interval=BUSY_DELAY_MS, singleShot=True)
        self._delay_timer.timeout.connect(self.refresh_status)
        workspace.edited.connect(self._handle_edit)
        for signal in (workspace.results_changed, workspace.error_changed, tasks.changed):
            signal.connect(self.refresh_status)
        playback.playhead_moved.connect(self._handle_playhead_move)
        tasks.worker.progress_changed.connect(self._show_progress)
        self.refresh_status()

    def set_diagnosis_deferred(self, is_deferred: bool) -> None:
        """If `is_deferred`, hide the diagnosis until the run has been played to its end."""
        if is_deferred != self._defers_diagnosis:
            self._defers_diagnosis = is_deferred
            self.refresh_status()

    def _handle_edit(self) -> None:
        self.fix_button.setEnabled(self._workspace.fix is not None)
        self._delay_timer.start()
        if self._workspace.is_up_to_date:  # an undo has returned to the displayed runs
            self.refresh_status()

    def _handle_playhead_move(self) -> None:
        if self._is_at_end != self._playback.is_at_end:
            self._is_at_end = not self._is_at_end
            self.refresh_status()

    def _show_progress(self, fraction: float) -> None:
        self.progress_bar.setUpdatesEnabled(False)  # otherwise Qt repaints immediately, including the plots
        self.progress_bar.setValue(round(100 * fraction))
        self.progress_bar.setUpdatesEnabled(True)

    def _apply_fix(self) -> None:
        if fix := self._workspace.fix:
            self._workspace.set_options(fix.keywords)

    def _get_actions(self) -> dict[str, tuple[Callable[[], None], str]]:
        return {
            "Cancel": (self._tasks.cancel, "Stop this; nothing is changed."),
            "Stop": (self._workspace.stop_computation, "Stop computing, and keep the steps taken so far."),
            "Resume": (self._workspace.resume_computation, "Continue from where the runs were stopped."),
        }

    def _run_action(self) -> None:
        if self._status_message.action:
            self._get_actions()[self._status_message.action][0]()

    def refresh_status(self) -> None:
        """Update the banner from the current task, error or diagnosis."""
        workspace = self._workspace
        previous_message = self._status_message
        status_message = self._status_message = (
            self._get_priority_message() or self._get_run_message() or previous_message
        )
        set_style_property(self, "severity", status_message.severity)
        self.status_label.setText(
            status_message.heading + (":" if status_message.heading == "Problem" else ".")
        )
        self.message_label.setText(
            MINUS_PATTERN.sub("−", status_message.message)
            if status_message.reveals_outcome
            else status_message.message
        )
        set_description(self.message_label, "Diagnosis", status_message.message)
        self.progress_bar.setVisible(status_message.progress is not None)
        if status_message != previous_message:  # a task then reports its own progress
            self._show_progress(status_message.progress or 0)
        self.action_button.setVisible(bool(status_message.action))
        if status_message.action:
            self.action_button.setText(status_message.action)
            set_description(
                self.action_button, status_message.action, self._get_actions()[status_message.action][1]
            )
        fix = workspace.fix if status_message.reveals_outcome else None
        self._show_fix(fix.label if fix else "", workspace.is_fix_pending and self._delay_timer.isActive())
        if self.parent():
            has_played = self._is_at_end and self._playback.duration > 0
            self.setHidden(self._defers_diagnosis and status_message.reveals_outcome and not has_played)
        self._update_height()

    def _get_priority_message(self) -> StatusMessage | None:
        """Return the task or error message that takes priority over the run's status, or None."""
        workspace, tasks = self._workspace, self._tasks
        if tasks.description:
            return StatusMessage("Working", tasks.description, progress=0, action="Cancel")
        if tasks.result_message:
            return StatusMessage(tasks.heading, tasks.result_message)
        if workspace.error:
            is_stale = self._is_error_shown_elsewhere() and workspace.current_series
            return StatusMessage(
                "Problem", f"{workspace.error}{STALE_RESULTS_NOTE if is_stale else ''}", "error"
            )
        return None

    def _get_run_message(self) -> StatusMessage | None:
        """Return the status of the runs, or None if still computing within `BUSY_DELAY_MS` of an edit."""
        workspace = self._workspace
        results = workspace.results if workspace.is_up_to_date else None
        if results and results.insufficient_data_message:
            return StatusMessage(
                "Add points", f"{results.insufficient_data_message} Click on the data plot to add one."
            )
        if results and workspace.run_summary:
            return self._build_diagnosis_message(workspace.run_summary.diagnosis)
        if workspace.is_stopped:
            stop_text = f"After {_get_step_progress(results.scene)[1]}." if results else "No step was taken."
            return StatusMessage(
                "Stopped",
                stop_text + (STALE_RESULTS_NOTE if workspace.selected_series and not results else ""),
                action="Resume",
            )
        if self._delay_timer.isActive() and workspace.results and not workspace.is_waiting:
            return None
        if results is None:
            return StatusMessage(
                "Preparing", self._describe_wait(), action="Stop" if workspace.worker.is_busy else ""
            )
        fraction, progress_text = _get_step_progress(results.scene)
        return StatusMessage(
            "Training" if fraction < 1 else "Diagnosing",
            f"{progress_text}.",
            progress=fraction,
            action="Stop",
        )

    def _describe_wait(self) -> str:
        workspace, experiment = self._workspace, self._workspace.experiment
        if not workspace.history.is_initialized:
            return ""
        optimizer = OPTIMIZERS[workspace.get_value("optimizer")].label
        if experiment.objective is not None:  # it is not compiled
            return f"Your objective, optimizer {optimizer}."
        model = experiment.model.label if experiment.has_data else "Formula"
        return f"{model}, optimizer {optimizer}. {PREPARING_MESSAGE}"

    def _build_diagnosis_message(self, diagnosis: Diagnosis) -> StatusMessage:
        experiment, fix = self._workspace.experiment, self._workspace.fix
        name = (
            f"{experiment.get_run_name(self._workspace.view.selected)}: "
            if len(experiment.run_configs) > 1
            else ""
        )
        advice = f" {fix.advice}" if fix and not fix.is_convergent else ""
        past_text, forecast_text = (name + text + advice for text in (diagnosis.message, diagnosis.forecast))
        severity = "warning" if diagnosis.overfit else SEVERITIES.get(diagnosis.status, "warning")
        if self._is_at_end or self._defers_diagnosis:
            return StatusMessage(
                diagnosis.heading, past_text, severity, reveals_outcome=True, next_message=forecast_text
            )
        severity = "info" if severity == "success" else severity
        return StatusMessage(
            diagnosis.forecast_heading, forecast_text, severity, reveals_outcome=True, next_message=past_text
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_height()

    def _update_height(self) -> None:
        if layout := self.layout():
            layout.activate()
        text_rect, metrics = QRect(0, 0, self.message_label.width(), 0), self.message_label.fontMetrics()
        next_height = metrics.boundingRect(
            text_rect, Qt.TextFlag.TextWordWrap, self._status_message.next_message
        ).height()
        required_height = max(self.message_label.heightForWidth(text_rect.width()), next_height)
        self.setFixedHeight(min(max(required_height + 8, MIN_HEIGHT), MAX_HEIGHT))

    def _show_fix(self, fix_label: str, is_pending: bool) -> None:
        self.fix_button.setEnabled(bool(fix_label))
        if fix_label or not is_pending:
            self.fix_button.setVisible(bool(fix_label))
            width_fraction = self.fix_button.fontMetrics().horizontalAdvance(fix_label) / self.width()
            self.fix_button.setText(_wrap_button_text(fix_label, width_fraction))
            set_description(
                self.fix_button, fix_label or "Fix", f"{fix_label}. This has been tried on this run."
            )


def _wrap_button_text(text: str, width_fraction: float) -> str:
    """Return `text` with mnemonics escaped, broken near its middle if `width_fraction` exceeds 1/3."""
    space_indices = [index for index, character in enumerate(text) if character == " "]
    if width_fraction > 1 / 3 and space_indices:
        index = min(space_indices, key=lambda index: abs(index - len(text) / 2))
        text = f"{text[:index]}\n{text[index + 1 :]}"
    return escape_mnemonics(text)


def _get_step_progress(scene: Scene) -> tuple[float, str]:
    """Return the completed fraction of all runs' steps in `scene`, and a description of it."""
    runs = [series.run for series in scene.series_list]
    completed_steps = sum(run.steps for run in runs)
    total_steps = sum(run.steps if run.stop_reason else run.config.steps for run in runs)
    may_end_early = any(
        not run.stop_reason and (run.config.until_converged or run.config.tolerance) for run in runs
    )
    description = f"{completed_steps:,} of {'at most ' * may_end_early}{format_count(total_steps, 'step')}"
    return completed_steps / (total_steps or 1), description
