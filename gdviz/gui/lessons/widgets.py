"""Word-wrapping labels and buttons for the lesson panel."""

import re
from itertools import chain

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QFrame, QLabel, QPushButton, QSizePolicy, QWidget

from gdviz.experiment.lessons.lesson import TextBlocks
from gdviz.gui.lessons.formula import FormulaWidget
from gdviz.gui.widgets.basic import (
    make_hbox,
    make_label,
    make_vbox,
    set_description,
    set_style_property,
)
from gdviz.gui.widgets.style import Appearance


def make_paragraph(role: str = "") -> QLabel:
    """Return a word-wrapping label with the style `role`."""
    return make_label(role=role, word_wrap=True)


def make_frame(role: str, *children: QWidget) -> QFrame:
    """Return a frame with the object name `role` that stacks `children` vertically."""
    (widget := QFrame()).setObjectName(role)
    widget.setLayout(make_vbox(*children, margins=(10, 8, 10, 8)))
    return widget


class WideButton(QPushButton):
    """A full-width button with word-wrapped text."""

    def __init__(self, tooltip: str, text_role: str = "") -> None:
        super().__init__(autoDefault=False)
        self._tooltip, self._text_label = tooltip, make_paragraph(text_role)
        self.setCheckable(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
        self._text_layout = make_vbox(self._text_label, spacing=3)
        self._row_layout = make_hbox(self._text_layout, spacing=8, margins=(10, 6, 10, 6))
        self._row_layout.setStretch(0, 1)
        self.setLayout(self._row_layout)

    def show_text(self, text: str) -> None:
        """Set the button's `text`, hiding the button if it is empty."""
        self._text_label.setText(text)
        set_description(self, text, self._tooltip)
        self.setVisible(bool(text))


class ChoiceButton(WideButton):
    """A multiple-choice button with a letter for voting and, once the answer is revealed, feedback."""

    def __init__(self, letter: str) -> None:
        super().__init__("Choose this as your prediction.", "choice")
        self.feedback_label, letter_label = make_paragraph("feedback"), make_label(letter, "letter")
        self._row_layout.insertWidget(0, letter_label, 0, Qt.AlignmentFlag.AlignTop)
        self._text_layout.addWidget(self.feedback_label)

    def show_feedback(self, is_answer: bool, feedback: str) -> None:
        """Show `feedback` below the text, and highlight the button if `is_answer`."""
        set_style_property(self, "severity", "success" if is_answer else "")
        self.feedback_label.setText(feedback)
        self.feedback_label.setVisible(bool(feedback))


class TextBlocksWidget(QWidget):
    """A lesson's text blocks. Child widgets are pooled, since a formula's worker lives until exit."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self._appearance = appearance
        self.blocks: TextBlocks = ()
        self._widget_pool: dict[str, list[QLabel | FormulaWidget]] = {"text": [], "formula": [], "code": []}
        self._layout = make_vbox(spacing=8)
        self.setLayout(self._layout)
        appearance.changed.connect(self._populate_layout)

    def show_blocks(self, blocks: TextBlocks) -> None:
        """Display `blocks`, hiding the widget if there are none."""
        if blocks != self.blocks:
            self.blocks = blocks
            self._populate_layout()
        self.setVisible(bool(blocks))

    def _create_widget(self, kind: str) -> QLabel | FormulaWidget:
        widget = FormulaWidget(self._appearance) if kind == "formula" else make_paragraph()
        if kind == "code":
            widget.setObjectName("code")
            widget.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self._widget_pool[kind].append(widget)
        return widget

    def _populate_layout(self) -> None:
        for pooled_widget in chain(*self._widget_pool.values()):
            self._layout.removeWidget(pooled_widget)
            pooled_widget.hide()
        free_widgets = {kind: iter(list(widgets)) for kind, widgets in self._widget_pool.items()}
        for block in self.blocks:
            widget = next(free_widgets[block.kind], None) or self._create_widget(block.kind)
            if isinstance(widget, FormulaWidget):
                widget.show_formula(block)
            else:
                widget.setText(insert_nonbreaking_spaces(block.text) if block.kind == "text" else block.text)
            self._layout.addWidget(widget)
            widget.show()


def insert_nonbreaking_spaces(text: str) -> str:
    """Return `text` with no-break spaces in expressions such as "w = 1" and "30 %"."""
    return re.sub(r" (?=[=%×])|(?<=[=×]) ", "\N{NO-BREAK SPACE}", text)
