"""The shortcuts, About and error dialogs."""

import platform
import traceback
from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QKeySequence
from PySide6.QtWidgets import QDialog, QGridLayout, QLayout, QMenu, QMessageBox, QPlainTextEdit, QWidget

from gdviz.gui.widgets.basic import make_button, make_hbox, make_label, make_vbox
from gdviz.utils.version import __version__

MOUSE_ACTIONS = {
    "Move the start": "click or drag on the surface",
    "Pan and zoom": "drag, wheel",
    "Move a point": "drag it",
    "Delete a point": "right-click it",
    "Add a point": "Draw, then click",
}


def _show_dialog(window: QWidget, title: str, layout: QLayout) -> QDialog:
    """Show and return a dialog with `layout`, closing any open dialog with the same `title`."""
    for open_dialog in window.findChildren(QDialog):
        if open_dialog.windowTitle() == title:
            open_dialog.close()
    dialog = QDialog(window)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    layout.setContentsMargins(20, 16, 20, 16)
    dialog.setLayout(layout)
    dialog.show()
    return dialog


def show_shortcuts(window: QWidget, menus: Mapping[str, QMenu]) -> QDialog:
    """Show a dialog that lists the keyboard shortcuts of `menus` and the mouse actions."""
    sections = {
        title: {
            action.text().rstrip("…"): ",  ".join(
                key.toString(QKeySequence.SequenceFormat.NativeText) for key in keys[:2]
            )
            for action in menu.actions()
            # Skip special keys such as "Open", which few keyboards have.
            if (keys := [key for key in action.shortcuts() if key[0].key().value < Qt.Key.Key_F13.value])  # type: ignore[index]
        }
        for title, menu in menus.items()
    }
    grids = [QGridLayout() for _ in range(3)]
    for title, keys_by_action in {**sections, "Mouse": MOUSE_ACTIONS}.items():
        if keys_by_action:
            grid = min(grids, key=QGridLayout.rowCount)
            grid.setHorizontalSpacing(16)
            grid.setRowMinimumHeight(grid.rowCount(), 30)
            grid.addWidget(make_label(title, "heading"), grid.rowCount() - 1, 0, Qt.AlignmentFlag.AlignBottom)
            for text, shortcut in keys_by_action.items():
                grid.addWidget(make_label(text), grid.rowCount(), 0)
                grid.addWidget(make_label(shortcut, "muted"), grid.rowCount() - 1, 1)
    return _show_dialog(
        window, "Shortcuts", make_hbox(*(make_vbox(grid, None) for grid in grids), spacing=36)
    )


def show_about(window: QWidget) -> QDialog:
    """Show the About dialog."""
    logo = make_label()
    logo.setPixmap(window.windowIcon().pixmap(64, 64))
    text_layout = make_vbox(
        make_label(f"gdviz {__version__}", "heading"),
        make_label("Watch gradient descent at work, step by step."),
    )
    return _show_dialog(window, "About gdviz", make_hbox(logo, text_layout, spacing=16))


def show_startup_error(reason: str) -> None:
    """Show a modal message box with the `reason` that gdviz cannot start."""
    box = QMessageBox(QMessageBox.Icon.Warning, "gdviz", "")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(reason)
    box.exec()


def show_exception(window: QWidget, exception: BaseException, save: Callable[[], object]) -> QDialog:
    """Show the traceback of `exception`, with buttons to copy it and to call `save`."""
    report = f"gdviz {__version__}, Python {platform.python_version()}, {platform.platform()}\n"
    report += "".join(traceback.format_exception(exception))
    details = QPlainTextEdit(report, readOnly=True)
    details.setMinimumSize(640, 260)
    details.setAccessibleName("Details")
    buttons = make_hbox(
        make_button(
            "Copy the details", "For a bug report.", lambda: QGuiApplication.clipboard().setText(report)
        ),
        make_button("Save the experiment…", "Keep your work in a .gdviz file.", save),
        None,
        close_button := make_button("Continue", "Close this and keep working.", role="primary"),
    )
    dialog = _show_dialog(
        window,
        "Something went wrong",
        make_vbox(make_label("gdviz had an internal error. Your experiment is unchanged."), details, buttons),
    )
    close_button.clicked.connect(dialog.accept)
    return dialog
