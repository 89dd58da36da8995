"""Charts that evaluate the model every frame and must therefore stay within a cost budget."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from PySide6.QtCore import QRectF

from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.budgets import CHUNK_BUDGET, RUN_BUDGET

# In multiplications: about 1.5 ms for a live frame, and 100 ms for an image or an animation frame.
LIVE_FLOP_BUDGET, FULL_FLOP_BUDGET = 2.5 * CHUNK_BUDGET, 1.5 * RUN_BUDGET


class Evaluation(NamedTuple):
    """A cached result of `ModelChart.evaluate_model`."""

    cache_key: Hashable  # the steps, axis limits and plot area
    values: Any
    is_full_resolution: bool


class ModelChart(Chart):
    """A chart that is drawn at low resolution while it changes, and refined by a worker once it is idle."""

    is_live = False  # set by the window
    is_too_slow = False  # even at the lowest resolution; the window then shows a worker's latest evaluation
    last_evaluation: Evaluation | None = None
    snapshot: Snapshot | None = None  # the last one drawn, used for hovering

    def choose_resolution(self, area: QRectF, flop_budget: float) -> Any:
        """Return the highest resolution for `area` that fits `flop_budget`."""
        raise NotImplementedError

    def evaluate_model(self, snapshot: Snapshot, limits: AxisLimits, resolution: Any) -> Any:
        """Compute the expensive values that `paint_snapshot` needs. May be called on any thread."""
        raise NotImplementedError

    def get_values(self, canvas: Canvas, snapshot: Snapshot) -> Any:
        """Return the cached result of `evaluate_model`; None only if `is_too_slow` and none is ready yet."""
        self.snapshot, cache_key = snapshot, _make_cache_key(snapshot, canvas.limits, canvas.area)
        if self.is_live and self.is_too_slow:
            return self.last_evaluation.values if self.last_evaluation else None
        if self.last_evaluation is None or self.last_evaluation.cache_key != cache_key:
            resolution = self.choose_resolution(
                canvas.area, LIVE_FLOP_BUDGET if self.is_live else FULL_FLOP_BUDGET
            )
            self.last_evaluation = Evaluation(
                cache_key, self.evaluate_model(snapshot, canvas.limits, resolution), not self.is_live
            )
        return self.last_evaluation.values

    def is_low_resolution(self, snapshot: Snapshot, limits: AxisLimits, area: QRectF) -> bool:
        """Return whether `evaluate_full_resolution` would improve the image."""
        is_refined = (
            self.last_evaluation
            and self.last_evaluation.is_full_resolution
            and self.last_evaluation.cache_key == _make_cache_key(snapshot, limits, area)
        )
        if is_refined or not self.scene.series_list:
            return False
        return self.is_too_slow or bool(
            self.choose_resolution(area, LIVE_FLOP_BUDGET) != self.choose_resolution(area, FULL_FLOP_BUDGET)
        )

    def evaluate_full_resolution(self, snapshot: Snapshot, limits: AxisLimits, area: QRectF) -> Evaluation:
        """Evaluate the model at `snapshot` with `FULL_FLOP_BUDGET`."""
        values = self.evaluate_model(snapshot, limits, self.choose_resolution(area, FULL_FLOP_BUDGET))
        return Evaluation(_make_cache_key(snapshot, limits, area), values, True)


def _make_cache_key(snapshot: Snapshot, limits: AxisLimits, area: QRectF) -> Hashable:
    return tuple((snapshot.steps | snapshot.fallback_steps).values()), limits, area.getRect()
