"""A modal question dialog."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

Button = QMessageBox.StandardButton


def ask_question(
    window: QWidget, question: str, buttons: Button, button_labels: Mapping[Button, str] | None = None
) -> Button:
    """Show `question` modally and return the clicked one of `buttons`, labeled by `button_labels`."""
    box = QMessageBox(QMessageBox.Icon.Question, "gdviz", "", buttons, window)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(question)
    for standard_button, name in (button_labels or {}).items():
        box.button(standard_button).setText(name)
    answer = Button(box.exec())
    box.deleteLater()
    return answer
