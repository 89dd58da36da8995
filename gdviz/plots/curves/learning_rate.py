"""The learning rate of each run over time, from its schedule or its line search."""

from collections.abc import Hashable, Iterator

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.run import Run
from gdviz.plots.curves.time_chart import Line, TimeChart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import LinearScale, LogScale, format_fixed_width
from gdviz.plots.drawing.theme import Theme
from gdviz.plots.scene.downsampling import MAX_PATH_POINTS, Curve, DownsampledRun, sample_steps
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats

LOG_SCALE_RATIO = 30  # a larger ratio between the runs' learning rates selects a log axis
MAX_LIMIT_RATIO = 5  # a stability limit further above the learning rates would compress the curves

LrCurves = dict[DownsampledRun, Curve]


def compute_lr_curve(run: Run) -> Curve:
    """Return the learning rate of the update from each step of `run`, subsampled for a long run."""
    config = run.config
    steps = np.arange(run.steps) if run.steps <= MAX_PATH_POINTS else sample_steps(run.steps - 1, 1000, 200)
    if not config.optimizer.has_line_search:
        factors = [
            config.schedule.factor_fn(step, config.steps, config.schedule_settings) for step in steps.tolist()
        ]
        return Curve(steps, config.lr * np.array(factors))
    lrs, offset = np.empty(len(steps)), 0
    for chunk in run.replay_steps(0, run.steps):
        in_chunk = (steps >= offset) & (steps < offset + len(chunk.lrs))
        lrs[in_chunk] = chunk.lrs[steps[in_chunk] - offset]
        offset += len(chunk.lrs)
    return Curve(steps, lrs)


def _to_step_curve(lrs: Curve, last_step: int) -> Curve:
    """Extend `lrs` to `last_step`, as a piecewise constant function if every step is known."""
    if len(lrs.steps) < last_step:
        return Curve(np.r_[lrs.steps, last_step], np.r_[lrs.values, lrs.values[-1]])
    return Curve(np.column_stack([lrs.steps, lrs.steps + 1]).ravel(), lrs.values.repeat(2))


class LearningRateChart(TimeChart):
    """The learning rate of each visible run, with the selected run's stability limit."""

    title = "Learning rate"
    is_navigable = False

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self._trained_series = [
            series for series in self.series_list if series.run.steps and not series.is_external
        ]
        configs = [series.run.config for series in self._trained_series]
        initial_lrs = [config.lr for config in configs] or [1.0]
        # Line-search step sizes are not known yet, and often span decades.
        self._has_line_search = any(config.optimizer.has_line_search for config in configs)
        self._is_log = self._has_line_search or max(initial_lrs) > LOG_SCALE_RATIO * min(initial_lrs)
        self.y_axis = Axis("learning rate η", LogScale() if self._is_log else LinearScale())
        run = self.selected_series.run
        limit = run.lr_limit if view.answers and self.selected_series.visible else None
        self._lr_limit = limit if limit and limit < MAX_LIMIT_RATIO * max(initial_lrs) else None
        self._initial_lrs = np.array(initial_lrs)

    def _compute_limits(self, lrs: Floats) -> AxisLimits:
        lrs = np.r_[lrs, [self._lr_limit] if self._lr_limit else []]
        lrs = lrs[np.isfinite(lrs) & (lrs > 0)]
        if self._is_log:
            return self.time_range, pad_range(np.log10(lrs if len(lrs) else [1]), 0.1, min_extent=0.8)
        return self.time_range, (0.0, 1.12 * float(lrs.max(initial=0) or 1))

    def get_default_limits(self) -> AxisLimits:
        return self._compute_limits(self._initial_lrs)

    def get_layer_limits(self, layer: LrCurves) -> AxisLimits:
        lines = self._build_lines(layer)
        return (
            self._compute_limits(np.concatenate([line.curve.values for line in lines]))
            if lines
            else self.get_default_limits()
        )

    def get_caption(self, snapshot: Snapshot) -> str:
        explanation = snapshot.get_explanation(self.selected_series)
        if explanation is None or self.selected_series.is_external:
            return ""
        return f"η = {format_fixed_width(explanation.lr)}"

    def get_legend_entries(self, layer: LrCurves | None) -> list[LegendEntry]:
        entries = [LegendEntry("stability limit", "dashed", self.theme["error"])] if self._lr_limit else []
        if self._has_line_search:
            entries.append(LegendEntry("found by a line search"))
        if any(series.is_external for series in self.series_list):
            entries.append(LegendEntry("an external path has no known learning rate"))
        return entries

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return frozenset(series.downsampled for series in self._trained_series)

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[LrCurves]:
        yield {
            series.downsampled: _to_step_curve(compute_lr_curve(series.run), series.run.steps)
            for series in self._trained_series
        }

    def _build_lines(self, layer: LrCurves) -> list[Line]:
        computed_series = (series for series in self._trained_series if series.downsampled in layer)
        return [
            Line(series, layer[series.downsampled], self.theme.get_run_color(series.color))
            for series in computed_series
        ]

    def paint_background(self, canvas: Canvas, layer: LrCurves | None) -> None:
        if self._lr_limit:
            canvas.draw_hline(
                self.y_axis.scale.transform_values(self._lr_limit), self.theme["error"], 1.1, dashed=True
            )
        self.paint_lines(canvas, self._build_lines(layer or {}))
