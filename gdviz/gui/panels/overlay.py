"""An overlay that marks a widget's content as outdated or not yet computed."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QWidget

from gdviz.gui.widgets.basic import make_hbox, make_label
from gdviz.gui.widgets.exception_guard import guard_overrides

OPACITY = 0.7  # keeps the plot legible enough to drag on


@guard_overrides
class Overlay(QWidget):
    """A translucent layer over `parent` in the palette color `background`, transparent to mouse events."""

    def __init__(self, parent: QWidget, background: QPalette.ColorRole) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._target_widget, self._background = parent, background
        self.message = make_label(role="overlay")
        self.setLayout(layout := make_hbox(self.message))
        layout.setAlignment(self.message, Qt.AlignmentFlag.AlignCenter)
        self.hide()

    def set_state(self, is_visible: bool, message: str = "") -> None:
        """Show or hide the overlay, with an optional centered `message`."""
        self.message.setText(message)
        self.message.setVisible(bool(message))
        self.setVisible(is_visible)
        if is_visible:
            self._target_widget.installEventFilter(self)
            self.setGeometry(self._target_widget.rect())
            self.raise_()
        else:  # an event filter routes every event of every frame through Python
            self._target_widget.removeEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.setGeometry(self._target_widget.rect())
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        color = self.palette().color(self._background)
        color.setAlphaF(OPACITY)
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), color)
