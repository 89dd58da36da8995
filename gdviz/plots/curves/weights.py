"""Chart of the selected run's parameters over time, with their optimal values."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from gdviz.experiment.documents.document import View
from gdviz.objectives.transforms import ParameterTransform
from gdviz.plots.base.plane_chart import SCALING_LABELS
from gdviz.plots.curves.time_chart import Line, TimeChart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas, preserve_painter_state
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import SymlogScale, format_display_number
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.scene.downsampling import Curve, DownsampledRun, find_top_indices
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats
from gdviz.utils.progress import report_progress

LABEL_ALL_THRESHOLD, TOP_LABEL_COUNT = 11, 6  # above the threshold, only the largest are labeled
MAX_LINES = 1000  # more lines would only add clutter
RASTER_POINTS, RASTER_SCALE = 160, 2
# Above this ratio of magnitudes, a linear axis would make the small weights indistinguishable from zero.
LOG_SCALE_RATIO = 30
NEGLIGIBLE_FRACTION = 1e-3  # of the largest weight in the optimizer's space; the axis ignores smaller ones
HOVER_FRACTION = 0.04  # of the plot height


class LineRaster(NamedTuple):
    """The unlabeled lines, rendered once to an image because they are too many to draw per frame."""

    run: DownsampledRun
    limits: AxisLimits
    image: QImage


class WeightsChart(TimeChart):
    """Line chart of each parameter against time."""

    title = "Weights"
    lines_may_overlap = False

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        series, objective = self.selected_series, scene.objective
        self._path = series.downsampled.path
        # In the optimizer's space the parameters have similar magnitudes, so one axis fits all.
        self._scaling_label = "" if view.data_units else SCALING_LABELS.get(scene.scale, "")
        self._transform = ParameterTransform() if self._scaling_label else objective.transform
        self._displayed_optimum = self._transform.to_data(series.target_point)
        self._optimum = objective.transform.to_data(series.target_point)
        self._has_optimum = series.optimum is not None and view.answers
        self._labeled_indices = find_top_indices(
            np.abs(self._displayed_optimum),
            LABEL_ALL_THRESHOLD if objective.parameter_count <= LABEL_ALL_THRESHOLD else TOP_LABEL_COUNT,
        )
        unlabeled_indices = np.delete(np.arange(objective.parameter_count), self._labeled_indices)
        self._unlabeled_indices = unlabeled_indices[:: -(-len(unlabeled_indices) // MAX_LINES) or 1]
        self.y_axis = self._build_y_axis()
        self._color = theme.get_run_color(series.color)
        self._line_raster: LineRaster | None = None  # currently displayed
        self._names = {
            index: (
                objective.parameter_names[index],
                format_display_number(self._optimum[index]) if self._has_optimum else "",
            )
            for index in self._labeled_indices
        }
        self.reserve_label_margin(self._names.values())

    @cached_property
    def _params(self) -> Floats:
        with np.errstate(all="ignore"):
            return self._transform.to_data(self._path.values)

    def _build_y_axis(self) -> Axis:
        """Return a symlog axis if the weights differ widely in magnitude or diverge, else a linear one."""
        series, target_magnitudes = self.selected_series, np.abs(self.selected_series.target_point)
        magnitudes = np.abs(self._displayed_optimum)[
            (target_magnitudes > NEGLIGIBLE_FRACTION * target_magnitudes.max())
            & (self._displayed_optimum != 0)
        ]
        linear_threshold = max_magnitude = 0.0
        if series.downsampled.is_diverging:
            linear_threshold = float(np.abs(self._params[:2]).max())
            max_magnitude = np.abs(self._params[-1]).max()
        elif len(magnitudes) and self.scene.objective.is_convex and not self._scaling_label:
            linear_threshold = float(np.percentile(magnitudes, 25 if len(self._unlabeled_indices) else 0))
            max_magnitude = magnitudes.max()
        if max_magnitude > LOG_SCALE_RATIO * linear_threshold > 0:
            return Axis(f"{self._scaling_label or 'value'} (log scale)", SymlogScale(linear_threshold))
        return Axis(f"{self._scaling_label} value".strip())

    @cached_property
    def _default_limits(self) -> AxisLimits:
        values = np.array(
            [
                self._params.min(),
                self._params.max(),
                self._displayed_optimum.min(),
                self._displayed_optimum.max(),
                0,
            ]
        )
        return self.time_range, pad_range(self.y_axis.scale.transform_values(values), 0.06)

    def get_default_limits(self) -> AxisLimits:
        return self._default_limits

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        optimum_label = "optimum, given in the data's units" if self._scaling_label else "optimum"
        entries = [LegendEntry(optimum_label, "dashed", self.theme["muted"])] if self._has_optimum else []
        if unlabeled_count := self.scene.objective.parameter_count - len(self._labeled_indices):
            prefix = (
                f"{len(self._unlabeled_indices):,} of "
                if len(self._unlabeled_indices) < unlabeled_count
                else ""
            )
            entries.append(
                LegendEntry(f"{prefix}{unlabeled_count:,} smaller weights", "thin", self.theme["points"])
            )
        return entries

    def describe_point(self, point: Floats, layer: Any) -> str:
        """Return hover text for the line nearest to `point`, at the nearest plotted step."""
        nearest_index = int(
            np.abs(self.get_time_coords(self.selected_series, self._path.steps) - point[0]).argmin()
        )
        visible_indices = np.r_[self._labeled_indices, self._unlabeled_indices]
        distances = np.abs(
            self.y_axis.scale.transform_values(self._params[nearest_index, visible_indices]) - point[1]
        )
        if not distances.min() < HOVER_FRACTION * np.ptp(self._default_limits[1]):
            return ""
        index = visible_indices[distances.argmin()]
        value = self.scene.objective.transform.to_data(self._path.values[nearest_index])[index]
        name, step = self.scene.objective.parameter_names[index], self._path.steps[nearest_index]
        text = f"{name}: {format_display_number(value)} at step {step:,}"
        return f"{text}, optimum {format_display_number(self._optimum[index])}" if self._has_optimum else text

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        if not len(self._unlabeled_indices):
            return None
        axes = self.y_axis.label, self.view.align, self.view.log_time
        return self.selected_series.downsampled, axes, limits, area.size().toTuple(), self.theme

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[LineRaster]:
        times = self.get_time_coords(self.selected_series, self._path.steps)
        sample_indices = np.unique(
            times.searchsorted(np.linspace(*limits[0], RASTER_POINTS)).clip(0, len(times) - 1)
        )
        sample_indices = np.unique(np.r_[max(sample_indices[0] - 1, 0), sample_indices])
        image = QImage((area.size() * RASTER_SCALE).toSize(), QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(0)
        # Opacity decreases with the line count, so that dense regions stay distinguishable.
        color = with_opacity(
            self.theme["points"], float(np.clip(4 / np.sqrt(len(self._unlabeled_indices)), 0.14, 0.8))
        )
        with QPainter(image) as painter:
            # The first image row is the bottom.
            canvas = Canvas(painter, self.theme, QRectF(image.rect()), (limits[0], limits[1][::-1]))
            for index in self._unlabeled_indices:
                report_progress()
                y_values = self.y_axis.scale.transform_values(self._params[sample_indices, index])
                canvas.draw_line(
                    np.column_stack([times[sample_indices], y_values]), color, 0.9 * RASTER_SCALE
                )
        yield LineRaster(self.selected_series.downsampled, limits, image)

    def paint_background(self, canvas: Canvas, layer: LineRaster | None) -> None:
        self._line_raster = layer if layer and layer.run is self.selected_series.downsampled else None
        with canvas.clip_to_area():
            if self._line_raster and self.view.ahead:
                canvas.painter.setOpacity(0.3)
                canvas.draw_image_in_limits(self._line_raster.limits, self._line_raster.image)
                canvas.painter.setOpacity(1)
            for y in (
                self.y_axis.scale.transform_values(self._displayed_optimum[self._labeled_indices])
                if self._has_optimum
                else ()
            ):
                canvas.draw_hline(y, with_opacity(self.theme["muted"], 0.7), dashed=True)
        curves = {index: Curve(self._path.steps, self._params[:, index]) for index in self._labeled_indices}
        self.paint_lines(
            canvas,
            [
                Line(self.selected_series, curve, self._color, 1.7, *self._names[index])
                for index, curve in curves.items()
            ],
        )

    def paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        if self._line_raster:
            # Round to pixel columns, so that each column is painted once.
            ends = [self.get_playhead_coord(previous) if previous else 0, self.get_playhead_coord(snapshot)]
            left, right = (
                canvas.to_pixels([(time, 0) for time in ends])[:, 0].clip(-1, canvas.area.right()).round()
            )
            with preserve_painter_state(canvas.painter):
                strip = QRectF(left, canvas.area.top(), right - left, canvas.area.height())
                canvas.painter.setClipRect(strip, Qt.ClipOperation.IntersectClip)
                canvas.draw_image_in_limits(self._line_raster.limits, self._line_raster.image)
        super().paint_trail(canvas, previous, snapshot)
