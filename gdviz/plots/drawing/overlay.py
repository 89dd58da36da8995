"""Image cache for static content that is drawn above animated content."""

from collections.abc import Callable, Hashable

from PySide6.QtCore import QPointF
from PySide6.QtGui import QImage, QPainter

from gdviz.plots.drawing.canvas import Canvas


class Overlay:
    """Static content, cached as an image between frames."""

    def __init__(self) -> None:
        self._cache: tuple[Hashable, QImage] | None = None

    def paint(self, canvas: Canvas, draw_fn: Callable[[Canvas], None]) -> None:
        """Draw the cached output of `draw_fn`, which must be constant for given canvas limits and area."""
        painter, area = canvas.painter, canvas.area
        if not canvas.is_raster:
            draw_fn(canvas)
            return
        pixel_ratio = painter.deviceTransform().m11()
        key = canvas.limits, area.getRect(), pixel_ratio
        if self._cache is None or self._cache[0] != key:
            width, height = (int(side * pixel_ratio) + 2 for side in (area.right(), area.bottom()))
            image = QImage(width, height, QImage.Format.Format_ARGB32_Premultiplied)
            image.setDevicePixelRatio(pixel_ratio)
            image.fill(0)
            with QPainter(image) as image_painter:
                draw_fn(Canvas(image_painter, canvas.theme, area, canvas.limits))
            self._cache = key, image
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        painter.drawImage(QPointF(), self._cache[1])
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
