"""The menu bar."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QSizePolicy, QToolBar, QWidget

from gdviz.gui.widgets.basic import make_hbox
from gdviz.gui.widgets.fields import TextField

MENU_TITLES = ("&File", "&Edit", "&Samples", "&Runs", "&Play", "&View", "&Lessons", "&Help")
StandardKey = QKeySequence.StandardKey


class MenuBar(QObject):
    """The window's menus, with actions whose enabled and checked states are computed by callbacks."""

    def __init__(self, window: QMainWindow) -> None:
        super().__init__(window)
        self._window = window
        self.actions: dict[str, QAction] = {}
        self.state_updaters: list[Callable[[], None]] = []  # each updates the state of some actions
        self.menus = {title.replace("&", ""): window.menuBar().addMenu(title) for title in MENU_TITLES}
        self._bars: list[QWidget] = [window.menuBar()]

    def refresh_actions(self) -> None:
        """Update the enabled and checked state of all actions."""
        for update in self.state_updaters:
            update()

    def set_visible(self, visible: bool) -> None:
        """Show or hide the menu bar and any button toolbar."""
        for bar in self._bars:
            bar.setVisible(visible)

    def add_buttons(self, *buttons: QWidget) -> None:
        """Add `buttons` at the right of the menu bar, or to a toolbar if the menu bar is native."""
        self._corner_widget = QWidget()
        self._corner_widget.setLayout(make_hbox(None, *buttons))
        if not self._window.menuBar().isNativeMenuBar():
            self._window.menuBar().setCornerWidget(self._corner_widget)
            return
        self._corner_widget.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        bar = QToolBar(movable=False)
        bar.toggleViewAction().setVisible(False)
        bar.addWidget(self._corner_widget)
        self._window.addToolBar(bar)
        self._bars.append(bar)

    def _commit_focused_field(self) -> None:
        if isinstance(field := self._window.focusWidget(), TextField):
            field.clearFocus()

    def add_action(
        self,
        menu: str | QMenu,
        text: str,
        callback: Callable[[], object],
        *keys: str | StandardKey,
        enabled: Callable[[], object] | None = None,
        checked: Callable[[], bool] | None = None,
    ) -> QAction:
        """Add and return an action of `menu` that calls `callback`, with the shortcuts `keys`.

        `enabled` and `checked` are predicates that `refresh_actions` evaluates.
        """
        action = self.actions[text] = (self.menus[menu] if isinstance(menu, str) else menu).addAction(text)
        shortcuts = [
            shortcut
            for key in keys
            for shortcut in ([QKeySequence(key)] if isinstance(key, str) else QKeySequence.keyBindings(key))
        ]
        action.setShortcuts(list({shortcut.toString(): shortcut for shortcut in shortcuts}.values()))
        action.triggered.connect(self._commit_focused_field)
        action.triggered.connect(lambda: callback())
        action.triggered.connect(self.refresh_actions)
        if keys:
            self._window.addAction(action)  # so the shortcut works while the menu bar is hidden
        if enabled:
            self.state_updaters.append(lambda: action.setEnabled(bool(enabled())))
        if checked:
            action.setCheckable(True)
            self.state_updaters.append(lambda: action.setChecked(checked()))
        return action
