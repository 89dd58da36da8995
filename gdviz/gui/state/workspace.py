"""The window's model: the experiment, its view and the latest results. Widgets connect to its signals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from gdviz.data.dataset import Dataset
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.datasets import load_dataset, make_data_key
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.experiment import Experiment, Options
from gdviz.experiment.fixes.search import Fix
from gdviz.experiment.objective_factory import TooFewPointsError
from gdviz.gui.state.computation import Computation, Results, RunSummary
from gdviz.gui.state.history import LARGE_TABLE_ROWS, HistoryEntry, Project, UndoHistory
from gdviz.gui.state.worker import Worker
from gdviz.models.common.supervised import Model
from gdviz.models.registry import MODELS
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.utils.errors import InputError

# View fields that are reset when the data changes. The others are user preferences.
DATA_DEPENDENT_FIELDS = (
    "log_time",
    "equal_aspect",
    "align",
    "plane",
    "weight",
    "row",
    "title",
    "x_label",
    "y_label",
)
# Results that arrive sooner replace the previous ones directly, so quick edits do not flicker.
WAIT_DELAY_MS = 400


class Workspace(QObject):
    """The current experiment, view, undo history and results, recomputed after each edit."""

    edited = Signal()  # the experiment or the selected run changed
    opened = Signal(float)  # a document is about to be displayed; the argument is its playhead
    project_changed = Signal()  # another project is about to be displayed, including by undo
    view_changed = Signal()
    scene_changed = Signal()  # also emitted when `is_waiting` changes
    results_changed = Signal()
    error_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.history, self.view = UndoHistory(), View()
        self.results: Results | None = None  # last valid results, possibly of an earlier experiment
        self.error: InputError | None = None
        self.run_error: InputError | None = None  # why the current experiment cannot run
        self.is_stopped = False  # stopped by the user before the results were complete
        self.worker, self._computation = Worker(self), Computation()
        # Results of the current experiment have been pending for over `WAIT_DELAY_MS`.
        self.is_waiting = False
        self._preview: Scene | None = None  # new data without runs, shown while `results` is None
        self._preview_worker = Worker(self)  # `worker` may be compiling, which cannot be interrupted
        self._wait_timer = QTimer(self, interval=WAIT_DELAY_MS, singleShot=True)
        self._wait_timer.timeout.connect(self._begin_waiting)
        self._wait_timer.start()  # opening the first file can also trigger compilation
        self._displayed_project: Project | None = None
        self._pending_open: tuple[Project, float] | None = None

    @property
    def experiment(self) -> Experiment:
        return self.history.current.experiment

    @property
    def scene(self) -> Scene | None:
        """The scene of the latest results, or the data-only preview if there are none."""
        return self.results.scene if self.results else self._preview

    @property
    def resolved_view(self) -> View:
        """The view with its automatic settings resolved for the scene."""
        return self.scene.resolve_view(self.view) if self.scene else self.view

    @property
    def is_up_to_date(self) -> bool:
        """Whether `results` belong to the current experiment."""
        return self.results is not None and self.results.scene.experiment is self.experiment

    @property
    def shows_current_project(self) -> bool:
        return self._displayed_project is self.history.current.project

    @property
    def selected_series(self) -> RunSeries | None:
        """The selected run's series, as last computed."""
        return self.scene.get_selected_series(self.view) if self.scene and self.scene.series_list else None

    @property
    def current_series(self) -> RunSeries | None:
        """`selected_series` for display beside a control; None if outdated or of another project or run."""
        series = None if self.is_waiting else self.selected_series
        if series and self.shows_current_project and series.run.run_index == self.view.selected:
            return series
        return None

    @property
    def run_summary(self) -> RunSummary | None:
        """The summary of `current_series`, or None until it is computed."""
        series = self.current_series
        if series and self.results and self.results.summaries:
            return self.results.summaries[series.run.run_index]
        return None

    @property
    def fix(self) -> Fix | None:
        """The selected run's fix, once it has been tested on the current experiment."""
        fixes = self.results.fixes if self.results and self.is_up_to_date else ()
        return fixes[self.view.selected] if self.view.selected < len(fixes) else None

    @property
    def is_fix_pending(self) -> bool:
        """Whether the search for the selected run's fix has not finished."""
        return self.results is not None and len(self.results.fixes) <= self.view.selected

    def get_view_for_new_data(self) -> View:
        """Return the view with `DATA_DEPENDENT_FIELDS` reset to their defaults."""
        return replace(self.view, **{name: getattr(View(), name) for name in DATA_DEPENDENT_FIELDS})

    def open_default_if_empty(self) -> None:
        """Open the default document if the first load was canceled."""
        if not self.history.is_initialized:
            self.open_document(Document())

    def get_value(self, name: str) -> Any:
        """Return the value of option `name` for the selected run."""
        return self.experiment.get_value(name, self.view.selected)

    def set_options(self, changes: Options, undo_group: object = None) -> None:
        """Apply `changes` to the selected run; a change of model also selects a compatible sample."""
        model = self.get_value("model")
        if self.experiment.sample and changes.get("model", model) != model:
            changes = {"sample": _choose_sample(MODELS[changes["model"]], self.experiment), **changes}
        run_index = self.view.selected

        def apply_changes(experiment: Experiment) -> Experiment:
            return experiment.with_options(experiment.pin_optimizer(changes, run_index), run_index)

        self.edit_experiment(apply_changes, undo_group)

    def edit_experiment(self, change: Callable[[Experiment], Experiment], undo_group: object = None) -> None:
        """Replace the experiment with `change(experiment)` and recompute, or report the InputError."""
        try:
            experiment = change(self.experiment)
        except InputError as error:
            self.report_error(error)
            return
        if experiment == self.experiment:
            if self.error:
                self._recompute_results()
            else:  # makes the controls revert to the current values
                self.edited.emit()
        elif _get_source_key(experiment) != _get_source_key(self.experiment):
            document, previous = Document(experiment, self.get_view_for_new_data()), self.history.current
            project = Project.from_document(document)
            if previous.has_run_setup:  # the new source inherits the runs, which are still unsaved
                project.saved_experiment, project.run_setup_id = None, previous.project.run_setup_id
            self.open_document(document, HistoryEntry(experiment, project))
        else:
            self.history.push_edit(experiment, undo_group)
            self._recompute_results()

    def set_points(self, points: Dataset, undo_group: object = None) -> None:
        """Replace the dataset with the edited `points` and recompute."""
        self.history.push_edit(self.experiment.with_points(points), undo_group, is_point_edit=True)
        self._recompute_results()

    def open_document(self, document: Document, history_entry: HistoryEntry | None = None) -> None:
        """Open `document`; pass `history_entry` to resume an existing project."""
        history_entry = history_entry or HistoryEntry(document.experiment, Project.from_document(document))
        self.history.push(history_entry)
        self._pending_open = history_entry.project, document.playhead
        self.view = document.view
        self._recompute_results()
        self.view_changed.emit()

    def restore_entry(self, history_entry: HistoryEntry) -> None:
        """Make `history_entry` current, as an undoable edit."""
        if history_entry is not self.history.current:
            self.history.push(history_entry)
            self._recompute_results()

    def undo(self) -> None:
        """Undo the last edit, if any, and recompute."""
        if self.history.can_undo:
            self.history.undo()
            self._recompute_results()

    def redo(self) -> None:
        """Redo the last undone edit, if any, and recompute."""
        if self.history.can_redo:
            self.history.redo()
            self._recompute_results()

    def set_view(self, **changes: Any) -> None:
        """Apply `changes` to the view's fields and emit the affected signals."""
        previous_view, self.view = self.view, replace(self.view, **changes)
        if self.view.selected != previous_view.selected:
            self.edited.emit()
            self.results_changed.emit()
        if self.view != previous_view:
            self.view_changed.emit()

    def stop_computation(self) -> None:
        """Suspend the runs until `resume_computation` or the next edit."""
        self.worker.cancel()
        self.is_stopped = True
        self.results_changed.emit()

    def resume_computation(self) -> None:
        """Continue the runs suspended by `stop_computation`."""
        self._recompute_results()
        self.results_changed.emit()

    def report_error(self, error: InputError | None) -> None:
        """Set the displayed `error`; None clears it."""
        if error is not self.error:
            self.error = error
            self.error_changed.emit()

    def _recompute_results(self) -> None:
        history_entry = self.history.current
        self.set_view(selected=min(self.view.selected, len(history_entry.experiment.run_configs) - 1))
        job = partial(
            self._computation.compute_results, history_entry.experiment, history_entry.has_drawn_points
        )
        self.is_stopped, self.run_error = False, None
        self.worker.submit(
            job, partial(self._handle_results, history_entry), partial(self._handle_error, history_entry)
        )
        self.report_error(None)
        if self.is_up_to_date:  # an undo has returned to the displayed runs
            self._end_waiting()
        elif self.is_waiting:
            self._request_preview()
        elif not self._wait_timer.isActive():
            self._wait_timer.start()
        self.edited.emit()

    def _begin_waiting(self) -> None:
        self.is_waiting = True
        if self.history.is_initialized:
            self._request_preview()
        self._emit_scene()

    def _end_waiting(self, emit_signals: bool = True) -> None:
        self._wait_timer.stop()
        self._preview_worker.cancel()
        was_waiting, self.is_waiting = self.is_waiting, False
        if was_waiting and emit_signals:
            self._emit_scene()

    def _emit_scene(self) -> None:
        self.scene_changed.emit()
        self.results_changed.emit()

    def _request_preview(self) -> None:
        """Request a scene of the current data without runs, if the plots show different data."""
        history_entry, scene = self.history.current, self.scene
        experiment, table = history_entry.experiment, history_entry.experiment.table
        if scene and self.shows_current_project:
            # Edited points keep their runs during a drag, and a large table must not be parsed twice
            # concurrently.
            is_large = table is not None and len(table) > LARGE_TABLE_ROWS
            if (
                history_entry.has_drawn_points
                or is_large
                or make_data_key(scene.experiment) == make_data_key(experiment)
            ):
                return

        def show_preview(preview: Scene) -> None:
            if history_entry is self.history.current:
                self.results, self._preview = None, preview
                self._set_displayed_project(history_entry.project)
                self._emit_scene()

        # `worker` raises the same InputError and reports it.
        self._preview_worker.submit(
            lambda: [Scene(experiment, load_dataset(experiment))], show_preview, lambda _: None
        )

    def _set_displayed_project(self, project: Project) -> None:
        if project is not self._displayed_project:
            self._displayed_project = project
            self.project_changed.emit()

    def _handle_results(self, history_entry: HistoryEntry, results: Results) -> None:
        if self._preview and results.scene.experiment is not self.experiment:
            return  # a superseded job must not replace newer data
        previous_scene, self.results, self._preview = self.scene, results, None
        if self.is_up_to_date:
            self._end_waiting(emit_signals=False)
        elif not self.is_waiting:  # during a drag, outdated results keep arriving
            self._wait_timer.start()
        self._set_displayed_project(history_entry.project)
        if self._pending_open and self._pending_open[0] is history_entry.project:
            playhead, self._pending_open = self._pending_open[1], None
            self.opened.emit(playhead)
        if results.scene is not previous_scene:
            self.scene_changed.emit()
        self.results_changed.emit()

    def _handle_error(self, history_entry: HistoryEntry, error: InputError) -> None:
        if history_entry is not self.history.current:
            return
        self.run_error = error
        self._end_waiting()
        self.report_error(error)
        # A run on different data is not a valid fallback.
        if not (self.shows_current_project and self.selected_series):
            experiment = history_entry.experiment
            source = error.dataset if isinstance(error, TooFewPointsError) else experiment.source
            points = source if isinstance(source, Dataset) else None
            self._handle_results(history_entry, Results(Scene(experiment, points)))


def _get_source_key(experiment: Experiment) -> tuple[Any, ...]:
    return (
        experiment.source,
        experiment.sample,
        experiment.shared_options.get("landscape"),
        experiment.has_data,
        id(experiment.objective),
    )


def _choose_sample(model: Model, experiment: Experiment) -> str:
    """Return the current sample if it also suits `model`, to allow comparison, else the model's default."""
    assert experiment.sample
    is_compatible = model.supports_log_loss if SAMPLES[experiment.sample].classes else not model.is_classifier
    return (
        experiment.sample
        if is_compatible and model.supports_multiple_features and experiment.model.supports_multiple_features
        else model.default_sample
    )
