"""Mouse handlers that edit the experiment: its start point, options, network or data points."""

from dataclasses import replace
from itertools import count

import numpy as np
from PySide6.QtCore import Qt

from gdviz.data.dataset import Dataset
from gdviz.experiment.documents.document import AUTO_TAB
from gdviz.gui.panels.plot_view import DragHandler, MouseHandler
from gdviz.gui.state.workspace import Workspace
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.fit.chart import MAX_DOTS, FitChart
from gdviz.plots.network.chart import NetworkChart
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

PICK_RADIUS = 9  # pixels


class OptionMouseHandler(MouseHandler):
    """A mouse handler that applies the chart's options at a clicked point and drags the start point."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def _is_on_start(self, cache: LayerCache, point: Floats) -> bool:
        return cache.find_nearest(cache.chart.drag_handles, point, PICK_RADIUS + 2) is not None

    def get_cursor(self, cache: LayerCache, point: Floats) -> Qt.CursorShape:
        if self._is_on_start(cache, point):
            return Qt.CursorShape.OpenHandCursor
        if isinstance(chart := cache.chart, NetworkChart):
            is_clickable = chart.get_click_options(point) or chart.find_weight_at(point) is not None
            return Qt.CursorShape.PointingHandCursor if is_clickable else Qt.CursorShape.ArrowCursor
        if cache.chart.get_click_options(point):
            return Qt.CursorShape.CrossCursor
        return Qt.CursorShape.ArrowCursor if cache.chart.zooms_at_mouse else Qt.CursorShape.SizeAllCursor

    def start_drag(self, cache: LayerCache, point: Floats) -> DragHandler | None:
        undo_group, chart = object(), cache.chart
        if not self._is_on_start(cache, point):
            return None
        return lambda target: self._workspace.set_options(chart.get_click_options(target), undo_group)

    def handle_click(self, cache: LayerCache, point: Floats, button: Qt.MouseButton) -> None:
        if button != Qt.MouseButton.LeftButton:
            return
        if options := cache.chart.get_click_options(point):
            self._workspace.set_options(options)
        elif (
            isinstance(cache.chart, NetworkChart) and (index := cache.chart.find_weight_at(point)) is not None
        ):
            self._workspace.set_view(weight=index, detail_tab=AUTO_TAB)


class PointMouseHandler(MouseHandler):
    """A mouse handler that drags points, deletes them on right-click and, in drawing mode, adds them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.is_drawing = False
        self.new_point_class = 0  # class index; one past the last creates a new class

    def _get_editable_points(self, cache: LayerCache) -> Dataset | None:
        """Return the latest points, possibly newer than the chart's; None if it shows other data."""
        chart, source = _get_fit_chart(cache), self._workspace.experiment.source
        if not chart.can_move_points:
            return None
        if (
            self._workspace.history.current.has_drawn_points
            and isinstance(source, Dataset)
            and source.feature_names == chart.dataset.feature_names
            and bool(source.classes) == bool(chart.classes)
        ):
            return source
        return (
            chart.dataset
            if chart.scene.experiment.source is source and self._workspace.is_up_to_date
            else None
        )

    def _find_point_at(self, cache: LayerCache, point: Floats) -> int | None:
        points = self._get_editable_points(cache)
        if points is None or len(points) > MAX_DOTS:
            return None
        return cache.find_nearest(_get_fit_chart(cache).get_row_coords(_to_rows(points)), point, PICK_RADIUS)

    def _can_add_point(self, cache: LayerCache) -> bool:
        return self.is_drawing and _get_fit_chart(cache).can_add_points

    def get_cursor(self, cache: LayerCache, point: Floats) -> Qt.CursorShape:
        if self._find_point_at(cache, point) is not None:
            return Qt.CursorShape.OpenHandCursor
        return Qt.CursorShape.CrossCursor if self._can_add_point(cache) else Qt.CursorShape.ArrowCursor

    def start_drag(self, cache: LayerCache, point: Floats) -> DragHandler | None:
        points = self._get_editable_points(cache)
        index = self._find_point_at(cache, point)
        undo_group = object()
        if points is None or (index is None and not self._can_add_point(cache)):
            return None
        if index is None and len(points) >= MAX_DOTS:
            self._workspace.report_error(
                InputError(f"Points can be edited by hand in data of up to {MAX_DOTS:,} rows.")
            )
            return None
        chart, rows = _get_fit_chart(cache), _to_rows(points)
        if index is not None:
            other_rows, insert_index, y = np.delete(rows, index, axis=0), index, rows[index, -1]
        else:
            other_rows = rows
            insert_index = len(rows)
            y = min(self.new_point_class, len(points.classes or ()))
            if chart.requires_class and points.classes and y == len(points.classes):
                points = replace(points, classes=(*points.classes, _make_class_name(points.classes)))

        def move_point(target: Floats) -> None:
            row = chart.make_row(_round_to_pixel(cache, target), y)
            self._workspace.set_points(
                _with_rows(points, np.insert(other_rows, insert_index, row, axis=0)), undo_group
            )

        if index is None:
            move_point(point)
        return move_point

    def handle_click(self, cache: LayerCache, point: Floats, button: Qt.MouseButton) -> None:
        points, index = self._get_editable_points(cache), self._find_point_at(cache, point)
        if button == Qt.MouseButton.RightButton and points is not None and index is not None:
            self._workspace.set_points(_with_rows(points, np.delete(_to_rows(points), index, axis=0)))


def _get_fit_chart(cache: LayerCache) -> FitChart:
    assert isinstance(cache.chart, FitChart)
    return cache.chart


def _to_rows(points: Dataset) -> Floats:
    return np.column_stack([points.features, points.y])


def _with_rows(points: Dataset, rows: Floats) -> Dataset:
    return replace(
        points, features=rows[:, :-1].copy(), y=rows[:, -1].copy(), skipped_rows=points.skipped_rows[:0]
    )


def _make_class_name(classes: tuple[str, ...]) -> str:
    """Return a new class name, continuing the sequence if `classes` are all numbers or single letters."""
    if all(name.isdecimal() for name in classes):
        return str(max(map(int, classes)) + 1)
    if all(len(name) == 1 for name in classes) and (letter := chr(ord(max(classes)) + 1)).isalpha():
        return letter
    return next(name for number in count(len(classes) + 1) if (name := f"class {number}") not in classes)


def _round_to_pixel(cache: LayerCache, point: Floats) -> tuple[float, float]:
    """Round `point` to about pixel precision, so that the values are easy to enter in a calculator."""
    digits = 2 - np.floor(np.log10(np.ptp(cache.limits, axis=1) / 3)).astype(int)
    x, y = (round(value, decimals) for value, decimals in zip(point.tolist(), digits.tolist(), strict=True))
    return x, y
