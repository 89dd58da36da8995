"""The main window."""

from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSettings, QSize, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon, QKeyEvent, QPalette
from PySide6.QtWidgets import QAbstractButton, QComboBox, QMainWindow, QSplitter, QWidget

from gdviz.gui.components import WindowComponents
from gdviz.gui.controls.playback_bar import PlaybackBar
from gdviz.gui.controls.sidebar import Sidebar
from gdviz.gui.dialogs.files import FileController
from gdviz.gui.dialogs.manager import DialogManager
from gdviz.gui.dialogs.shutdown import QuitController
from gdviz.gui.lesson_menu import LessonsMenu
from gdviz.gui.menu_bar import MenuBar
from gdviz.gui.menus import populate_menus
from gdviz.gui.panels.banner import Banner
from gdviz.gui.panels.grid import PANEL_GAP, PanelGrid
from gdviz.gui.panels.overlay import Overlay
from gdviz.gui.panels.recovery_banner import RecoveryBanner
from gdviz.gui.presentation import PresentationBar, RunLegend
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.recovery import RecoveryManager
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import (
    SegmentedControl,
    make_button,
    make_hbox,
    make_vbox,
    set_style_property,
)
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.slider import Slider
from gdviz.gui.widgets.style import Appearance
from gdviz.utils.resources import get_resource_path

SHIFT = Qt.KeyboardModifier.ShiftModifier
INITIAL_SIZE = QSize(1440, 900)


