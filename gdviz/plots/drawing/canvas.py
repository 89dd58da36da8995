"""Drawing in data coordinates.

All drawing uses one QPainter, so the same calls produce screen output, an image at any zoom, or vector
output. Lines are clipped here, so coordinates of any magnitude are safe.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPaintEngine, QPainter, QPen, QPixmap, QTransform

from gdviz.plots.drawing.fonts import FONT_SIZE, get_font, measure_text_width, replace_unprintable
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.theme import Theme
from gdviz.utils.arrays import Floats

MAX_PIXEL_COORD = 1e4  # pixels; Qt is slow or draws incorrectly far outside the paint device
# Longer polylines are rasterized as separate segments, which Qt draws ten times faster.
MAX_POLYLINE_POINTS = 40
MAX_VECTOR_DOTS = 150  # more dots are rasterized as pixel-aligned sprites
ANTIALIASING_HINTS = QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
NO_PEN, NO_BRUSH = Qt.PenStyle.NoPen, Qt.BrushStyle.NoBrush


@contextmanager
def preserve_painter_state(painter: QPainter) -> Iterator[None]:
    """Save the state of `painter` and restore it on exit, even if painting is canceled.

    Parameters
    ----------
    painter
        An active painter.
    """
    painter.save()
    try:
        yield
    finally:
        painter.restore()


def to_qimage(colors: NDArray[np.uint8]) -> QImage:
    """Convert `colors`, an RGBA array of shape (height, width, 4), to a premultiplied QImage."""
    image: QImage = pg.functions.ndarray_to_qimage(
        np.ascontiguousarray(colors), QImage.Format.Format_RGBA8888
    )
    return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)


def get_edges(box: QRectF) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom coordinates of `box`."""
    return box.left(), box.top(), box.right(), box.bottom()


def to_polygon(pixels: Floats) -> Any:
    """Convert `pixels` of shape (n_points, 2) to a QPolygonF."""
    return pg.functions.arrayToQPolygonF(pixels[:, 0], pixels[:, 1])


def _is_drawable(pixels: Floats) -> bool:
    """Return whether all of `pixels` are below `MAX_PIXEL_COORD` in magnitude and none is NaN."""
    return bool(np.abs(pixels).max(initial=0) < MAX_PIXEL_COORD)


def clip_segments(segments: Floats, box: QRectF) -> Floats:
    """Clip `segments` of shape (n_segments, 2 endpoints, 2 axes) to `box` (Liang-Barsky algorithm)."""
    # Start at the nearer endpoint, so that rounding error in the far one does not shift the visible part.
    is_flipped = np.abs(segments[:, 0]).max(axis=1) > np.abs(segments[:, 1]).max(axis=1)
    segments = np.where(is_flipped[:, None, None], segments[:, ::-1], segments)
    start, direction = segments[:, 0], segments[:, 1] - segments[:, 0]
    with np.errstate(all="ignore"):
        crossings = (np.reshape(get_edges(box), (2, 1, 2)) - start) / direction
        t_enter = crossings.min(axis=0).max(axis=1).clip(0, None)
        t_exit = crossings.max(axis=0).min(axis=1).clip(None, 1)
        clipped_segments = np.stack(
            [start + t_enter[:, None] * direction, start + t_exit[:, None] * direction], axis=1
        )
    return np.asarray(
        clipped_segments[
            (t_enter <= t_exit) & (np.abs(clipped_segments) < MAX_PIXEL_COORD * 10).all(axis=(1, 2))
        ]
    )


