"""Small widgets and layout helpers shared across the window."""

import html
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import (
    QAccessible,
    QAccessibleValueChangeEvent,
    QColor,
    QFocusEvent,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QBoxLayout,
    QButtonGroup,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QVBoxLayout,
    QWidget,
)

from gdviz.gui.widgets.exception_guard import guard_overrides

ARROW_WIDTH = 28  # pixels of a picker's width taken by its padding and arrow
MAX_CHOICE_LENGTH = 200  # characters
ARROW_KEY_STEPS: dict[int, int] = {
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Up: -1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_Down: 1,
}
BUSY_DELAY_MS = 200  # shorter waits show no busy indicator, which avoids flicker during a drag


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace in `text` with one space; column names may contain line breaks."""
    return " ".join(text.split())


def escape_mnemonics(text: str) -> str:
    """Escape & in `text`, which buttons and menus would treat as a mnemonic marker."""
    return text.replace("&", "&&")


def set_description(widget: QWidget, name: str, tooltip: str) -> None:
    """Set the accessible `name` and `tooltip` of `widget`, escaping the tooltip, which Qt parses as HTML."""
    widget.setAccessibleName(name)
    widget.setToolTip(f"<span>{html.escape(tooltip)}</span>" if tooltip else "")


def make_label(text: str = "", role: str = "", word_wrap: bool = False) -> QLabel:
    """Create a plain-text label; `role` is its object name in the style sheet."""
    widget = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=word_wrap)
    widget.setText(text)
    widget.setObjectName(role)
    if word_wrap:
        widget.setMinimumWidth(1)  # otherwise one long word widens all parent widgets
    else:
        # In some fonts the last glyph extends past the text's advance width.
        widget.setContentsMargins(0, 0, 1, 0)
    return widget


def make_button(
    text: str, tooltip: str, on_click: Callable[[], object] | None = None, role: str = ""
) -> QPushButton:
    """Create a button that calls `on_click`; `role` is its object name in the style sheet."""
    widget = QPushButton(text, autoDefault=False)
    widget.setObjectName(role)
    # After a click, Space and the arrow keys must still control playback.
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    set_description(widget, text, tooltip)
    if on_click:
        widget.clicked.connect(lambda: on_click())
    return widget


def _populate_layout(
    layout: QBoxLayout, items: tuple[QWidget | QLayout | None, ...], spacing: int, margins: tuple[int, ...]
) -> None:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*margins)
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)


def make_hbox(
    *items: QWidget | QLayout | None, spacing: int = 6, margins: tuple[int, ...] = (0,) * 4
) -> QHBoxLayout:
    """Create a horizontal layout of `items`, in which None adds a stretch."""
    _populate_layout(layout := QHBoxLayout(), items, spacing, margins)
    return layout


def make_vbox(
    *items: QWidget | QLayout | None, spacing: int = 6, margins: tuple[int, ...] = (0,) * 4
) -> QVBoxLayout:
    """Create a vertical layout of `items`, in which None adds a stretch."""
    _populate_layout(layout := QVBoxLayout(), items, spacing, margins)
    return layout


def set_style_property(widget: QWidget, name: str, value: object) -> None:
    """Set the dynamic property `name`, used by style sheet selectors, and repolish `widget`."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().polish(widget)
        widget.update()


@guard_overrides
class SegmentedControl(QFrame):
    """A row of mutually exclusive buttons with one tab stop, navigated with the arrow keys."""

    value_selected = Signal(str)

    def __init__(self, name: str, choices: Mapping[str, str], tooltip: str) -> None:
        super().__init__()
        set_description(self, name, tooltip)
        self.buttons = {value: make_button(text, tooltip, role="segment") for value, text in choices.items()}
        group = QButtonGroup(self)
        for segment in self.buttons.values():
            segment.setCheckable(True)
            segment.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            segment.setFocusProxy(self)
            group.addButton(segment)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.handles_arrow_keys = False
        group.buttonClicked.connect(self._emit_selection)
        self.setLayout(make_hbox(*self.buttons.values(), spacing=0, margins=(1,) * 4))

    def _emit_selection(self) -> None:
        self.value_selected.emit(
            next(value for value, segment in self.buttons.items() if segment.isChecked())
        )

    def show_value(self, value: str) -> None:
        """Check the button for `value` without emitting `value_selected`."""
        self.buttons[value].setChecked(True)

    def focusInEvent(self, event: QFocusEvent) -> None:
        """Claim the arrow keys, unless focus came from a panel being hidden; they then control playback."""
        is_keyboard_focus = self.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
        self.handles_arrow_keys = is_keyboard_focus or event.reason() == Qt.FocusReason.OtherFocusReason
        super().focusInEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        enabled_buttons = [
            segment for segment in self.buttons.values() if segment.isEnabled() and not segment.isHidden()
        ]
        if event.key() in ARROW_KEY_STEPS and enabled_buttons:
            current_index = next(
                (index for index, segment in enumerate(enabled_buttons) if segment.isChecked()), 0
            )
            enabled_buttons[(current_index + ARROW_KEY_STEPS[event.key()]) % len(enabled_buttons)].click()
        else:
            super().keyPressEvent(event)


