"""The scene at one playhead position: each run's point and the selected run's metrics."""

import math
from typing import NamedTuple, Self

import numpy as np

from gdviz.analysis.inspection.step import Explanation
from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.run import Run
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.objectives.base import BaseObjective
from gdviz.plots.scene.quadratic import Quadratic
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import CHUNK_BUDGET, FRAME_BUDGET

RECENT_STEP_COUNT = 24  # steps drawn exactly before the current point, even if the path is downsampled
METRICS_PASS_COUNT = 4  # passes over the rows for the losses, the scores and the gradient
SHUFFLE_COST_PER_ROW = 10  # a replay may have to shuffle a whole epoch


def _can_replay(run: Run, first_step: int, last_step: int, budget: float) -> bool:
    batches, step_count = run.batches, last_step - run.find_checkpoint(first_step)[0]
    shuffle_cost = 0 if batches.is_full else SHUFFLE_COST_PER_ROW * batches.epoch_size
    return step_count * batches.cost + shuffle_cost <= budget


def has_quadratic_model(run: Run) -> bool:
    """Return whether each step of `run` uses a quadratic model that can be drawn.

    In a projection, the model's minimum would be drawn at the wrong position.
    """
    return run.config.optimizer.needs_hessian and run.objective.parameter_count <= 2 and run.batches.is_full


def _get_scored_objective(objective: BaseObjective) -> Supervised | None:
    """Return the supervised objective to score, or None.

    A straight line without test rows shows its equation instead, which saves a pass over the rows per frame.
    """
    if not isinstance(objective, Supervised):
        return None
    shows_equation = isinstance(objective, LinearTerms) and objective.is_straight_line
    return None if shows_equation and not len(objective.test) else objective


class StepMetrics(NamedTuple):
    """The selected run's exact metrics at one step. They need a pass over the rows, which can be slow."""

    step: int
    point: Floats
    train_loss: float
    test_loss: float | None
    train_score: float | None  # R², or the accuracy of a classifier
    test_score: float | None
    explanation: Explanation | None  # of the next step, or of the last step at the end of the run
    quadratic: Quadratic | None  # the model that Newton's method uses at this point

    @staticmethod
    def is_within_budget(run: Run, step: int) -> bool:
        """Return whether the metrics of `run` at `step` can be computed within one frame.

        Scores need every row, even if the loss does not.
        """
        objective = run.objective
        cost = (
            len(objective.rows) * objective.row_cost
            if _get_scored_objective(objective)
            else objective.evaluation_cost
        )
        explained_step = max(min(step, run.steps - 1), 0)
        return METRICS_PASS_COUNT * cost <= FRAME_BUDGET and _can_replay(
            run, explained_step, step, CHUNK_BUDGET
        )

    @classmethod
    def from_run(cls, run: Run, step: int) -> StepMetrics:
        """Compute the metrics of `run` at `step`."""
        objective = run.objective
        supervised = _get_scored_objective(run.objective)
        point = run.get_points(step)
        explanation = run.explain(min(step, run.steps - 1)) if run.steps else None
        loss, quadratic = run.train_loss(step), None
        if has_quadratic_model(run) and step < run.steps:
            loss_scale = objective.loss_scale
            quadratic = Quadratic(
                point,
                loss,
                loss_scale * objective.compute_gradient(point),
                loss_scale * objective.compute_hessian(point),
            )
        train_score, test_score = (
            supervised.compute_score(point, is_test) if supervised else None for is_test in (False, True)
        )
        return cls(step, point, loss, run.test_loss(step), train_score, test_score, explanation, quadratic)