class Canvas:
    """A QPainter wrapper that maps the axis ranges `limits` to the pixel rectangle `area`."""

    def __init__(self, painter: QPainter, theme: Theme, area: QRectF, limits: AxisLimits) -> None:
        self.painter, self.theme, self.area, self.limits = painter, theme, area, limits
        (left, right), (bottom, top) = limits
        self._origin = np.array([left, top])
        self._scale = np.array([area.width() / (right - left), area.height() / (bottom - top)])
        self._corner = np.array([area.left(), area.top()])
        self._pixel_bounds = get_edges(area.adjusted(-1, -1, 1, 1))
        self.is_raster = painter.paintEngine().type() == QPaintEngine.Type.Raster
        painter.setRenderHints(ANTIALIASING_HINTS)

    def to_pixels(self, points: ArrayLike) -> Floats:
        """Convert `points` from data coordinates to pixel coordinates."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(
                ((np.asarray(points) - self._origin) * self._scale + self._corner).clip(-1e150, 1e150)
            )

    def is_visible(self, pixels: Floats) -> NDArray[np.bool_]:
        """Return a mask of the `pixels` inside `area`, with a tolerance of one pixel."""
        left, top, right, bottom = self._pixel_bounds
        x, y = pixels[..., 0], pixels[..., 1]
        return np.asarray((x >= left) & (x <= right) & (y >= top) & (y <= bottom))

    @contextmanager
    def clip_to_area(self, margin: float = 0) -> Iterator[None]:
        """Clip painting to `area`, extended by `margin` pixels, within the context."""
        clip = self.area.adjusted(-margin, -margin, margin, margin)
        with preserve_painter_state(self.painter):
            self.painter.setClipRect(clip, Qt.ClipOperation.IntersectClip)
            yield

    def draw_line(self, points: ArrayLike, color: QColor, width: float = 1, dashed: bool = False) -> None:
        """Draw a polyline through `points`, in data coordinates."""
        self.draw_polyline(self.to_pixels(points), color, width, dashed)

    def draw_hline(self, y: float, color: QColor, width: float = 1, dashed: bool = False) -> None:
        """Draw a horizontal line across the plot area at data coordinate `y`."""
        self.draw_line([(x, y) for x in self.limits[0]], color, width, dashed)

    def draw_lines(self, lines: list[Floats], color: QColor, width: float = 1, dashed: bool = False) -> None:
        """Draw all of `lines`, in data coordinates, with one pen."""
        if not self.is_raster or dashed or not lines:
            for line in lines:
                self.draw_line(line, color, width, dashed)
            return
        starts, ends = (np.concatenate([line[vertices] for line in lines]) for vertices in np.s_[:-1, 1:])
        self.draw_segments(np.stack([self.to_pixels(starts), self.to_pixels(ends)], axis=1), color, width)

    def draw_polyline(self, pixels: Floats, color: QColor, width: float = 1, dashed: bool = False) -> None:
        """Draw a polyline through `pixels`."""
        if len(pixels) < 2:
            return
        if len(pixels) > MAX_POLYLINE_POINTS:  # drop points in the same half-pixel cell as their predecessor
            x, y = np.floor(pixels * 2).T
            pixels = pixels[np.r_[True, (x[1:-1] != x[:-2]) | (y[1:-1] != y[:-2]), True]]
        use_segments = self.is_raster and len(pixels) > MAX_POLYLINE_POINTS and not dashed
        if use_segments or not _is_drawable(pixels):
            self.draw_segments(np.stack([pixels[:-1], pixels[1:]], axis=1), color, width, dashed)
            return
        self._set_pen(color, width, dashed, Qt.PenCapStyle.FlatCap if dashed else Qt.PenCapStyle.RoundCap)
        self.painter.drawPolyline(to_polygon(pixels))

    def draw_curve(self, pixels: Floats, color: QColor, width: float) -> None:
        """Draw a curve through `pixels` with round joins, leaving a gap at NaN.

        Smoother but slower than `draw_polyline`.
        """
        self._set_pen(color, width, False, Qt.PenCapStyle.RoundCap)
        x, y = pixels.clip(-MAX_PIXEL_COORD, MAX_PIXEL_COORD).T
        self.painter.strokePath(pg.functions.arrayToQPath(x, y, connect="finite"), self.painter.pen())

    def fill_polygon(self, pixels: Floats, color: QColor) -> None:
        """Fill the polygon with vertices `pixels`, unless they exceed the range that Qt draws correctly."""
        if _is_drawable(pixels):
            self.painter.setPen(NO_PEN)
            self.painter.setBrush(color)
            self.painter.drawPolygon(to_polygon(pixels))

    def draw_segments(self, segments: Floats, color: QColor, width: float = 1, dashed: bool = False) -> None:
        """Draw disjoint `segments` of shape (n_segments, 2, 2), in pixel coordinates."""
        if not _is_drawable(segments):
            # NaN segments need no clipping.
            segments = segments[~np.isnan(segments.reshape(-1, 4) @ np.ones(4))]
            segments = (
                segments
                if _is_drawable(segments)
                else clip_segments(segments, self.area.adjusted(-9, -9, 9, 9))
            )
        if not len(segments):
            return
        # Square caps close the joins, but their overlap would be visible in a translucent line.
        is_solid = color.alpha() == 255 and not dashed
        self._set_pen(color, width, dashed, Qt.PenCapStyle.SquareCap if is_solid else Qt.PenCapStyle.FlatCap)
        lines = pg.Qt.internals.PrimitiveArray(pg.QtCore.QLineF, 4)
        lines.resize(len(segments))
        lines.ndarray()[:] = segments.reshape(-1, 4)
        self.painter.drawLines(*lines.drawargs())

    def draw_vlines(self, tops: Floats, ends: Floats, color: QColor) -> None:
        """Draw vertical one-pixel lines from the pixels `tops` to the y coordinates `ends`.

        At integer zoom factors antialiasing is disabled, which is sharper and much faster.
        """
        is_aligned = self.is_raster and self.painter.deviceTransform().m11().is_integer()
        y_ranges = np.column_stack([tops[:, 1], ends]).clip(self.area.top() - 1, self.area.bottom() + 1)
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing, not is_aligned)
        self.draw_segments(np.stack([tops[:, [0, 0]], y_ranges], axis=-1), color)
        self.painter.setRenderHint(QPainter.RenderHint.Antialiasing)

    def _set_pen(self, color: QColor, width: float, dashed: bool, cap: Qt.PenCapStyle) -> None:
        pen = QPen(color, width, Qt.PenStyle.SolidLine, cap, Qt.PenJoinStyle.RoundJoin)
        if dashed:
            pen.setDashPattern([5 / width, 3.5 / width])
        self.painter.setPen(pen)

    def draw_dots(
        self,
        pixels: Floats,
        radius: float,
        fill: QColor,
        edge_color: QColor | None = None,
        edge_width: float = 1.2,
        symbol: str = "o",
    ) -> None:
        """Draw a marker at each visible point of `pixels`; `symbol` is a pyqtgraph scatter symbol."""
        centers = pixels[self.is_visible(pixels)]
        if self.is_raster and len(centers) > MAX_VECTOR_DOTS:
            pixel_ratio = self.painter.deviceTransform().m11()
            self._draw_sprites(
                centers,
                _render_sprite(
                    radius, fill.rgba(), edge_color and edge_color.rgba(), edge_width, pixel_ratio, symbol
                ),
            )
        else:
            _draw_dots(self.painter, centers.tolist(), radius, fill, edge_color, edge_width, symbol)

    def _draw_sprites(self, centers: Floats, sprite: QImage) -> None:
        side, scale = sprite.width(), 1 / sprite.devicePixelRatio()
        fragments = pg.Qt.internals.PrimitiveArray(QPainter.PixmapFragment, 10)
        fragments.resize(len(centers))
        fragments.ndarray()[:, :2] = centers
        # Source rect, scales, rotation, opacity.
        fragments.ndarray()[:, 2:] = 0, 0, side, side, scale, scale, 0, 1
        self.painter.setRenderHints(ANTIALIASING_HINTS, False)
        arguments: list[Any] = [*fragments.drawargs(), QPixmap.fromImage(sprite)]
        self.painter.drawPixmapFragments(*arguments)
        self.painter.setRenderHints(ANTIALIASING_HINTS)

    def draw_symbol(
        self, pixel: Floats, name: str, size: float, fill: QColor, angle: float = 0, edge_width: float = 2
    ) -> None:
        """Draw the pyqtgraph scatter symbol `name` at `pixel`, outlined in the panel's background color."""
        shape = (
            QTransform()
            .translate(*pixel)
            .rotate(angle)
            .scale(size, size)
            .map(pg.graphicsItems.ScatterPlotItem.Symbols[name])
        )
        if edge_width:
            self.painter.strokePath(shape, QPen(self.theme["panel"], edge_width, j=Qt.PenJoinStyle.RoundJoin))
        self.painter.fillPath(shape, fill)

    def draw_current_point(
        self, pixel: Floats, color: QColor, radius: float = 5.5, origin: Floats | None = None
    ) -> None:
        """Draw the current point at `pixel`, or an arrowhead at the edge if it is outside the plot area.

        The arrowhead lies on the line from `origin` (default: the center) to `pixel`.
        """
        if self.is_visible(pixel):
            _draw_dots(self.painter, [pixel.tolist()], radius, color, self.theme["panel"], 1.8)
        elif np.isfinite(pixel).all():
            low, high = np.reshape(get_edges(self.area.adjusted(9, 9, -9, -9)), (2, 2))
            origin = (low + high) / 2 if origin is None else np.minimum(np.maximum(origin, low + 1), high - 1)
            offset = pixel - origin
            overshoot = (np.abs(offset) / np.abs(np.where(offset > 0, high, low) - origin).clip(1)).max()
            self.draw_symbol(
                origin + offset / overshoot, "t2", 14, color, float(np.degrees(np.arctan2(*offset[::-1])))
            )

    def draw_arrow(
        self, tail: Floats, tip: Floats, color: QColor, width: float = 1.6, dashed: bool = False
    ) -> None:
        """Draw an arrow between two points in pixel coordinates, if it is longer than 4 pixels."""
        length = float(np.linalg.norm(tip - tail))
        if not 4 < length < np.inf:
            return
        direction = (tip - tail) / length * min(8, length * 0.6)
        self.draw_polyline(np.array([tail, tip - direction * 0.8]), color, width, dashed)
        normal = direction[::-1] * [0.45, -0.45]
        self.fill_polygon(np.array([tip, tip - direction + normal, tip - direction - normal]), color)

    def draw_image_in_rect(self, box: QRectF, image: QImage) -> None:
        """Draw `image` scaled to the pixel rectangle `box`."""
        # In a PDF, an image inherits the alpha of the last pen and brush.
        self.painter.setPen(Qt.GlobalColor.black)
        self.painter.setBrush(Qt.GlobalColor.black)
        self.painter.drawImage(box, image)

    def draw_image_in_limits(self, limits: AxisLimits, image: QImage) -> None:
        """Draw `image` scaled to `limits`, with its first row at the bottom."""
        column_step, row_step = np.diag(np.ptp(limits, axis=1) / (image.width(), image.height()))
        self.draw_image(image, np.array(limits)[:, 0], column_step, row_step)

    def draw_grid_image(self, limits: AxisLimits, image: QImage) -> None:
        """Draw `image` of grid values, with the centers of its outermost pixels on `limits`."""
        cell = np.ptp(limits, axis=1) / (image.width() - 1, image.height() - 1)
        self.draw_image(image, np.array(limits)[:, 0] - cell / 2, *np.diag(cell))

    def draw_image(self, image: QImage, origin: Floats, column_step: Floats, row_step: Floats) -> None:
        """Draw `image` with its first corner at `origin`, in data coordinates.

        `column_step` and `row_step` are the edge vectors of one image pixel.
        """
        matrix = np.array([column_step * self._scale, row_step * self._scale, self.to_pixels(origin)])
        if np.abs(matrix).max() < MAX_PIXEL_COORD * 100:
            with preserve_painter_state(self.painter):
                self.painter.setTransform(QTransform(*matrix.ravel()), True)
                self.draw_image_in_rect(QRectF(image.rect()), image)

    def draw_text(
        self,
        x: float,
        y: float,
        text: str,
        color: QColor,
        anchor: float = 0,
        size: int = FONT_SIZE,
        bold: bool = False,
    ) -> None:
        """Draw one line of `text`, vertically centered on `y`.

        `anchor` is the horizontal alignment at `x`: 0 for left, 0.5 for center and 1 for right.
        """
        self.painter.setFont(get_font(size, bold))
        self.painter.setPen(color)
        self.painter.drawText(
            QPointF(x - (anchor and anchor * measure_text_width(text, size, bold)), y + 0.35 * size),
            replace_unprintable(text),
        )


