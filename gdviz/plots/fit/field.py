"""Charts for two features: the model's output as an image, with decision boundaries or contours."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QImage

from gdviz.experiment.documents.document import View
from gdviz.plots.base.model_chart import FULL_FLOP_BUDGET, LIVE_FLOP_BUDGET
from gdviz.plots.drawing.axes import COLORBAR_WIDTH, paint_colorbar
from gdviz.plots.drawing.canvas import Canvas, to_qimage
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, equalize_aspect, pad_range
from gdviz.plots.drawing.overlay import Overlay
from gdviz.plots.drawing.scales import LinearScale, format_display_number
from gdviz.plots.drawing.theme import Theme, apply_colormap, with_opacity
from gdviz.plots.fit.chart import (
    EMPTY_LIMITS,
    SPARSE_DOT_THRESHOLD,
    TRANSPARENT,
    FitChart,
    predict_classes,
    to_class_scores,
)
from gdviz.plots.fit.grid import FeatureGrid
from gdviz.plots.scene.names import format_column_title
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Pair

MIN_CELL_SIZE = 3  # pixels
MIN_CELLS = 300
FLOPS_PER_CELL = 500  # cost of coloring and contouring one output of one cell, in multiplications
# Features whose ranges differ by less than this ratio probably share a unit, so they get equal scales.
EQUAL_ASPECT_RATIO = 1.5
MAX_HIGHLIGHTED_ROWS = 16
COLOR_LEVELS = 24  # distinct point colors for regression


class Resolution(NamedTuple):
    """The grid size and level of detail of a `Field`."""

    columns: int
    rows: int
    marks_misclassified: bool  # false during playback for a large network on many rows


class Field(NamedTuple):
    """The model evaluated on a feature grid: image, contours per run and misclassified rows."""

    image: QImage | None  # of the highlighted run
    lines: dict[RunSeries, list[list[Floats]]]
    misclassified_rows: Floats  # sampled rows that the highlighted run misclassifies


class FieldChart(FitChart):
    """Base class of the fit charts with one feature on each axis."""

    has_grid = False
    shows_features = True

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.x_axis, self.y_axis = self.build_feature_axis(0), self.build_feature_axis(1)
        self._points_overlay = Overlay()

    def make_row(self, coords: tuple[float, float], y: float) -> Floats:
        return np.array([*coords, y])

    @cached_property
    def _default_limits(self) -> AxisLimits:
        rows = self.sampled_rows
        return (pad_range(rows[:, 0], 0.06), pad_range(rows[:, 1], 0.06)) if len(rows) else EMPTY_LIMITS

    def get_default_limits(self) -> AxisLimits:
        return self._default_limits

    def fit_limits(self, limits: AxisLimits, area: QRectF) -> AxisLimits:
        extents = np.ptp(limits, axis=1)
        return equalize_aspect(limits, area) if extents.max() < EQUAL_ASPECT_RATIO * extents.min() else limits

    def choose_resolution(self, area: QRectF, flop_budget: float) -> Resolution:
        output_count, run_count = max(len(self.classes) - 1, 1), max(len(self.series_list), 1)
        cell_flops = (self.parameter_count + FLOPS_PER_CELL * output_count) * run_count
        cell_count = max(flop_budget / cell_flops, MIN_CELLS)
        cell_size = max((area.width() * area.height() / cell_count) ** 0.5, MIN_CELL_SIZE)
        columns, rows = (int(side / cell_size) + 2 for side in (area.width(), area.height()))
        row_flops = len(self.sampled_rows) * self.parameter_count
        return Resolution(columns, rows, flop_budget >= FULL_FLOP_BUDGET or row_flops <= 2 * flop_budget)

    def evaluate_model(self, snapshot: Snapshot, limits: AxisLimits, resolution: Resolution) -> Field:
        assert self.objective is not None
        grid = FeatureGrid(limits, *resolution[:2])
        image = None
        lines = {}
        misclassified_rows = self.sampled_rows[:0]
        for series in self.series_list:
            outputs = self.objective.predict_outputs(snapshot.get_point(series), grid.points)
            lines[series] = self.compute_contours(grid, outputs, series is self.highlighted_series)
            if series is self.highlighted_series:
                image = self.render_image(grid, outputs)
                misclassified_rows = (
                    self.find_misclassified_rows(snapshot.get_point(series))
                    if resolution.marks_misclassified
                    else misclassified_rows
                )
        return Field(image, lines, misclassified_rows)

    def compute_contours(
        self, grid: FeatureGrid, outputs: Floats, is_highlighted: bool
    ) -> list[list[Floats]]:
        """Return a run's contour lines per level: the main level first, then any minor levels."""
        raise NotImplementedError

    def render_image(self, grid: FeatureGrid, outputs: Floats) -> QImage:
        """Render the model's `outputs` on `grid` as an image."""
        raise NotImplementedError

    def find_misclassified_rows(self, point: Floats) -> Floats:
        """Return the sampled rows that the parameters `point` misclassify."""
        return self.sampled_rows[:0]

    def _paint_cached_points(self, canvas: Canvas) -> None:
        self._points_overlay.paint(canvas, self.paint_points)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        with canvas.clip_to_area():
            if not self.series_list:
                self._paint_cached_points(canvas)
                return
            field: Field = self.get_values(canvas, snapshot)
            if field.image is not None:
                canvas.draw_grid_image(canvas.limits, field.image)
            if (
                (batch_color := self._batch_color)
                and (batch := self.get_batch_rows(snapshot)) is not None
                and not snapshot.is_skipping_steps
            ):
                canvas.draw_dots(canvas.to_pixels(batch[:, :2]), 7.5, batch_color)
            self._paint_cached_points(canvas)
            self._paint_misclassified(canvas, canvas.to_pixels(field.misclassified_rows[:, :2]))
            for series, (main_contours, *minor_contours) in field.lines.items():
                color, width = self.get_pen(series)
                canvas.draw_lines(
                    [line for level in minor_contours for line in level], with_opacity(color, 0.7), 1
                )
                canvas.draw_lines(main_contours, color, min(width, 2.4))

    def _paint_misclassified(self, canvas: Canvas, pixels: Floats) -> None:
        if len(self.sampled_rows) <= SPARSE_DOT_THRESHOLD:
            canvas.draw_dots(
                pixels,
                self.get_dot_radius(canvas) + 2.2,
                TRANSPARENT,
                with_opacity(self.theme["text"], 0.6),
                0.9,
            )
        else:  # rings would hide dense points and are too slow
            cross = 2 * np.array([[[-1, -1], [1, 1]], [[-1, 1], [1, -1]]])
            canvas.draw_segments(
                (pixels[:, None, None] + cross).reshape(-1, 2, 2), with_opacity(self.theme["text"], 0.5)
            )

    def paint_fit(self, canvas: Canvas, point: Floats, color: QColor, width: float) -> None:
        assert self.objective is not None
        grid = FeatureGrid(canvas.limits, *self.choose_resolution(canvas.area, LIVE_FLOP_BUDGET)[:2])
        canvas.draw_lines(
            self.compute_contours(grid, self.objective.predict_outputs(point, grid.points), False)[0],
            color,
            width,
        )

    @property
    def _batch_color(self) -> QColor | None:
        """The highlight color of the mini-batch rows, or None if disabled or the batch is too large."""
        series = self.highlighted_series
        if series is None or series.run.batches.is_full or not self.view.batch_contour:
            return None
        return (
            with_opacity(self.theme.get_run_color(series.color), 0.35)
            if series.run.batches.size <= MAX_HIGHLIGHTED_ROWS
            else None
        )

    def get_batch_entries(self) -> list[LegendEntry]:
        """Return the legend entry for the mini-batch rows if they are highlighted."""
        return [LegendEntry("batch", "dot", self._batch_color)] if self._batch_color else []