class Snapshot:
    """The state of a scene at `playhead`, built by `compute_exact` or `compute_live`."""

    def __init__(self, scene: Scene, view: View, playhead: float, is_skipping_steps: bool = False) -> None:
        self.scene, self.playhead = scene, playhead
        # If frames skip steps, per-step markers would flicker.
        self.is_skipping_steps = is_skipping_steps
        self.steps = {
            series: min(series.convert_time_to_steps(playhead, view.align), series.run.steps)
            for series in scene.series_list
        }
        self.selected_series = scene.get_selected_series(view) if scene.series_list else None
        self.metrics: StepMetrics | None = None
        # The earlier step that is drawn for each run that has not been replayed yet.
        self.fallback_steps: dict[RunSeries, int] = {}
        self._visible_series = [
            series for series in scene.series_list if series.visible or series is self.selected_series
        ]
        self._recent_paths: dict[RunSeries, Floats] = {}

    @classmethod
    def compute_exact(cls, scene: Scene, view: View, playhead: float) -> Self:
        """Compute the complete snapshot at `playhead`. Any thread may call this."""
        snapshot = cls(scene, view, playhead)
        for series in snapshot._visible_series:
            snapshot._get_recent_path(series)
        if selected_series := snapshot.selected_series:
            snapshot.metrics = StepMetrics.from_run(selected_series.run, int(snapshot.steps[selected_series]))
        return snapshot

    @classmethod
    def compute_live(
        cls, scene: Scene, view: View, playhead: float, is_skipping_steps: bool, previous: Self | None
    ) -> Self:
        """Compute as much of the snapshot at `playhead` as fits in one frame.

        Expensive values are reused from `previous`, or fall back to the latest available step.
        """
        snapshot = cls(scene, view, playhead, is_skipping_steps)
        for series in snapshot._visible_series:
            step_slice = snapshot._get_recent_slice(series)
            budget = CHUNK_BUDGET / len(snapshot._visible_series)
            if _is_recorded(series) or _can_replay(series.run, step_slice.start, step_slice.stop - 1, budget):
                continue
            if (
                previous
                and series in previous._recent_paths.keys() - previous.fallback_steps
                and previous.steps[series] == snapshot.steps[series]
            ):
                snapshot._recent_paths[series] = previous._recent_paths[series]
            else:
                snapshot.fallback_steps[series], point = _find_available_point(
                    series, int(snapshot.steps[series])
                )
                snapshot._recent_paths[series] = point[None]
        if selected_series := snapshot.selected_series:
            step = int(snapshot.steps[selected_series])
            snapshot.metrics = (
                previous.metrics if previous and previous.selected_series is selected_series else None
            )
            if not snapshot._has_current_metrics and StepMetrics.is_within_budget(selected_series.run, step):
                snapshot.metrics = StepMetrics.from_run(selected_series.run, step)
        return snapshot

    @property
    def is_exact(self) -> bool:
        """Whether no point or metric is a fallback from another step."""
        return not self.fallback_steps and (self.selected_series is None or self._has_current_metrics)

    @property
    def _has_current_metrics(self) -> bool:
        return bool(
            self.selected_series
            and self.metrics
            and self.metrics.step == int(self.steps[self.selected_series])
        )

    def _get_recent_slice(self, series: RunSeries) -> slice:
        """Return the slice of recent steps, including the next one if the playhead is between two."""
        step, cost = self.steps[series], series.run.batches.cost
        history_length = (
            RECENT_STEP_COUNT if _is_recorded(series) else min(RECENT_STEP_COUNT, FRAME_BUDGET // cost)
        )
        return slice(
            max(int(step) - (0 if self.is_skipping_steps else history_length), 0), math.ceil(step) + 1
        )

    def _get_recent_path(self, series: RunSeries) -> Floats:
        """Return the points of the recent steps of `series`, followed by the interpolated current point."""
        if series not in self._recent_paths:
            points, fraction = series.run.get_points(self._get_recent_slice(series)), self.steps[series] % 1
            past_points = points[:-1] if fraction else points
            interpolated_point = (
                past_points[-1] + fraction * (points[-1] - past_points[-1]) if fraction else past_points[-1]
            )
            self._recent_paths[series] = np.concatenate([past_points, [interpolated_point]])
        return self._recent_paths[series]

    def get_path_since(self, series: RunSeries, step: int) -> Floats:
        """Return the recent points of `series` after `step`, ending at the current point."""
        return self._get_recent_path(series)[step - int(self.steps[series]) - 1 :]

    def get_point(self, series: RunSeries) -> Floats:
        """Return the current point of `series` in the optimizer's space, interpolated between steps."""
        return np.asarray(self._get_recent_path(series)[-1])

    def get_params(self, series: RunSeries) -> Floats:
        """Return the current parameters of `series` in data units."""
        return series.run.objective.transform.to_data(self.get_point(series))

    def get_explanation(self, series: RunSeries) -> Explanation | None:
        """Return the explanation of the next (or final) step if `series` is selected and visible."""
        explanation = self.metrics.explanation if self.metrics else None
        return explanation if explanation and explanation.run is series.run and series.visible else None


def _is_recorded(series: RunSeries) -> bool:
    return series.run.get_stored_points()[0] == 1


def _find_available_point(series: RunSeries, step: int) -> tuple[int, Floats]:
    """Return the latest step up to `step` whose point is available without replay, and that point."""
    run, path = series.run, series.downsampled.path
    (stride, stored_points), (replayed_step, state) = run.get_stored_points(), run.find_checkpoint(step)
    path_index = int(path.steps.searchsorted(step, side="right")) - 1
    return max(
        (replayed_step, state[0]),
        (step - step % stride, stored_points[step // stride]),
        (int(path.steps[path_index]), path.values[path_index]),
        key=lambda candidate: candidate[0],
    )
