"""The bottom and two back panes of the 3D plot, with their ticks and labels."""

from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPolygonF, QTransform

from gdviz.plots.drawing.canvas import Canvas, get_edges, preserve_painter_state
from gdviz.plots.drawing.fonts import FONT_SIZE, TICK_FONT_SIZE, elide_text, measure_text_width
from gdviz.plots.drawing.scales import LinearScale, Ticks
from gdviz.plots.drawing.theme import with_opacity
from gdviz.plots.surface3d.camera import Camera
from gdviz.plots.surface3d.mesh import Mesh
from gdviz.utils.arrays import Floats

SLIDE_FRACTIONS = (0, 0.1, -0.1, 0.2, -0.2, 0.3, -0.3)  # of the edge's length, in order of preference


class TickLabel(NamedTuple):
    """A tick mark and its text, in pixels."""

    mark: Floats  # its two ends
    center: Floats
    half_size: Floats
    text: str

    @property
    def rect(self) -> QRectF:
        return QRectF(*(self.center - self.half_size), *(2 * self.half_size))


class AxisLabel(NamedTuple):
    """An axis label, rotated by `angle` degrees about the pixel `center`."""

    text: str
    center: Floats
    angle: float

    @property
    def outline(self) -> QPolygonF:
        width = measure_text_width(self.text)
        rect = QRectF(-width / 2, -FONT_SIZE / 2, width, FONT_SIZE)
        return QTransform().translate(*self.center).rotate(self.angle).map(QPolygonF(rect))

    def compute_shift_into(self, area: QRectF) -> Floats:
        """Return the smallest translation that moves the label into `area`."""
        low_shift, high_shift = np.subtract(get_edges(area), get_edges(self.outline.boundingRect())).reshape(
            2, 2
        )
        return np.asarray(low_shift.clip(0) + high_shift.clip(None, 0))


