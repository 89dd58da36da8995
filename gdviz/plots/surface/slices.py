"""Chart of the loss along each of two parameters with the others fixed, and its tangents."""

from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.objectives.projection import ParameterPlane
from gdviz.plots.base.model_chart import LIVE_FLOP_BUDGET, ModelChart
from gdviz.plots.base.plane_chart import PlaneChart
from gdviz.plots.drawing.axes import Axis, compute_plot_area, paint_axes
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import elide_text, measure_text_width
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import format_fixed_width
from gdviz.plots.drawing.theme import Theme
from gdviz.plots.scene.downsampling import find_top_indices
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Pair

MAX_SAMPLES, MIN_SAMPLES = 90, 9
FLOPS_PER_SAMPLE = 33  # multiplications per cost unit of the objective, for one point of both curves
MAX_SLOWDOWN = 10  # multiple of `LIVE_FLOP_BUDGET`
HEADER_HEIGHT = 16  # pixels above each panel, for the partial derivative


class Slices(NamedTuple):
    """The loss curves along two parameters through `point`, with the loss and gradient there."""

    point: Floats
    loss: float
    gradient: Floats
    ranges: list[Pair]
    curves: list[Floats]


class SlicesChart(PlaneChart, ModelChart):
    """Two side-by-side panels with one slice of the loss each.

    The limits are fixed unless the run leaves them, so that the curves visibly descend. With more than two
    parameters, two change the loss too little for that, so the y limits follow the curves.

    The loss is on the optimizer's scale, so each tangent's slope is a component of the full-batch gradient.
    """

    title = "Slices of the loss"
    is_navigable = False

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        series, parameter_count = scene.get_selected_series(view), scene.objective.parameter_count
        displacement = np.abs(series.target_point - series.downsampled.path.values[0])
        self._indices = scene.get_plane_indices(view) or sorted(find_top_indices(displacement, 2).tolist())
        super().__init__(
            scene, view, theme, ParameterPlane(scene.objective, self._indices, series.target_point)
        )
        self._loss_scale = loss_scale = scene.objective.loss_scale
        self.y_axis = Axis("loss" if loss_scale == 1 else "scaled loss")
        self.is_too_slow = (
            MIN_SAMPLES * FLOPS_PER_SAMPLE * scene.approximation.evaluation_cost
            > MAX_SLOWDOWN * LIVE_FLOP_BUDGET
        )
        losses = series.downsampled.train_curve.values / loss_scale
        min_loss = scene.minima[0].loss / loss_scale if scene.minima else min(losses[: len(losses) // 2 + 1])
        loss_range = abs(losses[0] - min_loss) or abs(min_loss) or 1.0
        self._y_range = pad_range(
            np.array([min_loss, min(losses.max(), min_loss + 2 * loss_range) + 0.4 * loss_range]), 0.06
        )
        coords = self.plane.project_points(series.downsampled.path.values)
        is_within_limits = (
            self._expand_x_ranges(coords) == list(self.axis_ranges)
            and self._expand_y_range(losses) == self._y_range
        )
        self._has_fixed_limits = is_within_limits and parameter_count <= 2
        self._note = f"2 of {parameter_count:,} parameters" if parameter_count > 2 else ""

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        return bounds.adjusted(0, 0, 0, -self.build_legend(bounds).height)

    def get_label_width(self) -> float:
        return np.inf  # the row has two axis labels and no space for legend entries

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        return [LegendEntry(self._note)] * bool(self._note) + self.get_sampling_notes(is_sampled=True)

    def _expand_x_ranges(self, coords: Floats) -> list[Pair]:
        return [
            _expand_range(span, axis_values, sum(span) / 2)
            for span, axis_values in zip(self.axis_ranges, coords.T, strict=True)
        ]

    def _expand_y_range(self, losses: Floats) -> Pair:
        low, high = self._y_range
        return _expand_range(self._y_range, losses, center=low if losses.min() >= low else high)

    def _build_panels(self, canvas: Canvas, panel_limits: list[AxisLimits]) -> list[tuple[QRectF, Canvas]]:
        width, panels = canvas.area.width() / len(panel_limits), []
        for index, limits in enumerate(panel_limits):
            bounds = QRectF(index * width, HEADER_HEIGHT, width, canvas.area.height() - HEADER_HEIGHT)
            area = compute_plot_area(bounds, self.y_axis, limits, 12)
            panels.append((bounds, Canvas(canvas.painter, self.theme, area, limits)))
        return panels

    def _paint_panel_axes(self, panels: list[tuple[QRectF, Canvas]]) -> None:
        for (bounds, panel), axis in zip(panels, self.plane_axes, strict=True):
            paint_axes(panel, bounds, axis, self.y_axis, has_grid=True)

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        if self._has_fixed_limits:
            self._paint_panel_axes(
                self._build_panels(canvas, [(span, self._y_range) for span in self.axis_ranges])
            )

    def choose_resolution(self, area: QRectF, flop_budget: float) -> int:
        """Return the number of points per curve within `flop_budget`."""
        return int(
            np.clip(
                flop_budget / FLOPS_PER_SAMPLE / self.scene.approximation.evaluation_cost,
                MIN_SAMPLES,
                MAX_SAMPLES,
            )
        )

    def evaluate_model(self, snapshot: Snapshot, limits: AxisLimits, resolution: int) -> Slices:
        approximation, point = self.scene.approximation, snapshot.get_point(self.selected_series)

        def compute_curve(index: int, span: Pair) -> Floats:
            points = np.tile(point, (resolution + 1, 1))
            points[:, index] = np.sort(np.r_[np.linspace(*span, resolution), point[index]])
            return np.column_stack([points[:, index], approximation.compute_loss(points) / self._loss_scale])

        ranges = (
            list(self.axis_ranges)
            if self._has_fixed_limits
            else self._expand_x_ranges(self.plane.project_points([point]))
        )
        curves = [compute_curve(*arguments) for arguments in zip(self._indices, ranges, strict=True)]
        return Slices(
            point,
            float(approximation.compute_loss(point)) / self._loss_scale,
            approximation.compute_gradient(point),
            ranges,
            curves,
        )

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        if (slices := self.get_values(canvas, snapshot)) is None:
            return
        point, loss, gradient, ranges, curves = slices
        approximation, color = self.scene.approximation, self.theme.get_run_color(self.selected_series.color)
        y_range = self._y_range if self._has_fixed_limits else self._expand_y_range(np.array([loss]))
        if self.objective.parameter_count > 2:
            losses = np.concatenate(curves)[:, 1]
            y_range = pad_range(np.r_[losses[np.isfinite(losses)], loss], 0.1)
        panels = self._build_panels(canvas, [(span, y_range) for span in ranges])
        if not self._has_fixed_limits:
            self._paint_panel_axes(panels)
        for index, span, curve, (bounds, panel) in zip(self._indices, ranges, curves, panels, strict=True):
            offsets = np.ptp(span) * np.array([-0.2, 0.2])
            with panel.clip_to_area(), np.errstate(all="ignore"):
                panel.draw_line(curve, self.theme["points"], 2)
                panel.draw_line(
                    np.column_stack([point[index] + offsets, loss + gradient[index] * offsets]), color, 2
                )
                panel.draw_current_point(panel.to_pixels((point[index], loss)), color)
            if np.isfinite(gradient[index]):
                symbol = elide_text(self.objective.symbols[index], bounds.width() / 4)
                relation = "≈" if approximation.is_sampled else "="
                text = f"∂L/∂{symbol} {relation} {format_fixed_width(gradient[index])}"
                x = min(panel.area.center().x(), bounds.right() - measure_text_width(text) / 2 - 2)
                panel.draw_text(x, HEADER_HEIGHT / 2 + 2, text, color, 0.5)


def _expand_range(span: Pair, values: Floats, center: float) -> Pair:
    """Scale `span` about `center` by a power of two to contain `values`, so that it rarely changes."""
    with np.errstate(all="ignore"):
        fractions = (values[:, None] - center) / (np.array(span) - center)
    required_factor = np.max(fractions, where=np.isfinite(fractions), initial=1)
    if required_factor <= 1:
        return span
    low, high = (
        center + (np.array(span) - center) * min(2 ** np.ceil(np.log2(required_factor) + 0.2), 1e150)
    ).tolist()
    return low, high
