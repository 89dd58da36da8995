"""Chart of predicted against actual values, for any number of features."""

from typing import Any

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.experiment.documents.document import View
from gdviz.plots.base.model_chart import LIVE_FLOP_BUDGET
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.fit.chart import EMPTY_LIMITS, MAX_DOTS, SPARSE_DOT_THRESHOLD, FitChart
from gdviz.plots.scene.names import format_column_title
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats

LIVE_DOT_RANGE = 200, 1600  # minimum and maximum dot count in the window, over all runs
FLOPS_PER_FEATURE = 15  # cost of scaling one feature, in multiplications
EDGE_MARGIN = 6  # pixels; inset of the markers for predictions outside the plot area


class PredictedChart(FitChart):
    """Scatter plot of predicted against actual values; a good fit lies on the diagonal."""

    title = "Predicted and actual"

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        name = format_column_title(self.dataset.y_name)
        self.x_axis, self.y_axis = Axis(f"actual {name}"), Axis(f"predicted {name}")

    @property
    def max_dots(self) -> int:
        if not (self.is_live and self.objective):
            return MAX_DOTS // max(len(self.series_list), 1)
        max_count = (
            2
            * LIVE_FLOP_BUDGET
            / (self.parameter_count + FLOPS_PER_FEATURE * len(self.dataset.feature_names))
        )
        return int(np.clip(max_count, *LIVE_DOT_RANGE)) // max(len(self.series_list), 1)

    def get_default_limits(self) -> AxisLimits:
        y = self.sampled_rows[:, -1]
        return (pad_range(y, 0.05), pad_range(y, 0.15)) if len(y) else EMPTY_LIMITS

    def choose_resolution(self, area: QRectF, flop_budget: float) -> None:
        return None

    def evaluate_model(
        self, snapshot: Snapshot, limits: AxisLimits, resolution: None
    ) -> dict[RunSeries, Floats]:
        return {
            series: self._compute_prediction_pairs(snapshot.get_point(series), self.sampled_rows)
            for series in self.series_list
        }

    def _compute_prediction_pairs(self, point: Floats, rows: Floats) -> Floats:
        assert self.objective is not None
        return np.column_stack([rows[:, -1], self.objective.predict_values(point, rows[:, :-1])])

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        entries = [LegendEntry("perfect fit", "dashed", self.theme["text"])]
        if self.series_list and len(self.sampled_splits[1]):
            color = self.theme.get_run_color(self.series_list[-1].color)
            entries = [LegendEntry("train", "dot", color), LegendEntry("test", "ring", color), *entries]
        return entries + self.get_sample_entries()

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        radius = 2.8 if len(self.sampled_rows) * len(self.series_list) <= SPARSE_DOT_THRESHOLD / 2 else 2.0
        with canvas.clip_to_area():
            for series, coords in self.get_values(canvas, snapshot).items():
                color, pixels = self.theme.get_run_color(series.color), canvas.to_pixels(coords)
                train_pixels, test_pixels = np.split(pixels, [len(self.sampled_splits[0])])
                canvas.draw_dots(
                    train_pixels,
                    radius,
                    with_opacity(color, 0.7 if series is self.highlighted_series else 0.45),
                )
                canvas.draw_dots(test_pixels, radius, self.theme["panel"], color, 1)
                _paint_offscreen_markers(canvas, pixels, color)
            canvas.draw_line([(y, y) for y in canvas.limits[0]], self.theme["text"], 1.2, dashed=True)

    def paint_fit(self, canvas: Canvas, point: Floats, color: QColor, width: float) -> None:
        canvas.draw_dots(
            canvas.to_pixels(self._compute_prediction_pairs(point, self.sampled_splits[0])), width, color
        )


def _paint_offscreen_markers(canvas: Canvas, pixels: Floats, color: QColor) -> None:
    """Draw edge markers for `pixels` above or below the plot area, one per `EDGE_MARGIN` pixels."""
    area, (x, y) = canvas.area, pixels.T
    for is_offscreen, edge, symbol in (
        (y < area.top(), area.top() + EDGE_MARGIN, "t1"),
        (y > area.bottom(), area.bottom() - EDGE_MARGIN, "t"),
    ):
        coords = np.unique(np.round(x[is_offscreen] / EDGE_MARGIN)) * EDGE_MARGIN
        canvas.draw_dots(np.column_stack([coords, np.full(len(coords), edge)]), 3.2, color, symbol=symbol)