class GroupHeading(str):
    """A picker entry that labels the entries below it and cannot be selected."""


@guard_overrides
class Picker(QComboBox):
    """A combo box of values with labels."""

    value_selected = Signal(object)

    def __init__(self, name: str, tooltip: str, choices: Mapping[Any, str] | None = None) -> None:
        super().__init__()
        set_description(self, name, tooltip)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMaxVisibleItems(40)
        self._choices: list[tuple[object, str]] = []
        self.set_choices(choices or {})
        self.activated.connect(self._emit_selection)

    def _emit_selection(self, index: int) -> None:
        if not isinstance(value := self._choices[index][0], GroupHeading):
            self.value_selected.emit(value)

    @property
    def value(self) -> Any:
        """The value of the current item."""
        return self._choices[self.currentIndex()][0]

    def set_choices(self, choices: Mapping[Any, str]) -> None:
        """Replace the items with `choices`, a mapping from value to label."""
        if list(choices.items()) != self._choices:
            self._choices = list(choices.items())
            self.clear()
            self.addItems([collapse_whitespace(text[:MAX_CHOICE_LENGTH]) for text in choices.values()])
            for index, value in enumerate(choices):
                if isinstance(value, GroupHeading):
                    # Avoid the model's items: their wrappers outlive `clear` and crash PySide6.
                    (bold_font := self.font()).setBold(True)
                    self.setItemData(index, bold_font, Qt.ItemDataRole.FontRole)
                    # The flags role; 0 disables the item.
                    self.setItemData(index, 0, Qt.ItemDataRole.UserRole - 1)

    def show_value(self, value: object) -> None:
        """Select `value`, or no item if it is absent, without emitting `value_selected`."""
        self.setCurrentIndex(
            next((index for index, (choice, _) in enumerate(self._choices) if choice == value), -1)
        )

    def elide_text(self, text: str) -> str:
        """Elide `text` in the middle; long names often differ only at the end, which Qt would clip."""
        return self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, self.width() - ARROW_WIDTH)

    def get_display_text(self) -> str:
        """Return the text painted in the closed combo box."""
        return self.elide_text(self.currentText())

    def paintEvent(self, event: QPaintEvent) -> None:
        self.initStyleOption(option := QStyleOptionComboBox())
        option.currentText = self.get_display_text()
        with (painter := QStylePainter(self)):
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 30, 480))
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the panel must not change the experiment


@guard_overrides
class Readout(QWidget):
    """Text that changes every frame. Unlike QLabel it triggers no relayout, which avoids jitter."""

    def __init__(
        self, name: str, width_template: str = "", align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft
    ) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._text = ""
        self._width_template = width_template
        self._align = align | Qt.AlignmentFlag.AlignVCenter
        self._color: QColor | None = None
        self.setSizePolicy(
            QSizePolicy.Policy.Preferred if width_template else QSizePolicy.Policy.Expanding,
            QSizePolicy.Policy.Preferred,
        )

    def text(self) -> str:
        return self._text

    def show_text(self, text: str, color: QColor | None = None) -> None:
        """Display `text` in `color` and notify assistive technology of the change."""
        if text != self._text or color != self._color:
            self._text, self._color = text, color
            self.update()
            if QAccessible.isActive():
                self.setAccessibleDescription(text)
                QAccessible.updateAccessibility(QAccessibleValueChangeEvent(self, text))

    def reserve_width(self, width_template: str) -> None:
        """Set the size hint to the width of the text `width_template`."""
        if width_template != self._width_template:
            self._width_template = width_template
            self.updateGeometry()

    def sizeHint(self) -> QSize:
        return QSize(
            self.fontMetrics().horizontalAdvance(self._width_template) + 4, self.fontMetrics().height() + 2
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(self._color or self.palette().windowText().color())
            available_width = self.width() + 1  # text widths are rounded when measured, but not when eliding
            text = self.fontMetrics().elidedText(self._text, Qt.TextElideMode.ElideRight, available_width)
            painter.drawText(QRect(0, 0, self.width(), self.height()), self._align, text)
