"""Base class of the 2D charts of a parameter plane, with paths and minimum markers."""

from typing import Any

import numpy as np
from PySide6.QtCore import QRectF

from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options
from gdviz.plots.base.plane_chart import HEADER_HEIGHT, MinimumMarkers, PlaneChart
from gdviz.plots.base.trajectories import (
    PATH_WIDTH,
    Trajectory,
    convert_to_arcs,
    count_visible_points,
    is_oscillating,
    paint_step_numbers,
    paint_trajectories,
)
from gdviz.plots.drawing.axes import COLORBAR_WIDTH, Axis, paint_axes
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import measure_text_width
from gdviz.plots.drawing.labels import make_marker_obstacles, paint_label, sample_line_obstacles
from gdviz.plots.drawing.limits import (
    AxisLimits,
    contains_limits,
    contains_points,
    describe_aspect,
    equalize_aspect,
    shrink_limits,
)
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.drawing.trails import compute_bounding_box, repaint_regions, widen_occluded_trails
from gdviz.plots.scene.loss_approximation import MinimumMarker
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats


class ParameterChart(PlaneChart):
    """A top-down view of a parameter plane."""

    has_grid = False
    right_margin = COLORBAR_WIDTH

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.x_axis, self.y_axis = self.plane_axes
        if self.plane.explained_variance_ratio is None:
            self.drag_handles = self.starts
        self.arc_series = [
            series
            for series in self.series_list
            if series.downsampled.is_diverging and self._is_oscillating(series)
        ]
        # Laid out with the background and drawn above it.
        self._trajectories: dict[RunSeries, Trajectory] = {}
        self._labels: list[tuple[QRectF, str]] = []
        self._optimum_pixel: Floats | None = None

    def _is_oscillating(self, series: RunSeries) -> bool:
        path = series.downsampled.path
        units = 1 if self.view.equal_aspect else np.ptp(self.axis_ranges, axis=1)
        return is_oscillating(path.steps, self.plane.project_points(path.values) / units)

    def get_default_limits(self) -> AxisLimits:
        return self.axis_ranges[0], self.axis_ranges[1]

    def can_reuse_limits(self, limits: AxisLimits) -> bool:
        return contains_limits(limits, shrink_limits(self.get_default_limits(), 0.08), max_ratio=2.2)

    def contains_key_points(self, limits: AxisLimits) -> bool:
        return bool(
            contains_points(
                limits, np.array([*self.starts, *([] if self.optimum is None else [self.optimum])])
            ).all()
        )

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        return (
            super().get_plot_area(bounds, limits).adjusted(0, HEADER_HEIGHT * self.plane.is_projection, 0, 0)
        )

    def fit_limits(self, limits: AxisLimits, area: QRectF) -> AxisLimits:
        return equalize_aspect(limits, area) if self.view.equal_aspect else limits

    def get_click_options(self, point: Floats) -> Options:
        return self.get_start_options(point)

    def get_parameters_at(self, point: Floats) -> Floats | None:
        return self.plane.inverse_transform(point)

    def get_label_width(self) -> float:
        return super().get_label_width() + (
            0 if self.view.equal_aspect else measure_text_width(", stretched 0000×")
        )

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        aspect_note = describe_aspect(canvas.limits, canvas.area)
        x_axis = Axis(f"{self.x_axis.label}, {aspect_note}") if aspect_note else self.x_axis
        paint_axes(canvas, bounds, x_axis, self.y_axis, self.has_grid, self.build_legend(bounds).inline_width)

    def _build_trajectory(self, canvas: Canvas, series: RunSeries) -> Trajectory:
        path = series.downsampled.path
        coords = self.plane.project_points(path.values)
        is_visible = contains_points(canvas.limits, coords) | contains_points(
            self.get_default_limits(), coords
        )
        point_count = count_visible_points(is_visible) if series.downsampled.is_diverging else len(coords)
        steps, pixels = path.steps[:point_count].astype(float), canvas.to_pixels(coords[:point_count])
        trajectory = Trajectory(steps, pixels, self.theme.get_run_color(series.color), PATH_WIDTH)
        return convert_to_arcs(trajectory, canvas.area) if series in self.arc_series else trajectory

    def paint_markers(self, canvas: Canvas, markers: MinimumMarkers) -> None:
        """Draw the future paths and the minima of `markers`, and lay out labels to avoid overlaps."""
        trajectories = widen_occluded_trails(
            [self._build_trajectory(canvas, series) for series in self.series_list], canvas.area
        )
        self._trajectories = dict(zip(self.series_list, trajectories, strict=True))
        for trajectory in trajectories if self.view.ahead else ():
            canvas.draw_polyline(
                trajectory.pixels, with_opacity(trajectory.color, 0.5), 1 + trajectory.extra_width
            )
        minima, optimum, _, name, is_point = markers
        optimum_pixel = None if optimum is None else canvas.to_pixels(self.plane.project_points(optimum))
        self._optimum_pixel = optimum_pixel if is_point else None
        obstacles = [sample_line_obstacles(trajectory.pixels) for trajectory in trajectories]
        obstacles += [self._paint_minimum(canvas, minimum) for minimum in minima]
        annotations = [
            (
                canvas.to_pixels(self.starts[0]),
                self.start_label,
                self.scene.series_list[0].downsampled.path.values[0],
            )
        ]
        if optimum_pixel is not None and optimum is not None:
            annotations.insert(0, (optimum_pixel, name, optimum))
        self._labels = self.lay_out_labels(canvas, annotations, obstacles)

    def _paint_minimum(self, canvas: Canvas, minimum: MinimumMarker) -> Floats:
        """Draw `minimum` and return its obstacle pixels."""
        color = self.theme["text" if minimum.is_global else "muted"]
        if minimum.manifold is not None:
            pixels = canvas.to_pixels(self.plane.project_points(minimum.manifold))
            canvas.draw_polyline(pixels, color, 2.2 if minimum.is_global else 1.4)
            return pixels
        pixel = canvas.to_pixels(self.plane.project_points(minimum.point))
        if canvas.is_visible(pixel) and not minimum.is_global:
            canvas.draw_symbol(pixel, "d", 8, color)
        elif canvas.is_visible(pixel) and (
            self._optimum_pixel is None or np.abs(pixel - self._optimum_pixel).max() > 1
        ):
            canvas.draw_symbol(pixel, "star", 15, color)
        return make_marker_obstacles(pixel)

    def paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        paint_trajectories(canvas, self._trajectories, previous, snapshot)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        self.paint_projection_note(canvas, snapshot)
        with canvas.clip_to_area():
            current_pixels = [
                self._paint_last_segment(canvas, snapshot, series) for series in self._trajectories
            ]
            for box, text in self._labels:
                paint_label(canvas, box.left(), box.top(), text)
            self.paint_step_overlay(canvas, snapshot)
            optimum_pixel = np.full(2, np.nan) if self._optimum_pixel is None else self._optimum_pixel
            is_reached = any(
                np.abs(current_pixel - optimum_pixel).max() < 2 for current_pixel in current_pixels
            )
            if canvas.is_visible(optimum_pixel) and not is_reached:
                canvas.draw_symbol(optimum_pixel, "star", 15, self.theme["text"])
            canvas.draw_dots(canvas.to_pixels(self.starts), 7, self.theme["panel"], self.theme["text"], 1.8)
            for index, (series, trajectory) in enumerate(self._trajectories.items()):
                if trajectory.is_off_surface:
                    paint_step_numbers(canvas, trajectory, snapshot.steps[series])
                radius = 5.5 + trajectory.compute_extra_radius(
                    current_pixels[index], current_pixels[index + 1 :]
                )
                canvas.draw_current_point(
                    current_pixels[index], trajectory.color, radius, origin=trajectory.pixels[0]
                )
            # Draw a smaller star above the current point that covers it.
            if canvas.is_visible(optimum_pixel) and is_reached:
                canvas.draw_symbol(optimum_pixel, "star", 8, self.theme["panel"], edge_width=0)

    def paint_step_overlay(self, canvas: Canvas, snapshot: Snapshot) -> None:
        """Hook for subclasses to draw above the paths and below the current points."""

    def _paint_last_segment(self, canvas: Canvas, snapshot: Snapshot, series: RunSeries) -> Floats:
        """Draw from the last trail vertex of `series` to its current point, and return that pixel."""
        trajectory, step = self._trajectories[series], snapshot.steps[series]
        if step > trajectory.steps[-1]:
            return canvas.to_pixels(self.plane.project_points(snapshot.get_point(series)))
        if trajectory.is_off_surface:
            return trajectory.interpolate_pixel(step)
        last_index = trajectory.find_index_before(step)
        recent_pixels = canvas.to_pixels(
            self.plane.project_points(snapshot.get_path_since(series, int(trajectory.steps[last_index])))
        )
        pixels = np.r_[trajectory.pixels[last_index : last_index + 1], recent_pixels]
        if np.abs(pixels - pixels[-1]).max() > 4:  # the point's marker hides a shorter segment
            trajectory.paint(canvas, pixels)
            if trajectory.extra_width and not snapshot.is_skipping_steps:
                for upper_series in self.series_list[self.series_list.index(series) + 1 :]:
                    repaint_regions(
                        canvas,
                        self._trajectories[upper_series],
                        snapshot.steps[upper_series],
                        [compute_bounding_box(pixels)],
                    )
        return np.asarray(pixels[-1])
