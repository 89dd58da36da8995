"""Charts for one feature: the data, each run's curve, its residuals and the best fit."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.experiment.documents.document import View
from gdviz.models.common.capabilities import LinearTerms, Penalized
from gdviz.models.common.losses import compute_half_squared_error
from gdviz.plots.base.model_chart import LIVE_FLOP_BUDGET
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.labels import paint_label
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, pad_range
from gdviz.plots.drawing.scales import (
    ClassLabelScale,
    LinearScale,
    Ticks,
    format_display_number,
    format_fixed_width,
)
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.fit.chart import (
    EMPTY_LIMITS,
    MAX_DOTS,
    MAX_MARKED_ROWS,
    SPARSE_DOT_THRESHOLD,
    FitChart,
    to_class_scores,
)
from gdviz.plots.fit.density import Density
from gdviz.plots.scene.names import format_column_title
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Pair

POINT_SPACING = 2  # pixels between the points of a curve
MIN_POINTS = 48
# Multiple of the y range; the default limits exclude an initial fit farther from the data.
MAX_INITIAL_FIT_OFFSET = 1.7
MAX_CLASS_BAND_HEIGHT = 0.45  # maximum total height of the class rows below probability 0
CLASS_ROW_HEIGHT = 0.12


class OneFeatureChart(FitChart):
    """Base class of the fit charts with one feature on the x axis."""

    shows_features = True

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.x_axis = self.build_feature_axis(0)

    def choose_resolution(self, area: QRectF, flop_budget: float) -> int:
        objective = self.objective
        if objective is None or (isinstance(objective, LinearTerms) and objective.is_straight_line):
            return 2
        max_points = max(flop_budget / self.parameter_count / max(len(self.series_list), 1), MIN_POINTS)
        return int(min(area.width() / POINT_SPACING, max_points)) + 2

    def evaluate_model(
        self, snapshot: Snapshot, limits: AxisLimits, resolution: int
    ) -> dict[RunSeries, Floats]:
        return {
            series: self.compute_curve(snapshot.get_point(series), limits, resolution)
            for series in self.series_list
        }

    def compute_curve(self, point: Floats, limits: AxisLimits, resolution: int) -> Floats:
        """Return `resolution` rows of x and the predictions at x, for the parameters `point`."""
        assert self.objective is not None
        x = np.linspace(*limits[0], resolution)[:, None]
        return np.column_stack([x, self.objective.predict_values(point, x)])

    def paint_boundaries(self, canvas: Canvas, point: Floats, color: QColor) -> None:
        """Draw a vertical line at each decision boundary for the parameters `point`."""
        assert self.objective is not None
        x = np.linspace(*canvas.limits[0], self.choose_resolution(canvas.area, LIVE_FLOP_BUDGET))
        scores = to_class_scores(self.objective.predict_outputs(point, x[:, None]))
        predicted_classes = scores.argmax(axis=1)
        for index in np.flatnonzero(np.diff(predicted_classes)):
            margin_before, margin_after = (
                scores[index : index + 2, predicted_classes[index]]
                - scores[index : index + 2, predicted_classes[index + 1]]
            )
            boundary_x = x[index] + (x[index + 1] - x[index]) * margin_before / (margin_before - margin_after)
            canvas.draw_line([(boundary_x, y) for y in canvas.limits[1]], color, 1.8, dashed=True)

    def get_boundary_entries(self) -> list[LegendEntry]:
        """Return the legend entry for the decision boundary, or none for regression."""
        last_series = self.series_list[-1:] if self.classes else []
        return [
            LegendEntry("boundary", "dashed", self.theme.get_run_color(series.color))
            for series in last_series
        ]


class CurveChart(OneFeatureChart):
    """Chart of a regression curve, or of a binary classifier's probability of the second class."""

    shows_y = True

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.y_axis = Axis(
            format_column_title(self.dataset.y_name),
            ClassLabelScale(self.classes) if self.classes else LinearScale(),
        )
        self._is_dense = len(self.dataset) > MAX_DOTS

    def make_row(self, coords: tuple[float, float], y: float) -> Floats:
        return np.array([coords[0], float(coords[1] > 0.5) if self.classes else coords[1]])

    def get_default_limits(self) -> AxisLimits:
        if self.dataset.extent is None:
            return EMPTY_LIMITS
        x_range, y_range = (np.array(span) for span in self.dataset.extent)
        if self.objective and not self.classes:
            # Include the initial fit, unless it is so far away that the data would be compressed.
            x = np.linspace(x_range[0], x_range[1], 5)[:, None]
            initial_predictions = self.objective.predict_values(
                self.scene.series_list[0].run.get_points(0), x
            )
            offsets = np.abs(initial_predictions - y_range.mean())
            nearest_indices = np.argsort(offsets)[:3]
            is_included = offsets[nearest_indices] < MAX_INITIAL_FIT_OFFSET * np.ptp(y_range)
            y_range = np.r_[y_range, initial_predictions[nearest_indices[is_included]]]
        return pad_range(x_range, 0.05), pad_range(y_range, 0.08)

    def get_caption(self, snapshot: Snapshot) -> str:
        objective, equation = self.objective, self.scene.experiment.model.equation
        if not (equation and isinstance(objective, LinearTerms) and objective.degree == 1):
            return super().get_caption(snapshot)
        params = snapshot.get_params(self.scene.get_selected_series(self.view))
        if not objective.has_intercept:
            equation = equation.replace(" + {1}", "")
        text = equation.format(*map(format_fixed_width, params)).replace("+ −", "− ")
        return f"{'p' if self.classes else 'ŷ'} = {text}"

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return (self.dataset, limits, area.width(), area.height()) if self._is_dense else None

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[Density]:
        yield Density.from_points(self.dataset.x, self.dataset.y, limits, area)

    def _get_reference_fits(self) -> list[tuple[LegendEntry, Floats]]:
        """Return the legend entry and the parameters of each reference fit."""
        if self.objective is None or not self.view.answers:
            return []
        objective = self.scene.objective
        least_squares_entry = LegendEntry("least squares", "dashed", self.theme["text"])
        minimum_points = [minimum.point for minimum in self.scene.minima[:1]]
        is_squared_error = self.objective.loss_spec.value_fn is compute_half_squared_error
        is_penalized = isinstance(objective, Penalized) and bool(objective.l1 or objective.l2)
        if objective.is_convex and is_squared_error and not is_penalized:
            return [(least_squares_entry, point) for point in minimum_points]
        minimum_entry = LegendEntry("at the minimum", "thin", self.theme["muted"])
        fits = [(minimum_entry, point) for point in minimum_points]
        if isinstance(objective, LinearTerms) and objective.least_squares_params is not None:
            fits.insert(
                0, (least_squares_entry, objective.transform.from_data(objective.least_squares_params))
            )
        return fits

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        point_color, entries = self.theme["points"], []
        if self._is_dense:
            entries.append(LegendEntry("density of rows", "patch", point_color))
        elif len(self.sampled_splits[1]):
            entries += [LegendEntry("train", "dot", point_color), LegendEntry("test", "ring", point_color)]
        if self.highlighted_series and not self.highlighted_series.run.batches.is_full:
            entries.append(
                LegendEntry("this batch", "dot", self.theme.get_run_color(self.highlighted_series.color))
            )
        return entries + [entry for entry, _ in self._get_reference_fits()] + self.get_boundary_entries()

    def paint_points(self, canvas: Canvas) -> None:
        train_rows, test_rows = self.sampled_splits
        theme = self.theme
        is_sparse = len(self.dataset) <= SPARSE_DOT_THRESHOLD / 2
        radius = 3.0 if is_sparse else 2.0
        canvas.draw_dots(
            canvas.to_pixels(train_rows), radius, with_opacity(theme["points"], 1 if is_sparse else 0.6)
        )
        canvas.draw_dots(canvas.to_pixels(test_rows), radius, theme["panel"], theme["points"])

    def paint_background(self, canvas: Canvas, layer: Density | None) -> None:
        with canvas.clip_to_area():
            if not self._is_dense:
                self.paint_points(canvas)
            elif layer:
                layer.paint(canvas)
            for entry, point in self._get_reference_fits():
                curve = self.compute_curve(
                    point, canvas.limits, self.choose_resolution(canvas.area, LIVE_FLOP_BUDGET)
                )
                canvas.draw_line(curve, entry.color, 1.2, dashed=entry.marker == "dashed")

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        batch = self.get_batch_rows(snapshot)
        with canvas.clip_to_area():
            for series, curve in self.get_values(canvas, snapshot).items():
                (color, width), point = self.get_pen(series), snapshot.get_point(series)
                if series is self.highlighted_series and self.view.residuals:
                    self._paint_residuals(canvas, point, batch, color)
                if self.classes and series is self.series_list[-1]:
                    self.paint_boundaries(canvas, point, color)
                _paint_curve(canvas, curve, color, width, label_offscreen=series is self.highlighted_series)
            if batch is not None and self.highlighted_series:
                canvas.draw_dots(
                    canvas.to_pixels(batch),
                    4.2,
                    self.theme.get_run_color(self.highlighted_series.color),
                    self.theme["panel"],
                )

    def _paint_residuals(self, canvas: Canvas, point: Floats, batch: Floats | None, color: QColor) -> None:
        assert self.objective is not None
        if batch is None and self._is_dense:
            return
        rows = (
            self.sampled_splits[0][:: -(-len(self.sampled_splits[0]) // MAX_MARKED_ROWS)]
            if batch is None
            else batch
        )
        predicted_pixels = canvas.to_pixels(
            np.column_stack([rows[:, 0], self.objective.predict_values(point, rows[:, :1])])
        )
        canvas.draw_vlines(
            canvas.to_pixels(rows),
            predicted_pixels[:, 1],
            with_opacity(color, 0.35 if batch is None else 0.7),
        )

    def paint_fit(self, canvas: Canvas, point: Floats, color: QColor, width: float) -> None:
        curve = self.compute_curve(
            point, canvas.limits, self.choose_resolution(canvas.area, LIVE_FLOP_BUDGET)
        )
        _paint_curve(canvas, curve, color, width)


def _paint_curve(
    canvas: Canvas, curve: Floats, color: QColor, width: float, label_offscreen: bool = False
) -> None:
    """Draw `curve`, or an edge marker if it is entirely above or below the plot area."""
    pixels = canvas.to_pixels(curve)
    if pixels[:, 1].min() > canvas.area.bottom() or pixels[:, 1].max() < canvas.area.top():
        area, y = canvas.area, pixels[0, 1]
        canvas.draw_current_point(np.array([area.center().x(), y]), color)
        if label_offscreen:
            text = f"ŷ = {format_display_number(np.interp(np.mean(canvas.limits[0]), *curve.T), 3)} here"
            top = np.clip(y, area.top() + 1, area.bottom() - 19)
            paint_label(canvas, area.center().x() + 10, top, text)
    elif len(pixels) == 2:
        canvas.draw_segments(pixels[None], color, width)
    else:
        canvas.draw_polyline(pixels, color, width)


class ProbabilityScale(LinearScale):
    """A linear scale with ticks only in [0, 1]."""

    def compute_ticks(self, span: Pair, max_count: float) -> Ticks:
        return [tick for tick in super().compute_ticks(span, max_count) if 0 <= tick[0] <= 1]


class ClassCurvesChart(OneFeatureChart):
    """Chart for three or more classes: a probability curve and a row of points per class."""

    requires_class = True

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.y_axis = Axis("probability", ProbabilityScale())
        self._row_height = min(CLASS_ROW_HEIGHT, MAX_CLASS_BAND_HEIGHT / len(self.classes))

    def get_row_coords(self, rows: Floats) -> Floats:
        return np.column_stack([rows[:, 0], -self._row_height * (rows[:, 1] + 0.8)])

    def make_row(self, coords: tuple[float, float], y: float) -> Floats:
        return np.array([coords[0], y])

    def get_default_limits(self) -> AxisLimits:
        x_range = (
            pad_range(np.array(self.dataset.extent[0]), 0.05) if self.dataset.extent else EMPTY_LIMITS[0]
        )
        return x_range, (-self._row_height * (len(self.classes) + 0.5), 1.06)

    def get_legend_entries(self, layer: Any) -> list[LegendEntry]:
        test_entries = [LegendEntry("hollow: test")] * bool(len(self.sampled_splits[1]))
        return (
            self.get_class_entries() + test_entries + self.get_boundary_entries() + self.get_sample_entries()
        )

    def paint_background(self, canvas: Canvas, layer: Any) -> None:
        with canvas.clip_to_area():
            self.paint_points(canvas)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        with canvas.clip_to_area():
            for series, curves in self.get_values(canvas, snapshot).items():
                self.paint_boundaries(
                    canvas, snapshot.get_point(series), self.theme.get_run_color(series.color)
                )
                for class_index in range(len(self.classes)) if series is self.highlighted_series else ():
                    canvas.draw_line(
                        curves[:, [0, class_index + 1]], self.theme.get_class_color(class_index), 2.4
                    )

    def paint_fit(self, canvas: Canvas, point: Floats, color: QColor, width: float) -> None:
        self.paint_boundaries(canvas, point, color)
