"""The window's theme, style sheet and icons."""

from pathlib import Path
from string import Template
from typing import Any

from PySide6.QtCore import QByteArray, QObject, QSettings, Qt, Signal
from PySide6.QtGui import QGuiApplication, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QProxyStyle, QWidget

from gdviz.export.qt_application import APPLICATION_NAME
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.plots.drawing.theme import Theme, load_theme
from gdviz.plots.scene.names import THEMES
from gdviz.utils.resources import get_resource_path

THEME_CHOICES = {"system": "Follow the system", **THEMES}
PRESENTATION_ZOOM = 1.6
PALETTE_ROLES = {
    QPalette.ColorRole.Window: "panel",
    QPalette.ColorRole.WindowText: "text",
    QPalette.ColorRole.Base: "panel",
    QPalette.ColorRole.AlternateBase: "window",
    QPalette.ColorRole.Text: "text",
    QPalette.ColorRole.PlaceholderText: "muted",
    QPalette.ColorRole.Button: "panel",
    QPalette.ColorRole.ButtonText: "text",
    QPalette.ColorRole.Highlight: "accent",
    QPalette.ColorRole.HighlightedText: "on_accent",
    QPalette.ColorRole.Link: "accent",
    QPalette.ColorRole.ToolTipBase: "panel",
    QPalette.ColorRole.ToolTipText: "text",
}


def is_own_application() -> bool:
    """Return whether gdviz created the QApplication and may therefore restyle it."""
    return QApplication.applicationName() == APPLICATION_NAME


@guard_overrides
class WindowStyle(QProxyStyle):
    """The Fusion style and a palette for one window in a host program's QApplication.

    Under a style sheet a widget inherits its parent's style, but not its palette.
    """

    def __init__(self, window: QWidget) -> None:
        super().__init__("Fusion")
        self.setParent(window)
        self._window, self._palette = window, QPalette()
        window.setStyle(self)

    def set_palette(self, palette: QPalette) -> None:
        """Set `palette`, which takes effect when the window's style sheet is next set."""
        self._palette = palette
        self._window.setStyleSheet("")  # otherwise the style sheet restores the original palettes

    def polish(self, target: Any) -> Any:
        if isinstance(target, QWidget):
            target.setPalette(self._palette)
        return super().polish(target)


class Appearance(QObject):
    """The window's theme, persisted in the settings, and the plot magnification."""

    changed = Signal()

    def __init__(self, window: QWidget, settings: QSettings) -> None:
        super().__init__(window)
        self._window, self._settings = window, settings
        stored_choice = str(settings.value("theme", "system"))
        self.theme_choice = stored_choice if stored_choice in THEME_CHOICES else "system"
        self.zoom = 1.0  # plot magnification
        self._style = None if is_own_application() else WindowStyle(window)
        self._apply_theme()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)

    @property
    def theme(self) -> Theme:
        """The active theme, with "system" resolved to light or dark."""
        is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        return load_theme(
            self.theme_choice if self.theme_choice != "system" else "dark" if is_dark else "light"
        )

    def set_theme(self, choice: str) -> None:
        """Apply and persist `choice`, a key of `THEME_CHOICES`."""
        self.theme_choice = choice
        self._settings.setValue("theme", choice)
        self._apply_theme()

    def set_presenting(self, is_presenting: bool) -> None:
        """Magnify the plots by `PRESENTATION_ZOOM` if `is_presenting`, else reset the zoom."""
        self.zoom = PRESENTATION_ZOOM if is_presenting else 1.0
        self.changed.emit()

    def load_icon(self, name: str, role: str = "text") -> QIcon:
        """Return the SVG icon `name` rendered in the theme color `role`."""
        svg = (
            get_resource_path(f"icons/{name}.svg")
            .read_text(encoding="utf-8")
            .replace("#000", self.theme.colors[role])
        )
        pixmap = QPixmap(96, 96)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            QSvgRenderer(QByteArray(svg.encode())).render(painter)
        return QIcon(pixmap)

    def _apply_theme(self) -> None:
        theme = self.theme
        palette = QPalette(theme["panel"], theme["panel"])
        for role, color in PALETTE_ROLES.items():
            palette.setColor(role, theme[color])
        for role in (QPalette.ColorRole.Text, QPalette.ColorRole.WindowText, QPalette.ColorRole.ButtonText):
            palette.setColor(QPalette.ColorGroup.Disabled, role, theme["points"])
        if self._style:
            self._style.set_palette(palette)
        else:
            QApplication.setPalette(palette)
        style_sheet = Template(get_resource_path("themes/window.qss").read_text(encoding="utf-8"))
        self._window.setStyleSheet(
            style_sheet.substitute(theme.colors, icons=Path(get_resource_path("icons")).as_posix())
        )
        self.changed.emit()
