"""A slider that jumps to the clicked position and can highlight the range beyond a limit."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QSlider

from gdviz.gui.widgets.basic import set_description
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.drawing.theme import with_opacity

TRACK_MARGIN = 9


@guard_overrides
class Slider(QSlider):
    """A horizontal slider. `actionTriggered` signals user input; `set_fraction` never emits it."""

    def __init__(self, name: str, tooltip: str, appearance: Appearance, max_position: int) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setMaximum(max_position)
        self.setSingleStep(max(max_position // 100, 1))
        set_description(self, name, tooltip)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._appearance = appearance
        self._limit: float | None = None

    @property
    def fraction(self) -> float:
        """The handle position in [0, 1]."""
        return self.sliderPosition() / self.maximum()

    def set_fraction(self, fraction: float) -> None:
        """Move the handle to `fraction`, clipped to [0, 1], unless it is being dragged."""
        if not self.isSliderDown():
            self.setValue(round(min(max(fraction, 0), 1) * self.maximum()))

    def set_limit(self, fraction: float | None) -> None:
        """Highlight the track beyond `fraction`; None removes the highlight."""
        if fraction != self._limit:
            self._limit = fraction
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(120, 20)

    def minimumSizeHint(self) -> QSize:
        return QSize(60, 20)

    def _fraction_to_x(self, fraction: float) -> float:
        return TRACK_MARGIN + min(max(fraction, 0), 1) * (self.width() - 2 * TRACK_MARGIN)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, y, handle_x = self._appearance.theme, self.height() / 2, self._fraction_to_x(self.fraction)
        segments = [
            (self._fraction_to_x(0), self._fraction_to_x(1), theme["border"]),
            (self._fraction_to_x(0), handle_x, theme["accent"]),
        ]
        if self._limit is not None:
            limit_color = with_opacity(theme["error"], 0.35)
            segments.insert(1, (self._fraction_to_x(self._limit), self._fraction_to_x(1), limit_color))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for left, right, color in segments:
                painter.setBrush(color)
                painter.drawRoundedRect(QRectF(left - 2, y - 2, right - left + 4, 4), 2, 2)
            if self._limit is not None:
                painter.fillRect(QRectF(self._fraction_to_x(self._limit) - 1, y - 7, 2, 14), theme["error"])
            painter.setPen(QPen(theme["text" if self.hasFocus() else "accent"], 1.8))
            painter.setBrush(theme["panel"])
            painter.drawEllipse(QPointF(handle_x, y), 6.5, 6.5)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.setSliderDown(True)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.isSliderDown():
            fraction = (event.position().x() - TRACK_MARGIN) / (self.width() - 2 * TRACK_MARGIN)
            self.setSliderPosition(round(fraction * self.maximum()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()