def _draw_dots(
    painter: QPainter,
    centers: list[Any],
    radius: float,
    fill: QColor,
    edge_color: QColor | None,
    edge_width: float,
    symbol: str = "o",
) -> None:
    painter.setPen(NO_PEN if edge_color is None else QPen(edge_color, edge_width))
    painter.setBrush(fill)
    if symbol == "o":
        for x, y in centers:
            painter.drawEllipse(QPointF(x, y), radius, radius)
        return
    shape = QTransform.fromScale(2 * radius, 2 * radius).map(pg.graphicsItems.ScatterPlotItem.Symbols[symbol])
    for x, y in centers:
        painter.drawPath(shape.translated(x, y))


@lru_cache(maxsize=64)
def _render_sprite(
    radius: float, fill: int, edge_rgba: int | None, edge_width: float, pixel_ratio: float, symbol: str
) -> QImage:
    side = int(2 * (radius + edge_width) * pixel_ratio) + 2
    sprite = QImage(side, side, QImage.Format.Format_ARGB32_Premultiplied)
    sprite.setDevicePixelRatio(pixel_ratio)
    sprite.fill(0)
    with QPainter(sprite) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        edge_color = None if edge_rgba is None else QColor.fromRgba(edge_rgba)
        _draw_dots(
            painter,
            [[side / pixel_ratio / 2] * 2],
            radius,
            QColor.fromRgba(fill),
            edge_color,
            edge_width,
            symbol,
        )
    return sprite
