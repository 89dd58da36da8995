"""The widget that displays a chart, with panning and zooming by pyqtgraph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent, QPainter, QPen, QResizeEvent, QTransform

from gdviz.gui.panels.plot_layers import LayerLoader, ResolutionRefiner
from gdviz.gui.widgets.basic import make_button
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.plots.base.chart import Chart
from gdviz.plots.base.layer_cache import LayerCache
from gdviz.plots.base.model_chart import ModelChart
from gdviz.plots.drawing.canvas import Canvas, preserve_painter_state
from gdviz.plots.drawing.labels import (
    measure_label,
    paint_label,
    paint_label_beside,
)
from gdviz.plots.drawing.limits import UNIT_LIMITS, AxisLimits, pad_range
from gdviz.plots.scene.snapshot import Snapshot
from gdviz.utils.arrays import Floats

DragHandler = Callable[[Floats], None]
PREPARING_LABEL = "Preparing…"
CLICK_TOLERANCE = 4
ZOOM_LIMITS = (1e-7, 1e3)  # axis range relative to the chart's default range


class MouseHandler:
    """Mouse behavior of a plot other than panning and zooming. Points are in chart coordinates."""

    def get_cursor(self, cache: LayerCache, point: Floats) -> Qt.CursorShape:
        """Return the cursor shape for hovering over `point`."""
        return Qt.CursorShape.ArrowCursor

    def start_drag(self, cache: LayerCache, point: Floats) -> DragHandler | None:
        """Return the callback for mouse moves if a press at `point` starts a drag, else None."""
        return None

    def handle_click(self, cache: LayerCache, point: Floats, button: Qt.MouseButton) -> None:
        """Handle a click of `button` at `point`."""


@guard_overrides
class PlotView(pg.GraphicsView):  # type: ignore[misc]
    """An interactive view of one chart, painted from a layer cache."""

    hovered = Signal(object)  # point in chart coordinates, or None

    def __init__(self, name: str, mouse_handler: MouseHandler | None = None) -> None:
        super().__init__(background=None)
        self.setAccessibleName(name)
        self.setCacheMode(self.CacheModeFlag.CacheNone)  # `layer_cache` does the caching
        self.setMinimumSize(200, 120)
        self.setAcceptDrops(False)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.layer_cache: LayerCache | None = None
        self.overlay: Callable[[Chart, Canvas], None] | None = None
        self.layer_loader, self._refiner = LayerLoader(self), ResolutionRefiner(self)
        self.layer_loader.changed.connect(self.viewport().update)
        self._refiner.changed.connect(self.viewport().update)
        self._mouse_handler = mouse_handler or MouseHandler()
        self._chart: Chart | None = None
        self._snapshot: Snapshot | None = None
        self._limits: AxisLimits = UNIT_LIMITS
        self._has_user_limits = False  # set by panning or zooming
        self._has_user_interaction = False  # set by a click or drag
        self._magnification = 1.0
        self.reset_button = make_button(
            "Reset view", "Undo the panning and zooming (Ctrl+0).", self.reset_view, "plot-button"
        )
        self.reset_button.setParent(self)
        self.reset_button.hide()
        self._drag_handler: DragHandler | None = None
        self._press_position: Any = None
        self._hover_point: Floats | None = None
        self._focused_button: int | None = None  # index of the chart button with keyboard focus
        # The ViewBox always spans the unit square, and each pan or zoom is applied to `_limits`: its own
        # arithmetic fails on data of magnitude 1e-100 or with an offset of 1e15.
        self._view_box = pg.ViewBox(enableMenu=False, defaultPadding=0)
        self._view_box.setRange(None, *UNIT_LIMITS)
        self._view_box.sigRangeChangedManually.connect(self._apply_pan_zoom)
        self.addItem(self._view_box)

    def show_chart(self, chart: Chart | None, magnification: float = 1.0) -> None:
        """Display `chart` scaled by `magnification`, keeping the axis limits where appropriate."""
        if isinstance(chart, ModelChart):
            chart.is_live = True
        previous_chart, self._chart, self._magnification = self._chart, chart, magnification
        if chart is not None and not self._should_keep_limits(previous_chart, chart):
            self._limits = chart.get_default_limits()
            self._has_user_limits = False
            self._has_user_interaction = False
            self._set_hover(None)  # the hover point refers to the previous limits
        self._snapshot = None
        self._rebuild_cache()

    def _should_keep_limits(self, previous_chart: Chart | None, chart: Chart) -> bool:
        """Return whether to keep the axis limits: during user interaction, or if they still fit `chart`."""
        if previous_chart is None or self.layer_cache is None or type(chart) is not type(previous_chart):
            return False
        is_pinned = self._has_user_interaction and chart.contains_key_points(self.layer_cache.limits)
        should_keep = self._has_user_limits or is_pinned or chart.can_reuse_limits(self._limits)
        return self._drag_handler is not None or (
            chart.get_limits_key() == previous_chart.get_limits_key() and should_keep
        )

    def clear_chart(self) -> None:
        """Discard the chart, and with it the axis limits and cached layers, before a change of data."""
        self._chart = self._drag_handler = None
        self.layer_loader.clear_layers()

    def show_snapshot(self, snapshot: Snapshot) -> None:
        """Schedule a repaint of the chart at `snapshot`."""
        self._snapshot = snapshot
        self._refiner.set_target(self.layer_cache, snapshot)
        self.viewport().update()

    def reset_view(self) -> None:
        """Restore the chart's default axis limits."""
        if self._chart:
            self._limits = self._chart.get_default_limits()
            self._has_user_limits = False
            self._has_user_interaction = False
            self._rebuild_cache()

    def _rebuild_cache(self) -> None:
        chart, scale = self._chart, self._magnification
        self.layer_loader.worker.yield_to_painting()
        self.viewport().update()
        self.reset_button.setVisible(self._has_user_limits and chart is not None)
        if chart is None:
            self.layer_cache = None
            self.layer_loader.clear_layers()
            self._refiner.set_target(None, None)
            self._focus_button(None)
            return
        cache = self.layer_cache = LayerCache(
            chart, self.width() / scale, self.height() / scale, self._limits
        )
        self._focus_button(self._focused_button)
        view_rect = QTransform.fromScale(scale, scale).mapRect(cache.area)
        self._view_box.setGeometry(view_rect)
        self.reset_button.move(
            int(view_rect.right()) - self.reset_button.sizeHint().width() - 4, int(view_rect.top()) + 4
        )
        self._view_box.setMouseEnabled(chart.is_navigable, chart.is_navigable)
        self.layer_loader.request_layer(cache)
        self._refiner.set_target(cache, self._snapshot)

    def _apply_pan_zoom(self) -> None:
        if self.layer_cache is None:
            return
        current_limits = np.array(self.layer_cache.limits)
        default_limits = self.layer_cache.chart.get_default_limits()
        new_limits = (
            current_limits[:, :1]
            + np.array(self._view_box.viewRange()) * np.ptp(current_limits, axis=1)[:, None]
        )
        self._view_box.setRange(None, *UNIT_LIMITS)
        is_zoom = not np.allclose(np.ptp(new_limits, axis=1), np.ptp(current_limits, axis=1))
        if is_zoom and not self.layer_cache.chart.zooms_at_mouse:
            new_limits += (current_limits - new_limits).mean(axis=1, keepdims=True)
        zoom = np.ptp(new_limits, axis=1) / np.ptp(default_limits, axis=1)
        if zoom.max() > ZOOM_LIMITS[0] and zoom.min() < ZOOM_LIMITS[1]:
            self._limits = (pad_range(new_limits[0], 0), pad_range(new_limits[1], 0))
            self._has_user_limits = True
        self._rebuild_cache()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if event is not None:  # pyqtgraph passes None during initialization
            self._rebuild_cache()

    def drawBackground(self, painter: QPainter, exposed: QRectF) -> None:
        if self.layer_cache is None or self._snapshot is None:
            painter.fillRect(exposed, self.palette().base())
            return
        with preserve_painter_state(painter):
            painter.setWorldTransform(QTransform.fromScale(self._magnification, self._magnification))
            self.layer_cache.paint_raster(painter, self._snapshot)
            self._paint_overlays(self.layer_cache, self.layer_cache.create_canvas(painter))

    def _paint_overlays(self, cache: LayerCache, canvas: Canvas) -> None:
        """Paint the window-only elements: progress label, overlay, hover feedback and focus ring."""
        chart, area = cache.chart, cache.area
        if self.layer_loader.is_overdue and (cache.layer is None or self.layer_loader.is_outdated):
            paint_label(
                canvas,
                area.center().x() - measure_label(PREPARING_LABEL)[0] / 2,
                area.top() + 8,
                PREPARING_LABEL,
            )
        with canvas.clip_to_area():
            if self.overlay:
                self.overlay(chart, canvas)
            if self._hover_point is not None:
                chart.paint_hover(canvas, self._hover_point)
                if text := chart.describe_point(self._hover_point, cache.layer):
                    pixel = canvas.to_pixels(self._hover_point)
                    paint_label_beside(canvas, pixel, text, obstacles=pixel[None] + 12)
        if self._focused_button is not None:
            canvas.painter.setPen(QPen(chart.theme["accent"], 1.5))
            canvas.painter.setBrush(Qt.BrushStyle.NoBrush)
            canvas.painter.drawRoundedRect(self._button_rects[self._focused_button], 4, 4)

    @property
    def _button_rects(self) -> list[QRectF]:
        return self.layer_cache.chart.get_button_rects() if self.layer_cache else []

    def _focus_button(self, index: int | None) -> None:
        """Give keyboard focus and hover feedback to chart button `index`; None clears the focus."""
        buttons, previous_index = self._button_rects, self._focused_button
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if buttons else Qt.FocusPolicy.ClickFocus)
        self._focused_button = min(index, len(buttons) - 1) if buttons and index is not None else None
        if self._focused_button is not None:
            self._set_hover(self._get_button_center(self._focused_button))
        elif previous_index is not None:
            self._set_hover(None)

    def focusInEvent(self, event: QFocusEvent) -> None:
        initial_indices = {
            Qt.FocusReason.TabFocusReason: 0,
            Qt.FocusReason.BacktabFocusReason: len(self._button_rects),
        }
        self._focus_button(initial_indices.get(event.reason()))

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._focus_button(None)

    def event(self, event: QEvent) -> bool:
        """Handle key presses here, because pyqtgraph's scene would consume Tab."""
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.KeyPress
            and self._handle_key(event.key())
        ):
            return True
        return bool(super().event(event))

    def _handle_key(self, key: int) -> bool:
        if self._focused_button is None and self._button_rects and key == Qt.Key.Key_Tab:
            self._focus_button(0)
            return True
        if self.layer_cache is None or self._focused_button is None:
            return False
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._mouse_handler.handle_click(
                self.layer_cache, self._get_button_center(self._focused_button), Qt.MouseButton.LeftButton
            )
            return True
        if key not in (Qt.Key.Key_Tab, Qt.Key.Key_Backtab):
            return False
        next_index = self._focused_button + (1 if key == Qt.Key.Key_Tab else -1)
        if 0 <= next_index < len(self._button_rects):
            self._focus_button(next_index)
            return True
        return bool(self.focusNextPrevChild(next_index > 0))

    def _get_button_center(self, button: int) -> Floats:
        assert self.layer_cache is not None
        center = self._button_rects[button].center()
        return self.layer_cache.to_coords(center.x(), center.y())

    def _get_event_point(self, event: QMouseEvent, clamp: bool = False) -> Floats | None:
        if self.layer_cache is None:
            return None
        position = event.position() / self._magnification
        point = self.layer_cache.to_coords(position.x(), position.y())
        return (
            point.clip(*np.transpose(self.layer_cache.limits))
            if clamp or self.layer_cache.area.contains(position)
            else None
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press_position, self._has_user_interaction = event.position(), True
        if (
            self.layer_cache
            and (point := self._get_event_point(event)) is not None
            and event.button() == Qt.MouseButton.LeftButton
        ):
            self._drag_handler = self._mouse_handler.start_drag(self.layer_cache, point)
        if self._drag_handler is None:
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (
            self._press_position is not None
            and (event.position() - self._press_position).manhattanLength() > CLICK_TOLERANCE
        ):
            self._press_position = None
        point = self._get_event_point(event, clamp=self._drag_handler is not None)
        self._set_hover(None if event.buttons() else point)
        if self._drag_handler is None:
            super().mouseMoveEvent(event)
        elif point is not None and self._press_position is None:
            self._drag_handler(point)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag_handler = self._drag_handler, None
        if drag is None:
            super().mouseReleaseEvent(event)
            if (
                self.layer_cache
                and self._press_position is not None
                and (point := self._get_event_point(event)) is not None
            ):
                self._mouse_handler.handle_click(self.layer_cache, point, event.button())
        self._press_position = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self._set_hover(None)

    def _set_hover(self, point: Floats | None) -> None:
        if point is None and self._hover_point is None:
            return
        self._hover_point = point
        if self.layer_cache and point is not None:
            self.viewport().setCursor(self._mouse_handler.get_cursor(self.layer_cache, point))
        else:
            self.viewport().unsetCursor()
        self.viewport().update()
        self.hovered.emit(point)
