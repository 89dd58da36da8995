"""Chart of the loss as a shaded 3D surface, with the runs' paths on it."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor

from gdviz.experiment.documents.document import View
from gdviz.plots.base.plane_chart import HEADER_HEIGHT, PlaneChart
from gdviz.plots.base.trajectories import (
    ARC_WIDTH,
    PATH_WIDTH,
    Trajectory,
    count_visible_points,
    paint_trajectories,
)
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.labels import make_marker_obstacles, paint_label
from gdviz.plots.drawing.legend import LegendEntry
from gdviz.plots.drawing.limits import AxisLimits, describe_aspect, equalize_aspect
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.drawing.trails import Trail, widen_occluded_trails
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.plots.surface3d.axes import BoxAxes
from gdviz.plots.surface3d.camera import Camera, decode_pose, encode_pose
from gdviz.plots.surface3d.mesh import Mesh, build_meshes, build_preview_mesh, get_max_initial_loss
from gdviz.plots.surface3d.rasterizer import Rendering, render_mesh
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.progress import report_progress_to

PREVIEW_PIXELS, FULL_RESOLUTION_PIXELS = 450_000, 5_000_000
MAX_SEGMENT_LENGTH = 0.009  # in box units; longer steps are subdivided to follow the surface
MAX_SUBDIVISIONS = 1500  # per path
OCCLUDED_OPACITY = 0.3  # of elements behind the surface
# Azimuth and elevation in degrees, facing the corner where a projected path starts.
DEFAULT_VIEW = (32.0, 42.0)
UNIT_SQUARE = QRectF(0, 0, 1, 1)


class Surface3DChart(PlaneChart):
    """A 3D surface chart whose limits encode the camera pose.

    Everything is drawn with the camera of the displayed layer.
    """

    title = "Loss surface"
    zooms_at_mouse = False  # that would shift the center of the limits and rotate the camera
    right_margin = 0

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        # The box edges are too short for full labels, so legend notes give the details.
        self.x_axis, self.y_axis = (Axis(name.removeprefix("principal ")) for name in self.axis_names)
        # Cached for rotation, with a flag for whether it is final.
        self._mesh: tuple[Mesh, bool] | None = None
        # Set in `paint_background`.
        self._trajectories: dict[RunSeries, Trajectory] = {}
        self._occluded_trails: list[Trail] = []

    @cached_property
    def xy_limits(self) -> AxisLimits:
        """The parameter ranges that the base of the box spans."""
        limits = self.axis_ranges[0], self.axis_ranges[1]
        # The limits follow the paths; rounding keeps them stable under small edits.
        if self.plane.default_limits is None:
            limits = _round_outward(limits[0]), _round_outward(limits[1])
        return equalize_aspect(limits, UNIT_SQUARE) if self.view.equal_aspect else limits

    def get_default_limits(self) -> AxisLimits:
        return self._default_limits

    @cached_property
    def _default_limits(self) -> AxisLimits:
        mesh = build_preview_mesh(self.scene, self.plane, self.xy_limits, self.optimum, self.view.log_height)
        if mesh is None:
            return encode_pose(*DEFAULT_VIEW)
        trajectory = self._subdivide_path(mesh, self.selected_series)[1]
        trajectory = trajectory[
            np.isfinite(mesh.project_to_surface(trajectory)[:, 2]) | (np.arange(len(trajectory)) == 0)
        ]
        arc_lengths = np.r_[
            0, np.linalg.norm(np.diff(mesh.to_box_coords(trajectory), axis=0), axis=1).cumsum()
        ]
        trajectory = trajectory[arc_lengths.searchsorted(np.linspace(0, arc_lengths[-1], 14))]
        global_minima = [
            self.plane.project_points(minimum.point) for minimum in self.scene.minima if minimum.is_global
        ][:4]
        return encode_pose(
            *mesh.find_best_view(trajectory, np.array([trajectory[-1], trajectory[-1], *global_minima]))
        )

    def can_reuse_limits(self, limits: AxisLimits) -> bool:
        return True

    def get_plot_area(self, bounds: QRectF, limits: AxisLimits) -> QRectF:
        return bounds.adjusted(
            0, (HEADER_HEIGHT + 6) * self.plane.is_projection, 0, -self.build_legend(bounds).height
        )

    def get_label_width(self) -> float:
        return np.inf  # the axis labels can rotate into any corner

    def get_legend_entries(self, layer: Rendering | None) -> list[LegendEntry]:
        aspect_note = describe_aspect(self.xy_limits, UNIT_SQUARE)
        notes = [
            self.scaling_label and f"{self.scaling_label} parameters",
            aspect_note and f"{self.x_axis.label} {aspect_note}",
        ]
        is_sampled = layer is None or layer.mesh.is_sampled
        return [LegendEntry(note) for note in notes if note] + self.get_sampling_notes(is_sampled)

    def fit_limits(self, limits: AxisLimits, area: QRectF) -> AxisLimits:
        return encode_pose(*decode_pose(limits))

    def describe_point(self, point: Floats, layer: Rendering | None) -> str:
        if layer is None:
            return ""
        camera = layer.camera
        limits = encode_pose(camera.azimuth, camera.elevation, camera.zoom)
        surface_coords = layer.unproject_pixel(
            (point - np.mean(limits, axis=1)) / np.ptp(limits, axis=1) * camera.size * [1, -1]
        )
        return "" if surface_coords is None else self.describe_loss(surface_coords)

    def get_layer_key(self, limits: AxisLimits, area: QRectF) -> Hashable:
        height_key = self.view.log_height, self.scene.is_preview, get_max_initial_loss(self.scene)
        return self.plane.key, self.xy_limits, height_key, limits, area.getRect(), self.theme

    def compute_layers(self, limits: AxisLimits, area: QRectF) -> Iterator[Rendering]:
        size = area.width(), area.height()
        preview_ratio, full_ratio = (
            np.sqrt(pixel_count / np.prod(size)) for pixel_count in (PREVIEW_PIXELS, FULL_RESOLUTION_PIXELS)
        )

        def render_at_ratio(mesh: Mesh, ratio: float) -> Rendering:
            return render_mesh(
                mesh, Camera(*decode_pose(limits), size, mesh.box_height), self.theme, float(ratio)
            )

        def render_preview(mesh: Mesh) -> Rendering:
            # Disable cancellation; otherwise each mouse move would cancel it and orbiting would show nothing.
            with report_progress_to(lambda fraction: None):
                return render_at_ratio(mesh, min(preview_ratio, 1))

        mesh, is_final = self._mesh or (None, False)
        if mesh:
            yield render_preview(mesh)
        if not is_final:
            for mesh in build_meshes(
                self.scene, self.plane, self.xy_limits, self.optimum, self.view.log_height
            ):
                self._mesh = mesh, False
                yield render_preview(mesh)
        assert mesh is not None
        self._mesh = mesh, True
        yield render_at_ratio(mesh, np.clip(full_ratio, 2, 4))

    def paint_axes(self, canvas: Canvas, bounds: QRectF) -> None:
        """Do nothing: the axes rotate with the layer, so `paint_background` draws them."""

    def paint_background(self, canvas: Canvas, layer: Rendering | None) -> None:
        self._trajectories, self._occluded_trails = {}, []
        if layer is None:
            return
        box = BoxAxes(canvas, layer.camera, layer.mesh)
        with canvas.clip_to_area():
            box.paint_panes()
            layer.paint(canvas)
            box.paint_labels(
                (self.x_axis.label, self.y_axis.label, "loss (log)" if layer.mesh.is_logarithmic else "loss")
            )
            split_paths = [self._split_by_occlusion(canvas, layer, series) for series in self.series_list]
            trajectories = widen_occluded_trails([trajectory for trajectory, _ in split_paths], canvas.area)
            self._trajectories = dict(zip(self.series_list, trajectories, strict=True))
            self._occluded_trails = [occluded_trail for _, occluded_trail in split_paths]
            for trail in [*self._occluded_trails, *trajectories] if self.view.ahead else ():
                canvas.draw_polyline(
                    trail.pixels,
                    with_opacity(trail.color, 0.55 * trail.color.alphaF()),
                    1 + trail.extra_width,
                )
            self._paint_markers(canvas, layer, box.get_label_pixels())

    def _subdivide_path(self, mesh: Mesh, series: RunSeries) -> tuple[Floats, Floats]:
        """Return fractional steps and coordinates along `series`, dense enough to follow `mesh`."""
        steps = series.downsampled.path.steps
        coords = self.plane.project_points(series.downsampled.path.values)
        with np.errstate(all="ignore"):
            box_coords = mesh.to_box_coords(coords)
            lengths = np.nan_to_num(np.linalg.norm(np.diff(box_coords, axis=0), axis=1))
        # Only the first part of a step that ends far outside the box is visible.
        is_near = np.maximum(*np.abs(box_coords).T) < 3
        drawn_lengths = np.where(is_near[:-1], lengths.clip(0, 5), 0)
        segment_length = max(MAX_SEGMENT_LENGTH, drawn_lengths.sum() / MAX_SUBDIVISIONS)
        counts = (drawn_lengths / segment_length).astype(int) + 1  # subdivisions of each segment
        segment = np.repeat(np.arange(len(counts)), counts)
        segment_fractions = (np.arange(len(segment)) - (counts.cumsum() - counts)[segment]) / counts[segment]
        fractions = segment_fractions * (drawn_lengths / lengths.clip(1e-300))[segment]
        with np.errstate(all="ignore"):
            interpolated_coords = coords[segment] + fractions[:, None] * np.diff(coords, axis=0)[segment]
        fractional_steps = steps[segment] + fractions * np.diff(steps)[segment]
        return np.r_[fractional_steps, steps[-1]], np.r_[interpolated_coords, coords[-1:]]

    def _split_by_occlusion(
        self, canvas: Canvas, layer: Rendering, series: RunSeries
    ) -> tuple[Trajectory, Trail]:
        """Return the visible and the occluded parts of the path of `series`."""
        color, mesh, path = self.theme.get_run_color(series.color), layer.mesh, series.downsampled.path
        if series.downsampled.is_diverging:
            # Draw straight chords above the surface; projected onto it, the steps would overlap.
            surface_points = mesh.project_to_surface(self.plane.project_points(path.values))
            count = count_visible_points(np.isfinite(surface_points[:, 2]))
            steps = path.steps[:count].astype(float)
            pixels = _to_pixels(canvas, layer.camera.project_points(surface_points[:count]))
            empty_trail = Trail(steps[:1], pixels[:1], color, 1)
            return Trajectory(steps, pixels, color, ARC_WIDTH, is_off_surface=True), empty_trail
        steps, coords = self._subdivide_path(mesh, series)
        pixels, is_visible = _project_coords(canvas, layer, coords)
        is_near_visible = np.convolve(is_visible, [1, 1, 1])[1:-1] > 0
        visible_pixels, occluded_pixels = (
            np.where(mask[:, None], pixels, np.nan) for mask in (is_near_visible, ~is_visible)
        )
        occluded_trail = Trail(steps, occluded_pixels, with_opacity(color, OCCLUDED_OPACITY), PATH_WIDTH)
        return Trajectory(steps, visible_pixels, color, PATH_WIDTH), occluded_trail

    def format_label(self, name: str, point: Floats) -> str:
        return name  # the 3D plot has no space for the parameter values

    def _paint_markers(self, canvas: Canvas, layer: Rendering, label_pixels: Floats) -> None:
        minima, optimum, _, name, _ = self.get_markers(layer.mesh.is_sampled, layer.mesh.losses)
        # Weight the axis labels heavily: overlapping a path is better than covering a number.
        obstacles = [
            *(trajectory.pixels for trajectory in self._trajectories.values()),
            label_pixels.repeat(1000, axis=0),
        ]
        point_minima = [(minimum.point, minimum.is_global) for minimum in minima if minimum.manifold is None]
        for minimum in minima:
            if minimum.manifold is not None:
                pixels, is_visible = _project_coords(
                    canvas, layer, self.plane.project_points(minimum.manifold)
                )
                color = self.theme["text" if minimum.is_global else "muted"]
                canvas.draw_polyline(pixels, with_opacity(color, OCCLUDED_OPACITY), 1.8)
                canvas.draw_polyline(np.where(is_visible[:, None], pixels, np.nan), color, 1.8)
        for point, is_global in point_minima if minima or optimum is None else [(optimum, True)]:
            (pixel,), (is_unoccluded,) = _project_coords(canvas, layer, self.plane.project_points([point]))
            if canvas.is_visible(pixel) and (is_unoccluded or is_global):
                symbol, size, role = ("star", 15, "text") if is_global else ("d", 8, "muted")
                canvas.draw_symbol(
                    pixel, symbol, size, with_opacity(self.theme[role], 1 if is_unoccluded else 0.45)
                )
                obstacles.append(make_marker_obstacles(pixel))
        points = [(optimum, name), (self.scene.series_list[0].downsampled.path.values[0], "start")]
        annotations = [
            (_project_coords(canvas, layer, self.plane.project_points([point]))[0][0], text, point)
            for point, text in points
            if point is not None
        ]
        for box, text in self.lay_out_labels(canvas, annotations, obstacles):
            paint_label(canvas, box.left(), box.top(), text)

    def paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        paint_trajectories(canvas, self._trajectories, previous, snapshot, self._occluded_trails)

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Rendering | None) -> None:
        self.paint_projection_note(canvas, snapshot)
        if layer is None:
            return
        current_coords = [
            self.plane.project_points(snapshot.get_point(series)) for series in self._trajectories
        ]
        coords = np.array([*self.starts, *current_coords])
        pixels, is_visible = _project_coords(canvas, layer, coords)
        with canvas.clip_to_area():
            canvas.draw_dots(pixels[: len(self.starts)], 7, self.theme["panel"], self.theme["text"], 1.8)
            for index, (series, trajectory) in enumerate(self._trajectories.items(), len(self.starts)):
                step, current_pixel, color = snapshot.steps[series], pixels[index], trajectory.color
                if trajectory.is_off_surface and step <= trajectory.steps[-1]:
                    current_pixel = trajectory.interpolate_pixel(step) if step % 1 else current_pixel
                    trajectory.paint(
                        canvas,
                        np.array([trajectory.pixels[trajectory.find_index_before(step)], current_pixel]),
                    )
                elif not is_visible[index]:
                    color = with_opacity(color, 0.55)
                if np.isfinite(current_pixel).all():
                    canvas.draw_current_point(
                        current_pixel,
                        color,
                        5.5 + trajectory.compute_extra_radius(current_pixel, list(pixels[index + 1 :])),
                    )
                else:
                    _paint_offscreen_marker(canvas, layer, coords[index], trajectory.color)


def _round_outward(span: Pair) -> Pair:
    step = 2 ** np.ceil(np.log2((span[1] - span[0]) / 16))
    return float(np.floor(span[0] / step) * step), float(np.ceil(span[1] / step) * step)


def _to_pixels(canvas: Canvas, projected_points: Floats) -> Floats:
    return projected_points[:, :2] + canvas.area.center().toTuple()


def _project_coords(canvas: Canvas, layer: Rendering, coords: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the pixels of `coords` on the surface (NaN if off it) and a visibility mask."""
    projected_points = layer.camera.project_points(layer.mesh.project_to_surface(coords))
    return _to_pixels(canvas, projected_points), layer.is_visible(projected_points)


def _paint_offscreen_marker(canvas: Canvas, layer: Rendering, point: Floats, color: QColor) -> None:
    """Draw an arrowhead at the edge of the surface, toward a `point` that is outside it."""
    mesh = layer.mesh
    with np.errstate(all="ignore"):
        offset = np.nan_to_num(mesh.to_box_coords(point)).clip(-1e100, 1e100)
    ray = np.linspace(0, min(1, 0.5 / np.abs(offset).max(initial=1e-9)), 40)[:, None] * offset
    pixels = _project_coords(canvas, layer, mesh.from_box_coords(ray))[0]
    if len(pixels := pixels[np.isfinite(pixels).all(axis=1)]) > 1:
        dx, dy = pixels[-1] - pixels[-2]
        canvas.draw_symbol(pixels[-1], "t2", 14, color, float(np.degrees(np.arctan2(dy, dx))))
