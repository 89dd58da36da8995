"""Trails: the polylines of runs up to the playhead, painted incrementally."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QRegion

from gdviz.plots.drawing.canvas import (
    MAX_PIXEL_COORD,
    Canvas,
    clip_segments,
    get_edges,
    preserve_painter_state,
)
from gdviz.utils.arrays import Floats, Ints

EXTRA_WIDTH = 3.0  # pixels per occluding trail; leaves a visible edge on both box_edges
MAX_EXTRA_WIDTH = 3 * EXTRA_WIDTH
OCCLUSION_THRESHOLD = 0.7  # covered fraction of a trail; paths also overlap at their starts and ends
TIME_OCCLUSION_THRESHOLD = 0.95  # higher, because all converging runs share a long flat tail
CELL_SIZE = 1.5  # pixels; lines in the same or adjacent cells count as overlapping
PROBE_COUNT = 300  # points per line that are tested for occlusion
# Multiple of the plot's width plus height. A longer line is noisy, and widening it would fill an area.
NOISE_LENGTH_RATIO = 2
MAX_REPAINTED_SEGMENTS = 60  # more segments than this in one region are noise


@dataclass(frozen=True, eq=False)
class Trail:
    """A run's polyline in pixel coordinates, with the step of each vertex."""

    steps: Floats  # may be fractional
    pixels: Floats  # NaN leaves a gap
    color: QColor
    width: float
    extra_width: float = 0.0  # keeps it visible on both box_edges of trails drawn above it

    def get_slice(self, start_step: float, end_step: float) -> slice:
        """Return the slice of vertices that extends the line from `start_step` to `end_step`."""
        start, stop = self.steps.searchsorted((start_step, end_step), side="right").tolist()
        return slice(max(start - 1, 0), stop)

    @cached_property
    def visible_segments(self) -> tuple[Floats, Floats, Floats]:
        """The end steps, endpoints and bounding boxes of the segments long enough to be visible."""
        x, y = np.floor(2 * self.pixels).T
        start_indices = np.flatnonzero((x[:-1] != x[1:]) | (y[:-1] != y[1:]))
        starts, stops = self.pixels[start_indices], self.pixels[start_indices + 1]
        extents = np.concatenate([np.minimum(starts, stops).T, np.maximum(starts, stops).T])
        return self.steps[start_indices + 1], np.stack([starts, stops], axis=1), np.ascontiguousarray(extents)

    def has_segments_between(self, start_step: float, end_step: float) -> bool:
        """Return whether a visible segment ends in (`start_step`, `end_step`]."""
        start, stop = self.visible_segments[0].searchsorted((start_step, end_step), side="right").tolist()
        return bool(start < stop)

    def find_index_before(self, step: float) -> int:
        """Return the index of the last vertex at or before `step`, or 0 if there is none."""
        return max(int(self.steps.searchsorted(step, side="right")) - 1, 0)

    def interpolate_pixel(self, step: float) -> Floats:
        """Return the pixel position at `step`, interpolated linearly and clamped to the trail's ends."""
        window = slice(index := self.find_index_before(step), index + 2)
        return np.array(
            [np.interp(step, self.steps[window], axis_values) for axis_values in self.pixels[window].T]
        )

    def compute_extra_radius(self, current_pixel: Floats, upper_pixels: Sequence[Floats]) -> float:
        """Return the extra radius that keeps `current_pixel` visible under coincident `upper_pixels`."""
        overlap_count = (
            sum(math.dist(current_pixel, other) < EXTRA_WIDTH for other in upper_pixels)
            if self.extra_width
            else 0
        )
        return 1.1 * min(EXTRA_WIDTH * overlap_count, self.extra_width)

    def paint(self, canvas: Canvas, pixels: Floats) -> None:
        """Draw the polyline `pixels` in this trail's color and total width."""
        canvas.draw_polyline(pixels, self.color, self.width + self.extra_width)


def widen_occluded_trails[AnyTrail: Trail](
    trails: Sequence[AnyTrail], area: QRectF, is_time_axis: bool = False
) -> list[AnyTrail]:
    """Return `trails`, in drawing order, each widened to be visible under later ones that occlude it."""
    if len(trails) < 2:
        return list(trails)
    masks = [_CoverageMask(trail.pixels, area) for trail in trails]
    extra_widths = [0.0] * len(trails)
    for lower_index in reversed(range(len(trails))):
        for upper_index in range(lower_index + 1, len(trails)):
            if masks[upper_index].is_occluding(masks[lower_index], is_time_axis):
                extra_widths[lower_index] = min(
                    max(extra_widths[lower_index], extra_widths[upper_index] + EXTRA_WIDTH), MAX_EXTRA_WIDTH
                )
    return [
        replace(trail, extra_width=extra_width)
        for trail, extra_width in zip(trails, extra_widths, strict=True)
    ]


