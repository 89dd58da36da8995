"""A debounced text field, and a control with a label and an error message."""

import re

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from gdviz.gui.widgets.basic import make_hbox, make_label, make_vbox, set_style_property
from gdviz.gui.widgets.exception_guard import guard_overrides

LABEL_WIDTH = 94
DEBOUNCE_MS = 450
# Prefix after which a space is a thousands separator, as in 10 000.
THOUSANDS_PATTERN = re.compile(r"[-−+]?[1-9]\d{0,2}( \d{3})*")


@guard_overrides
class TextField(QLineEdit):
    """A line edit that emits when typing pauses and on Enter, which returns the keys to playback.

    A spin box is unsuitable: it parses 1e-5 as 15, and 0.001 as 1 in some locales.
    """

    typing_paused = Signal(str)
    text_committed = Signal(str)

    def __init__(self, accepts_spaces: bool = False) -> None:
        super().__init__()
        self.accepts_spaces = accepts_spaces
        self._debounce_timer = QTimer(self, interval=DEBOUNCE_MS, singleShot=True)
        self._debounce_timer.timeout.connect(self._emit_typing_paused)
        self.textEdited.connect(self._restart_debounce)

    def _restart_debounce(self) -> None:
        self._debounce_timer.start()

    def _emit_typing_paused(self) -> None:
        self.typing_paused.emit(self.text())

    def show_text(self, text: str) -> None:
        """Display `text` unless the user is editing the field."""
        if not (self.hasFocus() and self.isModified()) and text != self.text():
            self.setText(text)
            self.setCursorPosition(0)

    def _can_accept_space(self) -> bool:
        prefix = self.text()[: self.cursorPosition()]
        return self.accepts_spaces or bool(THOUSANDS_PATTERN.fullmatch(prefix) and not self.hasSelectedText())

    def event(self, event: QEvent) -> bool:
        """Pass Space to the playback shortcut when it cannot be part of the text."""
        is_space = isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Space
        if is_space and event.type() == QEvent.Type.ShortcutOverride and not self._can_accept_space():
            self.clearFocus()
            return False
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not self.window().isModal():
            self.clearFocus()
        super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._debounce_timer.stop()
        super().focusOutEvent(event)
        if self.isModified():
            self.setModified(False)
            self.text_committed.emit(self.text())


class LabeledControl(QWidget):
    """A control with a label beside it and an error message below it."""

    def __init__(self, text: str, editor: QWidget, label_width: int = LABEL_WIDTH) -> None:
        super().__init__()
        self.editor = editor
        self.label = make_label(text, "field-label")
        self.label.setFixedWidth(label_width)
        self.error_label = make_label(role="error", word_wrap=True)
        self.error_label.hide()
        self.row_layout = make_hbox(self.label, editor, spacing=0)
        self.row_layout.setStretch(1, 1)
        self.setLayout(make_vbox(self.row_layout, self.error_label, spacing=2))

    def show_error(self, message: str) -> None:
        """Show `message` and mark the editor as invalid; an empty `message` clears the error."""
        if message != self.error_label.text():
            self.error_label.setText(message)
            self.error_label.setVisible(bool(message))
            set_style_property(self.editor, "invalid", bool(message))
