"""The base class of parameter-space charts: their plane, axes, markers and hover text."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options
from gdviz.objectives.projection import Plane
from gdviz.plots.base.auto_limits import compute_axis_ranges
from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, measure_text_width
from gdviz.plots.drawing.labels import find_label_rect, make_marker_obstacles
from gdviz.plots.drawing.scales import format_display_number, format_fixed_width
from gdviz.plots.drawing.theme import Theme
from gdviz.plots.scene.loss_approximation import MinimumMarker
from gdviz.plots.scene.scene import Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import round_significant

SCALING_LABELS = {"center": "centred", "standard": "standardised", "features": "scaled", "whiten": "whitened"}
# Relative to the median height of the plotted loss; exceeds the interpolation error.
LOWER_LOSS_TOLERANCE = 0.02
HEADER_HEIGHT = 16  # pixels above the plot for the projection note


class MinimumMarkers(NamedTuple):
    """The minima to draw, and the one that is labeled."""

    minima: Sequence[MinimumMarker] = ()
    optimum: Floats | None = None
    loss: float = -np.inf
    name: str = ""
    is_point: bool = False  # as opposed to a manifold of minima


class PlaneChart(Chart):
    """A chart whose axes lie in parameter space. Chart coordinates are plane coordinates."""

    def __init__(self, scene: Scene, view: View, theme: Theme, plane: Plane | None = None) -> None:
        super().__init__(scene, view, theme)
        self.objective, self.selected_series = scene.objective, scene.get_selected_series(view)
        self.plane = plane = plane or scene.get_plane(self.view)
        self.scaling_label = "" if plane.in_data_units else SCALING_LABELS.get(scene.scale, "")
        self.axis_names = [
            name if name == symbol or plane.is_projection else f"{name} {symbol}"
            for name, symbol in zip(plane.names, plane.symbols, strict=True)
        ]
        unit = (
            f" ({self.scaling_label})"
            if self.scaling_label and plane.explained_variance_ratio is None
            else ""
        )
        self.plane_axes = [Axis(name + unit) for name in self.axis_names]
        self.starts = plane.project_points(
            [series.downsampled.path.values[0] for series in scene.series_list]
        )
        self.optimum = (
            None
            if self.selected_series.optimum is None
            else plane.project_points(self.selected_series.optimum)
        )

    def get_limits_key(self) -> Hashable:
        dataset = self.scene.dataset
        names = (
            self.scene.experiment.get_value("formula")
            if dataset is None
            else (dataset.x_name, dataset.y_name)
        )
        return *(axis.label for axis in self.plane_axes), self.objective.parameter_count, names

    @cached_property
    def axis_ranges(self) -> tuple[Pair, ...]:
        """The default range of each axis of the plane."""
        final_coords = self.plane.project_points(self.selected_series.downsampled.final_point)
        return compute_axis_ranges(self.plane, self.starts, self.optimum, final_coords, self.series_list)

    def get_start_options(self, coords: Floats) -> Options:
        """Return the start option for `coords`, with the fewest digits that keep it under the cursor."""
        plane, transform, run = self.plane, self.objective.transform, self.selected_series.run
        point = plane.move_point(self.selected_series.downsampled.path.values[0], coords)
        if point is None:
            return {}
        params = transform.to_data(point)
        start = np.array(run.config.start)
        tolerance = 1e-3 * np.ptp(self.axis_ranges, axis=1)
        changed_indices = np.flatnonzero(~np.isclose(params, start, rtol=1e-12, atol=0))
        for digits in range(3, 17):
            start[changed_indices] = [round_significant(value, digits) for value in params[changed_indices]]
            if np.all(np.abs(plane.project_points(transform.from_data(start)) - coords) < tolerance):
                break
        return {"start": tuple(start.tolist())}

    def format_data_parameters(self, point: Floats) -> str:
        """Format the parameters of `point` in data units if the axes are scaled, else return ""."""
        if not self.scaling_label or self.plane.is_projection:
            return ""
        transform = self.objective.transform
        params = transform.to_data(point)
        # The round trip through the optimizer's space leaves rounding error on a zero.
        params = np.where(
            np.abs(params) < 1e-12 * np.abs(transform.to_data(self.objective.parameter_scale)), 0, params
        )
        return ", ".join(
            f"{name} = {format_display_number(value)}"
            for name, value in zip(self.objective.symbols, params, strict=True)
        )

    def describe_loss(self, coords: Floats) -> str:
        """Return the hover text with the loss at `coords`."""
        point = self.plane.inverse_transform(coords)
        loss, is_exact = self.scene.approximation.estimate_loss(point)
        parameter_text = self.format_data_parameters(point)
        loss_text = f"loss {'' if is_exact else '≈ '}{format_display_number(loss)}"
        return f"{parameter_text}: {loss_text}" if parameter_text else loss_text

    def get_markers(self, is_sampled: bool, losses: Floats | None = None) -> MinimumMarkers:
        """Return the minimum markers consistent with the plotted `losses`, subsampled if `is_sampled`."""
        scene, approximation = self.scene, self.scene.approximation
        is_subsampled = not approximation.has_true_minima and (is_sampled or scene.is_preview)
        markers = self.select_markers(approximation.minima if is_sampled else scene.minima, is_subsampled)
        # The search for minima covers a limited region, and the plot may show a lower loss.
        if losses is None or self.objective.is_convex or not np.isfinite(losses).any():
            return markers
        finite_losses = losses[np.isfinite(losses)]
        tolerance = LOWER_LOSS_TOLERANCE * abs(np.median(finite_losses) - finite_losses.min())
        if markers.loss - finite_losses.min() > tolerance:
            return markers._replace(name=markers.name.replace("minim", "local minim"))
        return markers

    def select_markers(self, minima: Sequence[MinimumMarker], is_subsampled: bool) -> MinimumMarkers:
        """Return markers for `minima`, labeling the global minimum nearest to the selected run's optimum."""
        optimum = self.selected_series.optimum
        global_minima = [minimum for minimum in minima if minimum.is_global]
        if not (self.view.answers and global_minima) or optimum is None:
            return MinimumMarkers()
        nearest_minimum = min(global_minima, key=lambda minimum: _compute_distance(minimum, optimum))
        name = ("sample's " if is_subsampled else "") + (
            "minimum" if nearest_minimum.manifold is None else "minima"
        )
        visible_minima = () if self.plane.is_projection else minima
        return MinimumMarkers(
            visible_minima,
            nearest_minimum.point if is_subsampled else optimum,
            nearest_minimum.loss,
            name,
            nearest_minimum.manifold is None,
        )

    def format_label(self, name: str, point: Floats) -> str:
        """Return `name`, followed by the parameters of `point` in data units if the axes are scaled."""
        return f"{name}\n{self.format_data_parameters(point)}".strip()

    def lay_out_labels(
        self, canvas: Canvas, annotations: Sequence[tuple[Floats, str, Floats]], obstacles: list[Floats]
    ) -> list[tuple[QRectF, str]]:
        """Position a label for each (pixel, name, point) in `annotations`, avoiding `obstacles`."""
        obstacle_pixels = np.concatenate(
            [*obstacles, *(make_marker_obstacles(pixel) for pixel, _, _ in annotations)]
        )
        labels: list[tuple[QRectF, str]] = []
        for pixel, name, point in annotations:
            if canvas.is_visible(pixel):
                text, occupied_rects = self.format_label(name, point), [box for box, _ in labels]
                labels.append(
                    (find_label_rect(canvas.area, text, pixel, obstacle_pixels, occupied_rects), text)
                )
        return labels

    def paint_projection_note(self, canvas: Canvas, snapshot: Snapshot) -> None:
        """Paint the header of a projection, with the true loss and the loss in the plane."""
        if not self.plane.is_projection:
            return
        area, plane, loss_text = canvas.area, self.plane, ""
        y, left, right = area.top() - HEADER_HEIGHT / 2 - 2, 8.0, area.right() + self.right_margin - 8
        if (metrics := snapshot.metrics) and self.selected_series.visible:
            loss, is_exact = self.scene.approximation.estimate_loss(
                plane.inverse_transform(plane.project_points(metrics.point))
            )
            plane_loss_text = ("" if is_exact else "≈ ") + format_fixed_width(loss)
            loss_text = f"true loss {format_fixed_width(metrics.train_loss)} · plane's {plane_loss_text}"
            canvas.draw_text(
                right, y, loss_text, self.theme.get_run_color(self.selected_series.color), 1, TICK_FONT_SIZE
            )
        fixed_note = "others fixed at " + ("the run's end" if self.optimum is None else "the minimum")
        detail = (
            fixed_note
            if plane.explained_variance_ratio is None
            else f"{int(100 * plane.explained_variance_ratio + 1e-6)} % of it in this plane"
        )
        available_width = (
            right - left - measure_text_width("true loss 0.00000 · plane's ≈ 0.00000", TICK_FONT_SIZE) - 8
        )
        candidates = (
            text
            for text in (f"projected path, {detail}", "projected path")
            if measure_text_width(text, TICK_FONT_SIZE) < available_width
        )
        canvas.draw_text(left, y, next(candidates, "projected"), self.theme["muted"], size=TICK_FONT_SIZE)


def _compute_distance(minimum: MinimumMarker, point: Floats) -> float:
    points = minimum.point[None] if minimum.manifold is None else minimum.manifold
    return float(np.nanmin(np.linalg.norm(points - point, axis=1)))