class _CoverageMask:
    """The grid cells that a polyline passes through."""

    def __init__(self, pixels: Floats, area: QRectF) -> None:
        x, y = np.floor(pixels).T
        pixels = pixels[np.r_[True, (x[1:] != x[:-1]) | (y[1:] != y[:-1])]]
        segments = np.stack([pixels[:-1], pixels[1:]], axis=1)
        left, top, right, bottom = get_edges(area)
        if not ((pixels >= (left, top)) & (pixels <= (right, bottom))).all():
            segments = clip_segments(segments, area)
        self._segments = (segments - (left, top)) / CELL_SIZE + 2
        self._arc_lengths = np.r_[
            0, np.linalg.norm(self._segments[:, 1] - self._segments[:, 0], axis=1).cumsum()
        ]
        self.is_noisy = self._arc_lengths[-1] * CELL_SIZE > NOISE_LENGTH_RATIO * (
            area.width() + area.height()
        )
        self._probes = self._sample_cells(PROBE_COUNT)
        self._is_covered = np.zeros(
            (int(area.width() / CELL_SIZE) + 5, int(area.height() / CELL_SIZE) + 5), bool
        )
        columns, rows = self._sample_cells(min(int(self._arc_lengths[-1]) + 1, 10 * PROBE_COUNT))
        for column_offset, row_offset in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)):
            self._is_covered[columns + column_offset, rows + row_offset] = True

    def _sample_cells(self, count: int) -> Ints:
        """Return the column and row indices of `count` points evenly spaced along the polyline."""
        if not self._arc_lengths[-1]:
            return np.empty((2, 0), int)
        distances = np.linspace(0, self._arc_lengths[-1], count, endpoint=False)
        positions = np.interp(distances, self._arc_lengths, np.arange(len(self._arc_lengths)))
        starts, stops = self._segments[positions.astype(int)].swapaxes(0, 1)
        return np.asarray(starts + (positions % 1)[:, None] * (stops - starts)).astype(int).T

    def is_occluding(self, other: _CoverageMask, is_time_axis: bool) -> bool:
        probes, threshold = other._probes, OCCLUSION_THRESHOLD
        if is_time_axis:  # compare only the time range that both cover
            probes = probes[:, probes[0] <= self._probes[0].max(initial=0)]
            threshold = TIME_OCCLUSION_THRESHOLD
        if self._is_covered[*probes].sum() <= threshold * probes.shape[1]:
            return False
        return not other.is_noisy or np.allclose(self._arc_lengths[-1], other._arc_lengths[-1], rtol=0.1)


def paint_trails(canvas: Canvas, trails: Sequence[Trail], step_ranges: Sequence[tuple[float, float]]) -> None:
    """Extend each of `trails` over its (start, end) pair in `step_ranges`."""
    dirty_boxes: list[Floats] = []
    for trail, step_range in zip(trails, step_ranges, strict=True):
        repaint_regions(canvas, trail, step_range[0], dirty_boxes)
        if trail.has_segments_between(*step_range):
            trail.paint(canvas, polyline := trail.pixels[trail.get_slice(*step_range)])
            if trail.extra_width and step_range[0] > 0:
                dirty_boxes.append(compute_bounding_box(polyline))


def compute_bounding_box(polyline: Floats) -> Floats:
    """Return the (left, top, right, bottom) bounds of `polyline`, padded by `MAX_EXTRA_WIDTH`."""
    return np.concatenate(
        [np.fmin.reduce(polyline) - MAX_EXTRA_WIDTH, np.fmax.reduce(polyline) + MAX_EXTRA_WIDTH]
    )


def repaint_regions(canvas: Canvas, trail: Trail, end_step: float, boxes: Sequence[Floats]) -> None:
    """Repaint `trail` up to `end_step` inside `boxes`, where wider trails have just covered it."""
    if not boxes:
        return
    ends, segments, extents = trail.visible_segments
    left, top, right, bottom = extents[:, : ends.searchsorted(end_step, side="right")]
    box_edges = np.array(boxes).T[..., None]
    is_near = (
        (right >= box_edges[0]) & (bottom >= box_edges[1]) & (left <= box_edges[2]) & (top <= box_edges[3])
    )
    near_indices = np.flatnonzero(is_near.any(axis=0))[-MAX_REPAINTED_SEGMENTS:]
    if not len(near_indices):
        return
    region = QRegion()
    for x, y, x_max, y_max in np.nan_to_num(boxes).clip(-MAX_PIXEL_COORD, MAX_PIXEL_COORD).tolist():
        region |= QRegion(QRectF(x, y, x_max - x, y_max - y).toAlignedRect())
    with preserve_painter_state(canvas.painter):
        canvas.painter.setClipRegion(region, Qt.ClipOperation.IntersectClip)
        canvas.draw_segments(segments[near_indices], trail.color, trail.width + trail.extra_width)
