"""Detection of clipped, elided or overlapping text in a window, by recording its paint calls."""

from itertools import combinations
from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRectF
from PySide6.QtGui import QFontMetricsF, QImage, QPaintDevice, QPaintEngine, QPainter, QPolygonF, QRegion
from PySide6.QtWidgets import QAbstractScrollArea, QWidget

from gdviz.gui.panels.panel import Panel
from gdviz.gui.panels.plot_view import PlotView

INTENTIONAL_ELLIPSES = {"Open…", "Export…", "Preparing…", "…"}
ACCENTS = {"ˆ"}  # intentionally drawn over a letter
PIXEL_TOLERANCE = 1.0  # allows for rounding and antialiasing


class PaintedText(NamedTuple):
    content: str
    outline: QPolygonF  # glyph bounds in window coordinates; text may be rotated
    widget: QWidget


class RecordingPaintEngine(QPaintEngine):
    def __init__(self):
        super().__init__(QPaintEngine.PaintEngineFeature.AllFeatures)
        self.text_items = []

    def drawTextItem(self, origin, item):
        if item.text().strip():
            glyph_bounds = (
                QFontMetricsF(item.font()).tightBoundingRect(item.text().rstrip()).translated(origin)
            )
            inset_outline = QPolygonF(
                glyph_bounds.adjusted(
                    PIXEL_TOLERANCE, PIXEL_TOLERANCE, -PIXEL_TOLERANCE, -PIXEL_TOLERANCE
                ).normalized()
            )
            self.text_items.append(
                (item.text().strip(), self.painter().combinedTransform().map(inset_outline))
            )

    def type(self):
        return QPaintEngine.Type.User

    def _ignore_call(self, *_):
        return True

    begin = end = _ignore_call
    updateState = drawPixmap = drawTiledPixmap = drawImage = drawPath = drawPolygon = lambda *_: None
    drawLines = drawRects = drawEllipse = drawPoints = lambda *_: None


class RecordingPaintDevice(QPaintDevice):
    def __init__(self):
        super().__init__()
        self.engine = RecordingPaintEngine()
        self._reference_image = QImage(2000, 2000, QImage.Format.Format_Mono)

    def paintEngine(self):
        return self.engine

    def metric(self, metric_id):
        return self._reference_image.metric(metric_id)


def collect_texts(window):
    for widget in window.findChildren(QWidget):
        if not widget.isVisible() or widget.window() is not window or isinstance(widget, PlotView):
            continue
        device, plot = RecordingPaintDevice(), widget.parent()
        with QPainter(device) as painter:
            if not (isinstance(plot, PlotView) and widget is plot.viewport()):
                widget.render(painter, QPoint(), QRegion(), QWidget.RenderFlag.IgnoreMask)
            elif plot.layer_cache:  # on screen, most of its text is cached in images
                painter.scale(window.appearance.zoom, window.appearance.zoom)
                plot.layer_cache.paint_vectors(painter, window.playback.snapshot)
        for content, outline in device.engine.text_items:
            yield PaintedText(content, outline.translated(QPointF(widget.mapTo(window, QPoint()))), widget)


def _iterate_ancestors(widget):
    while widget:
        yield widget
        widget = widget.parentWidget()


def _describe_location(widget):
    widget = widget.parent() if type(widget) is QWidget else widget  # a viewport
    panel = next((ancestor for ancestor in _iterate_ancestors(widget) if isinstance(ancestor, Panel)), None)
    return f"{type(widget).__name__} in {panel.title.text()}" if panel else type(widget).__name__


def find_layout_errors(window):
    layout_errors, visible_texts = [], []
    for text in collect_texts(window):
        widget, box = text.widget, text.outline.boundingRect()
        visible_rect = QRectF(
            widget.visibleRegion().boundingRect().translated(widget.mapTo(window, QPoint()))
        )
        scroll_areas = [
            ancestor for ancestor in _iterate_ancestors(widget) if isinstance(ancestor, QAbstractScrollArea)
        ]
        is_scrollable = any(area.verticalScrollBar().isVisible() for area in scroll_areas)
        if "…" in text.content and text.content not in INTENTIONAL_ELLIPSES:
            layout_errors.append(f"{_describe_location(widget)}: “{text.content}” is elided")
        if visible_rect.top() <= box.top() and box.bottom() <= visible_rect.bottom():
            is_clipped = box.left() < visible_rect.left() or box.right() > visible_rect.right()
            visible_texts += [] if is_clipped or text.content in ACCENTS else [text]
        else:
            is_clipped = not is_scrollable
        if is_clipped:
            layout_errors.append(f"{_describe_location(widget)}: “{text.content}” is clipped")
    for text_a, text_b in combinations(visible_texts, 2):
        if text_a.outline.intersects(text_b.outline):
            layout_errors.append(
                f"{_describe_location(text_a.widget)}: “{text_a.content}” overlaps “{text_b.content}”"
            )
    return layout_errors