class BoundaryChart(FieldChart):
    """Chart of a classifier's decision regions and boundaries."""

    requires_class = True

    def compute_contours(
        self, grid: FeatureGrid, outputs: Floats, is_highlighted: bool
    ) -> list[list[Floats]]:
        return [grid.compute_boundaries(to_class_scores(outputs))]

    def render_image(self, grid: FeatureGrid, outputs: Floats) -> QImage:
        return grid.render_class_image(to_class_scores(outputs), self.theme)

    def find_misclassified_rows(self, point: Floats) -> Floats:
        assert self.objective is not None
        rows = self.sampled_rows
        if not self.view.residuals:
            return rows[:0]
        return np.asarray(
            rows[predict_classes(self.objective.predict_outputs(point, rows[:, :2])) != rows[:, 2]]
        )

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        entries = self.get_class_entries() + [LegendEntry("hollow: test")] * bool(len(self.sampled_splits[1]))
        if self.highlighted_series and self.view.residuals:
            is_sparse = len(self.sampled_rows) <= SPARSE_DOT_THRESHOLD
            entries.append(LegendEntry(f"{'ringed' if is_sparse else 'crossed'}: misclassified"))
        return entries + self.get_batch_entries() + self.get_sample_entries()

    def describe_point(self, point: Floats, layer: Any) -> str:
        if not (self.objective and self.highlighted_series and self.snapshot):
            return ""
        probabilities = self.objective.predict_values(
            self.snapshot.get_point(self.highlighted_series), point[None]
        )[0]
        probabilities = (
            np.array([1 - probabilities, probabilities]) if np.ndim(probabilities) == 0 else probabilities
        )
        return f"p({self.classes[probabilities.argmax()][:30]}) = {probabilities.max():.2f}"