class BoxAxes:
    """The axes of the box that contains `mesh`, as seen by `camera`."""

    def __init__(self, canvas: Canvas, camera: Camera, mesh: Mesh) -> None:
        self._canvas, self._camera = canvas, camera
        self._center = np.array([canvas.area.center().x(), canvas.area.center().y()])
        self._half_extent = np.array([1, 1, mesh.box_height]) / 2
        # The corner at which the three panes meet.
        self._far_corner = np.where(camera.view_basis[2] > 0, -self._half_extent, self._half_extent)
        # The x and y axes are labeled on the front bottom edges, and z on the leftmost vertical edge.
        front_corner = self._far_corner * [-1, -1, 1]
        vertical_corner = min(
            self._far_corner * [[-1, 1, 1], [1, -1, 1]], key=lambda corner: self._to_pixels(corner)[0]
        )
        self._edges = front_corner, front_corner, vertical_corner
        self._tick_labels: list[TickLabel] = []  # set by `paint_labels`, like `_axis_labels`
        self._axis_labels: list[AxisLabel] = []
        self._ticks = [self._compute_axis_ticks(axis, mesh) for axis in range(3)]

    def _to_pixels(self, points: Floats) -> Floats:
        return np.asarray(self._camera.project_points(points)[..., :2] + self._center)

    def _get_edge_pixels(self, corner: Floats, axis: int, positions: list[float] | None = None) -> Floats:
        """Return the pixels at `positions` (default: both ends) on the `axis` edge through `corner`."""
        positions = [-self._half_extent[axis], self._half_extent[axis]] if positions is None else positions
        return self._to_pixels(np.where(np.arange(3) == axis, np.array(positions)[:, None], corner))

    def _compute_axis_ticks(self, axis: int, mesh: Mesh) -> Ticks:
        length = float(np.linalg.norm(np.diff(self._get_edge_pixels(self._edges[axis], axis), axis=0)))
        if axis == 2:
            return mesh.compute_ticks(max(length / 26, 3))
        low, high = mesh.xy_limits[axis]
        ticks = LinearScale().compute_ticks((low, high), max(length / 42, 3))
        return [((value - low) / (high - low) - 0.5, text) for value, text in ticks]

    def paint_panes(self) -> None:
        """Draw the three panes and their grid lines."""
        canvas, theme = self._canvas, self._canvas.theme
        for normal in range(3):
            first_axis, second_axis = (axis for axis in range(3) if axis != normal)
            opposite_corner = np.where(np.arange(3) == normal, self._far_corner, -self._far_corner)
            corners = np.r_[
                self._get_edge_pixels(self._far_corner, first_axis),
                self._get_edge_pixels(opposite_corner, first_axis)[::-1],
            ]
            canvas.fill_polygon(corners, with_opacity(theme["inset"], 0.75 if normal == 2 else 0.35))
            for axis in (first_axis, second_axis):
                positions = [position for position, _ in self._ticks[axis]]
                ends = [
                    self._get_edge_pixels(corner, axis, positions)
                    for corner in (self._far_corner, opposite_corner)
                ]
                canvas.draw_segments(np.stack(ends, axis=1), with_opacity(theme["border"], 0.8), 0.8)
            canvas.draw_polyline(np.r_[corners, corners[:1]], theme["border"])

    def paint_labels(self, labels: tuple[str, str, str]) -> None:
        """Draw the x, y and z `labels`, and the ticks that they do not cover, within the plot area."""
        canvas, color = self._canvas, self._canvas.theme["muted"]
        for axis, label in enumerate(labels):
            if self._lay_out_axis(axis, label):
                canvas.draw_polyline(self._get_edge_pixels(self._edges[axis], axis), with_opacity(color, 0.6))
        outlines = [axis_label.outline for axis_label in self._axis_labels]
        for tick in self._tick_labels:
            is_covered = any(outline.intersects(QPolygonF(tick.rect)) for outline in outlines)
            if canvas.area.contains(tick.rect) and not is_covered:
                canvas.draw_polyline(tick.mark, with_opacity(color, 0.6))
                canvas.draw_text(tick.center[0], tick.center[1], tick.text, color, 0.5, TICK_FONT_SIZE)
        for text, center, angle in self._axis_labels:
            with preserve_painter_state(canvas.painter):
                canvas.painter.translate(*center)
                canvas.painter.rotate(angle)
                canvas.draw_text(0, 0, text, color, 0.5)

    def get_label_pixels(self) -> Floats:
        """Return the pixels covered by tick and axis labels, as obstacles for other text."""
        pixels = [
            tick.center + tick.half_size * [side, 0] for tick in self._tick_labels for side in (-1, 0, 1)
        ]
        for text, center, angle in self._axis_labels:
            extent = measure_text_width(text) * np.array(
                [np.cos(np.radians(angle)), np.sin(np.radians(angle))]
            )
            pixels += [center + fraction * extent for fraction in np.linspace(-0.5, 0.5, 5)]
        return np.reshape(pixels, (-1, 2))

    def _lay_out_axis(self, axis: int, text: str) -> bool:
        """Lay out the ticks of `axis` and its label `text`; return False if the edge is too short to draw."""
        area, ends = self._canvas.area, self._get_edge_pixels(self._edges[axis], axis)
        midpoint, edge_vector = ends.mean(axis=0), ends[1] - ends[0]
        length = float(np.linalg.norm(edge_vector))
        if length < (16 if axis == 2 else 36):  # the edge points toward the camera
            return False
        normal = edge_vector[::-1] * [1, -1] / length
        normal *= np.sign(normal @ (midpoint - self._to_pixels(np.array([0, 0, -self._half_extent[2]]))))
        center = midpoint + normal * (self._lay_out_ticks(axis, normal) + 20)
        if not self._canvas.is_visible(midpoint):  # zoomed in past this edge
            return True
        edge_angle = float(np.degrees(np.arctan2(edge_vector[1], edge_vector[0])))
        # A single letter is more legible unrotated.
        angle = 0 if len(text) <= 1 else -90 if axis == 2 else (edge_angle + 90) % 180 - 90
        text = elide_text(text, max(length + 20, 90))
        # Sliding along the edge keeps the label clear of its ticks; any remaining shift may cover some.
        candidates = [AxisLabel(text, center + fraction * edge_vector, angle) for fraction in SLIDE_FRACTIONS]
        candidates.sort(key=lambda label: round(abs(label.compute_shift_into(area)).sum()))
        for candidate in candidates:
            label = candidate._replace(center=candidate.center + candidate.compute_shift_into(area))
            if not any(label.outline.intersects(other.outline) for other in self._axis_labels):
                self._axis_labels.append(label)
                break
        return True

    def _lay_out_ticks(self, axis: int, normal: Floats) -> float:
        """Add the tick labels of `axis` that overlap no earlier one; return their extent along `normal`."""
        ticks, extent = self._ticks[axis], 0.0
        pixels = self._get_edge_pixels(self._edges[axis], axis, [position for position, _ in ticks])
        for pixel, (_, text) in zip(pixels, ticks, strict=True):
            half_size = np.array([measure_text_width(text, TICK_FONT_SIZE) / 2, 5])
            center = pixel + normal * (7 + half_size @ np.abs(normal))
            tick = TickLabel(np.array([pixel, pixel + 4 * normal]), center, half_size, text)
            padded_rect = tick.rect.adjusted(-5, -3, 5, 3)
            if not any(padded_rect.intersects(other.rect) for other in self._tick_labels):
                self._tick_labels.append(tick)
                extent = max(extent, 2 * half_size @ np.abs(normal))
        return extent
