"""Caching of a chart's slow paint passes as images between frames."""

from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QImage, QPainter

from gdviz.plots.base.chart import Chart
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats

MIN_AREA_SIZE = QSizeF(10, 10)


class LayerCache:
    """A chart at a fixed size and axis limits, with its background and trail cached as images."""

    def __init__(self, chart: Chart, width: float, height: float, limits: AxisLimits) -> None:
        self.chart, self.bounds = chart, QRectF(0, 0, width, height)
        self.area = self._compute_area(limits)
        self.limits = chart.fit_limits(limits, self.area)
        self.layer: Any = None
        self._background: QImage | None = None
        self._trail: tuple[QImage, Snapshot] | None = None

    def set_layer(self, layer: Any) -> None:
        """Set `layer`, invalidate the background and adopt any axis limits that the layer determines."""
        self.layer, self._background = layer, None
        if layer is not None and (limits := self.chart.get_layer_limits(layer)):
            self.area, self.limits = self._compute_area(limits), limits

    def _compute_area(self, limits: AxisLimits) -> QRectF:
        """Return the plot area, at least `MIN_AREA_SIZE`; in a tiny panel its size could be negative."""
        area = self.chart.get_plot_area(self.bounds, limits)
        return QRectF(area.topLeft(), area.size().expandedTo(MIN_AREA_SIZE))

    def to_coords(self, x: float, y: float) -> Floats:
        """Map the pixel (`x`, `y`) to chart coordinates."""
        fractions = (x - self.area.left()) / self.area.width(), (self.area.bottom() - y) / self.area.height()
        return np.array(
            [
                low + fraction * (high - low)
                for fraction, (low, high) in zip(fractions, self.limits, strict=True)
            ]
        )

    def find_nearest(self, points: Floats, target: Floats, max_distance: float) -> int | None:
        """Return the index of the nearest of `points` to `target` within `max_distance` pixels, or None."""
        area_size = np.array([self.area.width(), self.area.height()])
        dx, dy = ((points - target) / np.ptp(self.limits, axis=1) * area_size).T
        distances = np.hypot(dx, dy)
        return int(distances.argmin()) if len(points) and distances.min() <= max_distance else None

    def create_canvas(self, painter: QPainter) -> Canvas:
        """Return a canvas that paints the plot area with `painter`."""
        return Canvas(painter, self.chart.theme, self.area, self.limits)

    def paint_vectors(self, painter: QPainter, snapshot: Snapshot) -> None:
        """Paint all passes at `snapshot` without cached images, for vector output."""
        canvas = self.create_canvas(painter)
        self._paint_background(canvas)
        self._paint_trail(canvas, None, snapshot)
        self.chart.paint_snapshot(canvas, snapshot, self.layer)

    def paint_raster(self, painter: QPainter, snapshot: Snapshot) -> None:
        """Paint all passes at `snapshot` using cached images, for the screen or raster output."""
        pixel_ratio = painter.deviceTransform().m11()
        if self._background is None or self._background.devicePixelRatio() != pixel_ratio:
            self._background = QImage((self.bounds.size() * pixel_ratio).toSize(), QImage.Format.Format_RGB32)
            self._background.setDevicePixelRatio(pixel_ratio)
            self._background.fill(self.chart.theme["panel"])
            self._trail = None
            with QPainter(self._background) as background_painter:
                self._paint_background(self.create_canvas(background_painter))
        cached_trail = self._trail if self._trail and self._trail[1].playhead <= snapshot.playhead else None
        image, previous = cached_trail or (self._background.copy(), None)
        if previous is None or previous.playhead < snapshot.playhead:
            with QPainter(image) as trail_painter:
                self._paint_trail(self.create_canvas(trail_painter), previous, snapshot)
        self._trail = image, snapshot
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        painter.drawImage(QPointF(), image)
        self.chart.paint_snapshot(self.create_canvas(painter), snapshot, self.layer)

    def _paint_background(self, canvas: Canvas) -> None:
        self.chart.paint_axes(canvas, self.bounds)
        self.chart.paint_background(canvas, self.layer)
        self.chart.build_legend(self.bounds).paint(canvas, self.chart.get_legend_entries(self.layer))

    def _paint_trail(self, canvas: Canvas, previous: Snapshot | None, snapshot: Snapshot) -> None:
        with canvas.clip_to_area():
            self.chart.paint_trail(canvas, previous, snapshot)