class ValueFieldChart(FieldChart):
    """Regression chart with points colored by y, so that contrast with the field shows the residual."""

    right_margin = COLORBAR_WIDTH

    @cached_property
    def _y_range(self) -> Pair:
        return pad_range(self.sampled_rows[:, 2], 0) if len(self.sampled_rows) else EMPTY_LIMITS[1]

    @cached_property
    def _levels(self) -> list[float]:
        """The contour levels, sorted by distance from the median of y."""
        levels = [position for position, _ in LinearScale().compute_ticks(self._y_range, 7)]
        return sorted(levels, key=lambda level: abs(level - np.median(self.sampled_rows[:, 2])))

    def _normalize_signed(self, values: Floats) -> Floats:
        low, high = self._y_range
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.clip((values - low) * (2 / (high - low)) - 1, -1, 1))

    def compute_contours(
        self, grid: FeatureGrid, outputs: Floats, is_highlighted: bool
    ) -> list[list[Floats]]:
        return grid.compute_contours(outputs, self._levels if is_highlighted else self._levels[:1])

    def render_image(self, grid: FeatureGrid, outputs: Floats) -> QImage:
        return to_qimage(
            apply_colormap(
                self.theme.value_colormap, self._normalize_signed(outputs).reshape(grid.rows, grid.columns)
            )
        )

    def paint_points(self, canvas: Canvas) -> None:
        radius = 1.15 * self.get_dot_radius(canvas)
        edge_color = with_opacity(
            self.theme["text"], 0.75 if len(self.sampled_rows) <= SPARSE_DOT_THRESHOLD else 0.3
        )
        for rows, symbol in zip(self.sampled_splits, "os", strict=True):
            pixels = canvas.to_pixels(rows[:, :2])
            color_levels = np.round(self._normalize_signed(rows[:, 2]) * COLOR_LEVELS) / COLOR_LEVELS
            for color_level in np.unique(color_levels):
                fill = QColor(*apply_colormap(self.theme.value_colormap, color_level[None])[0].tolist())
                canvas.draw_dots(pixels[color_levels == color_level], radius, fill, edge_color, 0.8, symbol)

    def paint_background(self, canvas: Canvas, layer: Any) -> None:
        low, high = self._y_range
        ticks = [
            ((position - low) / (high - low), text)
            for position, text in LinearScale().compute_ticks(self._y_range, 7)
        ]
        paint_colorbar(canvas, self.theme.value_colormap, ticks, "")

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        entries = [LegendEntry(f"colour: {format_column_title(self.dataset.y_name)[:30]}")]
        if self.series_list:
            color = self.theme.get_run_color(self.series_list[-1].color)
            entries.append(LegendEntry(f"ŷ = {format_display_number(self._levels[0], 12)}", "line", color))
        entries += [LegendEntry("test", "s", self.theme["points"])] * bool(len(self.sampled_splits[1]))
        return entries + self.get_batch_entries() + self.get_sample_entries()

    def describe_point(self, point: Floats, layer: Any) -> str:
        if not (self.objective and self.highlighted_series and self.snapshot):
            return ""
        parameters = self.snapshot.get_point(self.highlighted_series)
        return f"ŷ = {format_display_number(self.objective.predict_values(parameters, point[None])[0])}"