@guard_overrides
class MainWindow(QMainWindow):
    """The application window, which creates and connects all components."""

    def __init__(self, settings: QSettings) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.setWindowIcon(QIcon(str(get_resource_path("icons/gdviz.svg"))))
        self._settings = settings
        self.appearance = appearance = Appearance(self, settings)
        self.workspace = workspace = Workspace(self)
        self.playback = playback = Playback(workspace)
        self.tasks = TaskQueue(workspace)
        self.files = FileController(self, workspace, playback, self.tasks, settings)
        self.sidebar = Sidebar(workspace, appearance)
        self.panel_grid = PanelGrid(workspace, playback, appearance)
        self.banner = Banner(workspace, playback, self.tasks, self.sidebar.can_show_error)
        self.playback_bar = PlaybackBar(workspace, playback, appearance)
        self.recovery = RecoveryManager(workspace, playback, Path(settings.fileName()).parent / "recovery")
        self.recovery_banner = RecoveryBanner(workspace, self.recovery, self.tasks)
        self.presentation = PresentationBar(self, workspace, self.panel_grid, appearance)
        self.legend = RunLegend(workspace, appearance)
        self.quit_controller = QuitController(self, workspace, self.files, self.tasks, self.recovery)
        self.dialogs = DialogManager(
            self, workspace, playback, self.files, self.tasks, self.panel_grid, appearance
        )
        self.menus = MenuBar(self)
        self._build_layout()
        components = WindowComponents(
            window=self,
            appearance=appearance,
            workspace=workspace,
            playback=playback,
            tasks=self.tasks,
            files=self.files,
            dialogs=self.dialogs,
            sidebar=self.sidebar,
            panel_grid=self.panel_grid,
            banner=self.banner,
            presentation=self.presentation,
        )
        populate_menus(self.menus, components)
        self.lessons = LessonsMenu(components, self.menus, self._main_layout)
        self.files.lesson_selected.connect(self.lessons.open_lesson)
        self.sidebar.open_requested.connect(self.files.prompt_and_open)
        self.sidebar.summary.table_requested.connect(self.dialogs.show_table)
        self.sidebar.sheet_selected.connect(self.files.open_sheet)
        self.sidebar.encoding_selected.connect(self.files.set_encoding)
        self.presentation.toggled.connect(self._set_presenting)
        for signal in (self.lessons.layout_changed, workspace.scene_changed):
            signal.connect(self._update_visibility)
        for signal in (workspace.edited, self.files.saved):
            signal.connect(self._update_title)
        self.files.saved.connect(self.recovery.schedule_autosave)
        # The playback bar's readouts refer to the plotted run.
        overlay = Overlay(self.playback_bar, QPalette.ColorRole.Window)
        workspace.scene_changed.connect(lambda: overlay.set_state(workspace.is_waiting))
        self._update_title()
        self.resize(self.screen().availableSize().boundedTo(INITIAL_SIZE))
        if self.size() != INITIAL_SIZE:  # otherwise the title bar would push it off a small screen
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self._restore_layout()
        self.panel_grid.views["surface"].setFocus()

    def _build_layout(self) -> None:
        self.presentation.hide()
        self.legend.hide()
        self.plot_area = QWidget()
        self.plot_area.setObjectName("plot-area")
        stack = (
            self.recovery_banner,
            self.panel_grid,
            self.legend,
            self.banner,
            self.playback_bar,
            self.presentation,
        )
        self.plot_area.setLayout(
            layout := make_vbox(*stack, spacing=PANEL_GAP, margins=(PANEL_GAP, PANEL_GAP, PANEL_GAP, 6))
        )
        layout.setStretch(1, 1)
        self.setCentralWidget(central_widget := QWidget())
        # Buttons pass click focus up to this widget, which makes a focused field commit its text.
        central_widget.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._main_layout = make_hbox(self.sidebar, self.plot_area, spacing=0)  # a lesson appends its panel
        central_widget.setLayout(self._main_layout)
        present_button = make_button(
            "Present",
            "Full screen, with large type and thick lines (F5).",
            self.presentation.toggle_presentation,
            "flat",
        )
        export_button = make_button(
            "Export…", "Images, animations, tables and scripts.", self.dialogs.show_export, "flat"
        )
        self.menus.add_buttons(present_button, export_button)

    def _get_splitters(self) -> dict[str, QSplitter]:
        return dict(
            zip(("columns", "left", "right"), (self.panel_grid, *self.panel_grid.columns), strict=True)
        )

    def _restore_layout(self) -> None:
        restorers = {"geometry": self.restoreGeometry} | {
            name: splitter.restoreState for name, splitter in self._get_splitters().items()
        }
        for name, restore in restorers.items():
            if isinstance(state := self._settings.value(f"layout/{name}"), QByteArray):
                restore(state)

    def _save_layout(self) -> None:
        self._settings.setValue("layout/geometry", self.saveGeometry())
        if self.panel_grid.has_default_layout:
            for name, splitter in self._get_splitters().items():
                self._settings.setValue(f"layout/{name}", splitter.saveState())

    def _update_visibility(self) -> None:
        is_presenting = self.presentation.is_active
        self.menus.set_visible(not is_presenting)
        self.legend.setVisible(is_presenting and len(self.workspace.experiment.run_configs) > 1)
        self.sidebar.setVisible(not (is_presenting or self.lessons.hides_sidebar))
        self.banner.set_diagnosis_deferred(is_presenting or self.lessons.controller.lesson is not None)

    def _set_presenting(self, is_presenting: bool) -> None:
        self._update_visibility()
        set_style_property(self.plot_area, "presenting", is_presenting)
        for widget in self.plot_area.findChildren(QWidget):
            widget.style().polish(widget)
        self.banner.refresh_status()

    def _update_title(self) -> None:
        history_entry = self.workspace.history.current
        source = history_entry.project.path or history_entry.experiment.table
        name = source.name if source else ""
        self.setWindowTitle(f"{name.replace('[*]', '')}[*] – gdviz" if name else "gdviz[*]")
        # Without this test, every mouse move of a drag would write to the display server.
        if history_entry.is_unsaved != self.isWindowModified():
            self.setWindowModified(history_entry.is_unsaved)

    def event(self, event: QEvent) -> bool:
        """Let a keyboard-focused control receive Space and arrow keys instead of the window's shortcuts."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            focus, key = self.focusWidget(), event.key()
            is_activation_key = key == Qt.Key.Key_Space and isinstance(focus, QAbstractButton | QComboBox)
            is_arrow = key in (Qt.Key.Key_Left, Qt.Key.Key_Right) and not event.modifiers() & SHIFT
            is_slider_key = is_arrow and isinstance(focus, Slider) and focus is not self.playback_bar.timeline
            has_keyboard_focus = (is_activation_key or is_slider_key) and self.testAttribute(
                Qt.WidgetAttribute.WA_KeyboardFocusChange
            )
            if has_keyboard_focus or (
                is_arrow and isinstance(focus, SegmentedControl) and focus.handles_arrow_keys
            ):
                event.accept()
                return True
        return super().event(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasText():
            # A move action would let the source program delete the original.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        self.files.open_mime_data(event.mimeData())
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.quit_controller.confirm_quit():
            event.ignore()
            return
        if self.presentation.is_active:
            self.presentation.toggle_presentation()
        self._save_layout()
        self.playback.pause()
        self.quit_controller.stop_workers()
        self.recovery.close()
        event.accept()
