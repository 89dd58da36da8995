"""The base class of time-series charts: the time axis, the playhead and lines that grow with it."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtGui import QColor

from gdviz.experiment.documents.document import View
from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.axes import Axis
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.fonts import TICK_FONT_SIZE, elide_distinctly, measure_text_width
from gdviz.plots.drawing.scales import CountScale, LogTimeScale
from gdviz.plots.drawing.theme import Theme, with_opacity
from gdviz.plots.drawing.trails import (
    Trail,
    compute_bounding_box,
    paint_trails,
    repaint_regions,
    widen_occluded_trails,
)
from gdviz.plots.scene.downsampling import Curve
from gdviz.plots.scene.scene import RunSeries, Scene
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats, Pair

TIME_LABELS = {"steps": "step", "epochs": "epoch", "rows": "rows seen"}
NAME_HEIGHT, NAME_INDENT, MAX_NAME_WIDTH = 13, 20, 96  # pixels, for the labels at the line ends


class Line(NamedTuple):
    """A curve of one run with its style and label."""

    series: RunSeries
    curve: Curve
    color: QColor
    width: float = 2.0
    name: str = ""  # label at the line's end
    value_text: str = ""  # follows the name and is never elided


class TimeChart(Chart):
    """A chart whose x-axis is the time of the runs in steps, epochs or rows."""

    lines_may_overlap = True  # lines of different runs must not occlude each other

    def __init__(self, scene: Scene, view: View, theme: Theme) -> None:
        super().__init__(scene, view, theme)
        self.selected_series, align = scene.get_selected_series(view), self.view.align
        time_scale = (
            LogTimeScale(scene.get_step_duration(align))
            if self.view.log_time
            else CountScale(0 if align == "epochs" else 1)
        )
        self.x_axis = Axis(TIME_LABELS[align], time_scale)
        self.time_range: Pair = 0.0, float(time_scale.transform_values(scene.get_duration(align) or 1))
        self._trails: list[Trail] = []  # set by `paint_lines`; their steps are x coordinates

    def get_limits_key(self) -> Hashable:
        return (
            self.scene,
            self.view.align,
            self.view.log_time,
            self.y_axis.label,
            type(self.y_axis.scale).__name__,
        )

    def get_time_coords(self, series: RunSeries, steps: np.ndarray) -> Floats:
        """Return the x coordinates of `steps` of `series`."""
        return np.asarray(
            self.x_axis.scale.transform_values(series.convert_steps_to_time(steps, self.view.align)), float
        )

    def get_playhead_coord(self, snapshot: Snapshot) -> float:
        """Return the x coordinate of the playhead at `snapshot`."""
        return float(self.x_axis.scale.transform_values(snapshot.playhead))

    def transform_curve(self, series: RunSeries, curve: Curve) -> Floats:
        """Return `curve` of `series` in chart coordinates, of shape (n_points, 2)."""
        return np.column_stack(
            [self.get_time_coords(series, curve.steps), self.y_axis.scale.transform_values(curve.values)]
        )

    def reserve_label_margin(self, names: Iterable[tuple[str, str]]) -> None:
        """Size the right margin for the (name, value text) pairs in `names`."""
        labels, value_texts = zip(*names, strict=True)
        widths = (
            measure_text_width("  ".join(parts), TICK_FONT_SIZE)
            for parts in zip(_elide_names(labels), value_texts, strict=True)
        )
        self.right_margin = NAME_INDENT + max(widths) + 4

    def paint_lines(self, canvas: Canvas, lines: Sequence[Line]) -> None:
        """Paint the faded `lines` and their labels, and store their trails. Call in `paint_background`."""
        line_coords = [self.transform_curve(line.series, line.curve) for line in lines]
        trails = [
            Trail(points[:, 0], canvas.to_pixels(points), line.color, line.width)
            for line, points in zip(lines, line_coords, strict=True)
        ]
        self._trails = (
            widen_occluded_trails(trails, canvas.area, is_time_axis=True)
            if self.lines_may_overlap
            else trails
        )
        with canvas.clip_to_area():
            for trail in self._trails if self.view.ahead else ():
                canvas.draw_polyline(trail.pixels, with_opacity(trail.color, 0.45), 1 + trail.extra_width)
        labeled_lines = [(line, trail) for line, trail in zip(lines, trails, strict=True) if line.name]
        _paint_names(canvas, labeled_lines, self.view.ahead)

    def paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        span = self.get_playhead_coord(previous) if previous else 0, self.get_playhead_coord(snapshot)
        paint_trails(canvas, self._trails, [span] * len(self._trails))

    def paint_snapshot(self, canvas: Canvas, snapshot: Snapshot, layer: Any) -> None:
        current_time, area = self.get_playhead_coord(snapshot), canvas.area
        current_pixels = [trail.interpolate_pixel(current_time) for trail in self._trails]
        with canvas.clip_to_area():
            canvas.draw_segments(
                canvas.to_pixels([[(current_time, edge) for edge in canvas.limits[1]]]), self.theme["text"]
            )
            for index, (trail, current_pixel) in enumerate(zip(self._trails, current_pixels, strict=True)):
                last_segment = np.array([trail.pixels[trail.find_index_before(current_time)], current_pixel])
                if np.abs(last_segment[1] - last_segment[0]).max() > 3:
                    trail.paint(canvas, last_segment)
                    for upper_trail in self._trails[index + 1 :] if trail.extra_width else ():
                        repaint_regions(
                            canvas, upper_trail, current_time, [compute_bounding_box(last_segment)]
                        )
        with canvas.clip_to_area(margin=8):
            for index, (trail, current_pixel) in enumerate(zip(self._trails, current_pixels, strict=True)):
                if current_pixel[1] < area.top() and area.left() <= current_pixel[0] <= area.right() + 1:
                    canvas.draw_symbol(np.array([current_pixel[0], area.top() + 7]), "t1", 12, trail.color)
                else:
                    radius = (
                        1.8
                        + trail.width
                        + trail.compute_extra_radius(current_pixel, current_pixels[index + 1 :])
                    )
                    canvas.draw_dots(current_pixel[None], radius, trail.color, self.theme["panel"])


def _paint_names(canvas: Canvas, labeled_lines: list[tuple[Line, Trail]], shows_ends: bool) -> None:
    """Paint the labels in the right margin, each as close to its line's end as possible without overlap."""
    area = canvas.area
    names = _elide_names([line.name for line, _ in labeled_lines])
    labeled_lines = labeled_lines[: int(area.height() // NAME_HEIGHT) + 1]
    ends = np.array([trail.pixels[-1, 1] for _, trail in labeled_lines]).clip(area.top(), area.bottom())
    order = np.argsort(ends, kind="stable")
    for index, y in zip(
        order, separate_positions(ends[order], NAME_HEIGHT, area.top(), area.bottom()), strict=True
    ):
        line, trail = labeled_lines[index]
        leader = np.array([[5, ends[index]], [NAME_INDENT - 6, y], [NAME_INDENT - 3, y]])
        leader[:, 0] += area.right()
        canvas.draw_polyline(leader, with_opacity(trail.color, 1 if shows_ends else 0.5))
        name, x = names[index], area.right() + NAME_INDENT
        canvas.draw_text(x, y, name, canvas.theme["text"], size=TICK_FONT_SIZE)
        canvas.draw_text(
            x + measure_text_width(f"{name}  ", TICK_FONT_SIZE),
            y,
            line.value_text,
            canvas.theme["muted"],
            size=TICK_FONT_SIZE,
        )


def _elide_names(names: Sequence[str]) -> list[str]:
    return elide_distinctly(names, MAX_NAME_WIDTH, TICK_FONT_SIZE)


def separate_positions(positions: Floats, gap: float, low: float, high: float) -> Floats:
    """Return the sorted `positions` moved at least `gap` apart, within [`low`, `high`]."""
    offsets = gap * np.arange(len(positions))
    # With the gaps subtracted they need only be monotonic; average the forward and backward passes.
    shifted_positions = positions - offsets
    monotonic_positions = (
        np.maximum.accumulate(shifted_positions) + np.minimum.accumulate(shifted_positions[::-1])[::-1]
    ) / 2
    return np.asarray(monotonic_positions.clip(low, high - offsets.max(initial=0)) + offsets)
