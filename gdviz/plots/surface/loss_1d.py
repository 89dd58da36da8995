"""Chart of a one-parameter loss curve, with the current point, its tangent and the past steps."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.experiment.documents.document import View
from gdviz.experiment.experiment import Options
from gdviz.plots.base.auto_limits import MAX_OUTBOUND_STEPS
from gdviz.plots.base.plane_chart import PlaneChart
from gdviz.plots.base.trajectories import (
    Trajectory,
    count_visible_points,
    paint_step_numbers,
    paint_trajectories,
)
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.labels import paint_label, sample_line_obstacles
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, contains_limits, pad_range, shrink_limits
from gdviz.plots.drawing.scales import format_fixed_width
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.drawing.trails import widen_occluded_trails
from gdviz.plots.scene.quadratic import Quadratic
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot, has_quadratic_model
from gdviz.plots.surface.contours import evaluate_plane_losses
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.budgets import RUN_BUDGET

SAMPLE_COUNT, MIN_SAMPLES = 600, 60
# Multiples of the x range within which the limits follow a moving or a stationary run.
MOVING_RANGE_FACTOR, STATIONARY_RANGE_FACTOR = 1.5, 5
TANGENT_FRACTION = 0.2  # of the plot width, on each side
STEP_WIDTH = 1.5
BOTTOM_MARGIN = 0.13  # fraction of the height, for the minimum's marker below the curve
# Maximum y range as a multiple of the runs' loss range, so that a steep loss cannot flatten their paths.
MAX_HEIGHT_FACTOR = 3


class CurveLayer(NamedTuple):
    """The sampled loss curve."""

    points: Floats  # rows of (parameter, loss)
    is_sampled: bool


class LossCurveChart(PlaneChart):
    """The loss as a function of a single parameter."""

    title = "Loss curve"

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        # Scaling a single parameter only relabels its axis, so always use data units.
        super().__init__(scene, replace(view, data_units=True), theme)
        self.x_axis, self.y_axis = self.plane_axes[0], Axis("loss")
        self.drag_handles = np.column_stack(
            [self.starts, [series.downsampled.train_curve.values[0] for series in scene.series_list]]
        )
        self._trajectories: dict[RunSeries, Trajectory] = {}  # set in `paint_background`, like `_labels`
        self._labels: list[tuple[QRectF, str]] = []

    def _get_step_points(self, series: RunSeries) -> Floats:
        """Return (parameter, loss) rows for the steps of `series` whose loss was evaluated."""
        path, train_curve = series.downsampled.path, series.downsampled.train_curve
        coords = self.plane.project_points(path.values[path.steps.searchsorted(train_curve.steps)])
        return np.column_stack([coords, train_curve.values])

    def _trim_steep_ends(self, span: Pair) -> Pair:
        """Return `span` without the ends whose loss far exceeds that between the starts and the minima."""
        coords = np.linspace(*span, SAMPLE_COUNT)
        losses = self.scene.approximation.compute_loss(self.plane.inverse_transform(coords[:, None]))
        key_coords = np.r_[
            self.starts[:, 0], [self.plane.project_points(minimum.point)[0] for minimum in self.scene.minima]
        ]
        inner_losses = losses[
            (coords >= key_coords.min()) & (coords <= key_coords.max()) & np.isfinite(losses)
        ]
        if not (self.scene.minima and len(inner_losses) > 1 and np.ptp(inner_losses)):
            return span
        included_coords = coords[~(losses > inner_losses.min() + MAX_HEIGHT_FACTOR * np.ptp(inner_losses))]
        return pad_range(included_coords, 0) if len(included_coords) < SAMPLE_COUNT else span

    @cached_property
    def _default_limits(self) -> AxisLimits:
        """The objective's default limits, extended to include the runs' paths unless they diverge."""
        span = self._trim_steep_ends(*self.axis_ranges)
        if self.optimum is not None and len(self.scene.minima) == 1:
            # Show both sides of the minimum, up to the initial loss.
            mirrored_range = pad_range(2 * self.optimum[0] - self.starts[:, 0], 0, 0.12 * np.ptp(span))
            span = pad_range(np.r_[span, mirrored_range], 0)
        paths = [self._get_step_points(series) for series in self.series_list]
        for path in paths:
            is_stationary = np.ptp(path[-2:, 0]) < np.ptp(span) / SAMPLE_COUNT
            is_near = np.abs(path[:, 0] - np.mean(span)) < np.ptp(span) * (
                STATIONARY_RANGE_FACTOR if is_stationary else MOVING_RANGE_FACTOR
            )
            included_coords = (
                path[is_near, 0] if is_near[-1] else path[: np.argmin(is_near), 0][:MAX_OUTBOUND_STEPS]
            )
            low, high = pad_range(np.array(span), -0.02)
            if len(included_coords) and not low <= included_coords.min() <= included_coords.max() <= high:
                span = pad_range(np.r_[span, included_coords], 0.06)
        all_points = np.concatenate([self.drag_handles, *paths])
        path_losses = all_points[(all_points[:, 0] >= span[0]) & (all_points[:, 0] <= span[1]), 1]
        losses = self.scene.approximation.compute_loss(
            self.plane.inverse_transform(np.linspace(*span, 201)[:, None])
        )
        losses = np.r_[losses[np.isfinite(losses)], path_losses]
        core_losses = np.r_[path_losses, np.percentile(losses, [5, 50])]
        max_height = MAX_HEIGHT_FACTOR * np.ptp(core_losses) or np.inf
        low, high = pad_range(
            losses.clip(core_losses.min() - max_height / MAX_HEIGHT_FACTOR, core_losses.min() + max_height),
            0.06,
        )
        return span, (low - BOTTOM_MARGIN * (high - low), high)

    def get_default_limits(self) -> AxisLimits:
        return self._default_limits

    def can_reuse_limits(self, limits: AxisLimits) -> bool:
        return contains_limits(limits, shrink_limits(self._default_limits, 0.08), max_ratio=2.2)

    def contains_key_points(self, limits: AxisLimits) -> bool:
        return contains_limits(
            limits,
            (pad_range(self.drag_handles[:, 0], 0, 1e-300), pad_range(self.drag_handles[:, 1], 0, 1e-300)),
        )

    def get_click_options(self, point: Floats) -> Options:
        return self.get_start_options(point[:1])

    def get_parameters_at(self, point: Floats) -> Floats | None:
        return self.plane.inverse_transform(point[:1])

    def describe_point(self, point: Floats, layer: Any) -> str:
        return self.describe_loss(point[:1])

    def get_caption(self, snapshot: Snapshot) -> str:
        if not snapshot.metrics:
            return ""
        (value,) = self.plane.project_points(snapshot.metrics.point)
        return f"{self.objective.symbols[0]} = {format_fixed_width(value, 5)}"

    def get_legend_entries(self, layer: CurveLayer | None) -> list[LegendEntry]:
        entries = []
        if self.highlighted_series and self.view.arrows:
            entries += [
                LegendEntry("tangent", "thin", self.theme["text"]),
                LegendEntry("update", "arrow", self.theme.get_run_color(self.selected_series.color)),
            ]
        if self.highlighted_series and has_quadratic_model(self.selected_series.run):
            entries.append(
                LegendEntry(
                    "Newton's parabola", "dashed", self.theme.get_run_color(self.selected_series.color)
                )
            )
        return entries + self.get_sampling_notes(layer is None or layer.is_sampled)

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        return self.plane.key, self.scene.is_preview, limits[0]

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[CurveLayer]:
        approximation = self.scene.approximation
        coords = np.linspace(*limits[0], SAMPLE_COUNT)[:, None]
        yield CurveLayer(
            np.column_stack([coords, evaluate_plane_losses(approximation, self.plane, coords)]),
            approximation.is_sampled,
        )
        if approximation.is_sampled and not self.scene.is_preview:
            point_count = np.clip(RUN_BUDGET // self.objective.evaluation_cost, MIN_SAMPLES, SAMPLE_COUNT)
            coords = np.linspace(*limits[0], point_count)[:, None]
            yield CurveLayer(
                np.column_stack([coords, evaluate_plane_losses(self.objective, self.plane, coords)]), False
            )

    def _build_trajectory(self, canvas: Canvas, series: RunSeries) -> Trajectory:
        pixels = canvas.to_pixels(self._get_step_points(series))
        point_count = (
            count_visible_points(canvas.is_visible(pixels))
            if series.downsampled.is_diverging
            else len(pixels)
        )
        steps = series.downsampled.train_curve.steps[:point_count].astype(float)
        return Trajectory(
            steps, pixels[:point_count], self.theme.get_run_color(series.color), STEP_WIDTH, dot_radius=3.6
        )

    def paint_background(self, canvas: Canvas, layer: CurveLayer | None) -> None:
        trajectories = widen_occluded_trails(
            [self._build_trajectory(canvas, series) for series in self.series_list], canvas.area
        )
        self._trajectories = dict(zip(self.series_list, trajectories, strict=True))
        curve_pixels = (
            _split_at_poles(canvas.to_pixels(layer.points), canvas.area) if layer else np.empty((0, 2))
        )
        with canvas.clip_to_area():
            canvas.draw_curve(curve_pixels, self.theme["points"], 3)
            for trajectory in trajectories if self.view.ahead else ():
                canvas.draw_polyline(trajectory.pixels, with_opacity(trajectory.color, 0.35))
                canvas.draw_dots(
                    trajectory.pixels[trajectory.dot_indices], 2.6, with_opacity(trajectory.color, 0.45)
                )
            annotations = self._paint_minima(canvas, layer)
        annotations.append(
            (
                canvas.to_pixels(self.drag_handles[0]),
                self.start_label,
                self.scene.series_list[0].downsampled.path.values[0],
            )
        )
        self._labels = self.lay_out_labels(
            canvas,
            annotations,
            [curve_pixels, *(sample_line_obstacles(trajectory.pixels) for trajectory in trajectories)],
        )

    def _paint_minima(self, canvas: Canvas, layer: CurveLayer | None) -> list[tuple[Floats, str, Floats]]:
        """Draw the minima below the curve, clear of the steps, and return the optimum's annotation."""
        minima, optimum, min_loss, name, _ = (
            self.get_markers(layer.is_sampled, layer.points[:, 1]) if layer else self.get_markers(True)
        )
        offset = np.array([0, 17])
        for minimum in minima:
            color = self.theme["text" if minimum.is_global else "muted"]
            coords = self.plane.project_points(
                minimum.point[None] if minimum.manifold is None else minimum.manifold
            )
            pixels = canvas.to_pixels(np.column_stack([coords, np.full(len(coords), minimum.loss)]))
            if minimum.manifold is not None:
                canvas.draw_polyline(pixels, color, 3)
            elif canvas.is_visible(pixels[0]):
                canvas.draw_symbol(
                    pixels[0] + offset, *(("star", 14) if minimum.is_global else ("d", 8)), color
                )
        if optimum is None:
            return []
        return [(canvas.to_pixels((self.plane.project_points(optimum)[0], min_loss)) + offset, name, optimum)]

    def paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        paint_trajectories(canvas, self._trajectories, previous, snapshot)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        with canvas.clip_to_area():
            for box, text in self._labels:
                paint_label(canvas, box.left(), box.top(), text)
            current_pixels = [
                self._paint_last_segment(canvas, snapshot, series) for series in self._trajectories
            ]
            if self.highlighted_series and not snapshot.is_skipping_steps:
                self._paint_step(canvas, snapshot, self.theme.get_run_color(self.selected_series.color))
            canvas.draw_dots(
                canvas.to_pixels(self.drag_handles), 8, self.theme["panel"], self.theme["text"], 1.8
            )
            for index, (series, trajectory) in enumerate(self._trajectories.items()):
                if series.downsampled.is_diverging:
                    paint_step_numbers(canvas, trajectory, snapshot.steps[series])
                past_pixels = trajectory.pixels[trajectory.get_slice(0, snapshot.steps[series])]
                last_visible_pixel = past_pixels[
                    np.flatnonzero(canvas.is_visible(past_pixels)).max(initial=0)
                ]
                radius = 6.5 + trajectory.compute_extra_radius(
                    current_pixels[index], current_pixels[index + 1 :]
                )
                canvas.draw_current_point(
                    current_pixels[index], trajectory.color, radius, origin=last_visible_pixel
                )

    def _paint_last_segment(self, canvas: Canvas, snapshot: Snapshot, series: RunSeries) -> Floats:
        """Draw the last segment of `series` and return the current pixel.

        Steps are discrete, so the point is interpolated along the chord, not along the curve.
        """
        trajectory, step = self._trajectories[series], snapshot.steps[series]
        last_index = trajectory.find_index_before(step)
        if (
            last_index + 1 < len(trajectory.steps)
            and trajectory.steps[last_index + 1] - trajectory.steps[last_index] == 1
        ):
            current_pixel = trajectory.interpolate_pixel(step)
        else:
            point = snapshot.get_point(series)
            current_pixel = canvas.to_pixels(
                (self.plane.project_points(point)[0], self.scene.approximation.estimate_loss(point)[0])
            )
        if step <= trajectory.steps[-1]:
            trajectory.paint(canvas, np.array([trajectory.pixels[last_index], current_pixel]))
        return current_pixel

    def _paint_step(self, canvas: Canvas, snapshot: Snapshot, color: QColor) -> None:
        """Draw the tangent, quadratic model and update arrow at the current step's starting point.

        The arrow is horizontal, because the update changes only the parameter.
        """
        explanation, metrics = snapshot.get_explanation(self.selected_series), snapshot.metrics
        if not (explanation and metrics) or explanation.step != metrics.step:
            return
        gradient = (
            explanation.gradient * self.objective.loss_scale / explanation.run.batches.gradient_fraction
        )
        tangent = Quadratic(explanation.point_before, metrics.train_loss, gradient, np.zeros((1, 1)))
        (x_before,), (x_after,) = self.plane.project_points(
            [explanation.point_before, explanation.point_after]
        )
        current_pixel = canvas.to_pixels((x_before, metrics.train_loss))
        if not canvas.is_visible(current_pixel):
            return
        if metrics.quadratic:
            to_pixels = partial(self._compute_quadratic_pixels, canvas, metrics.quadratic)
            canvas.draw_polyline(to_pixels(np.linspace(*canvas.limits[0], 160)), color, 1.6, dashed=True)
            (stationary_pixel,) = to_pixels(
                self.plane.project_points(metrics.quadratic.find_stationary_point())
            )
            if canvas.is_visible(stationary_pixel):
                canvas.draw_symbol(stationary_pixel, "x", 11, color)
        if self.view.arrows:
            far_coords = np.array([x_before + np.ptp(canvas.limits[0])])
            direction = self._compute_quadratic_pixels(canvas, tangent, far_coords)[0] - current_pixel
            with np.errstate(all="ignore"):
                direction *= TANGENT_FRACTION * canvas.area.width() / np.linalg.norm(direction)
            canvas.draw_polyline(
                np.array([current_pixel - direction, current_pixel + direction]), self.theme["text"], 1.3
            )
            canvas.draw_arrow(current_pixel, canvas.to_pixels((x_after, metrics.train_loss)), color, 2.2)

    def _compute_quadratic_pixels(self, canvas: Canvas, quadratic: Quadratic, coords: Floats) -> Floats:
        return canvas.to_pixels(
            np.column_stack([coords, quadratic(self.plane.inverse_transform(coords[:, None]))])
        )


def _split_at_poles(pixels: Floats, area: QRectF) -> Floats:
    """Return `pixels` with NaN inserted where the curve jumps between above and below `area`."""
    side = (pixels[:, 1] > area.bottom()).astype(int) - (pixels[:, 1] < area.top())
    return np.insert(pixels, np.flatnonzero(side[:-1] * side[1:] < 0) + 1, np.nan, axis=0)
