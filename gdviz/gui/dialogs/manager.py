"""Lazy creation of the window's dialogs."""

from dataclasses import replace
from functools import cached_property

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from gdviz.gui.dialogs.check import CheckDialog
from gdviz.gui.dialogs.export import ExportDialog, build_export_request, copy_image
from gdviz.gui.dialogs.files import FileController
from gdviz.gui.dialogs.table import TableDialog
from gdviz.gui.panels.grid import PanelGrid
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.tasks import TaskQueue
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.style import Appearance
from gdviz.utils.errors import InputError


class DialogManager(QObject):
    """The owner of the export, check and table dialogs, each created on first use."""

    def __init__(
        self,
        window: QWidget,
        workspace: Workspace,
        playback: Playback,
        files: FileController,
        tasks: TaskQueue,
        panel_grid: PanelGrid,
        appearance: Appearance,
    ) -> None:
        super().__init__(window)
        self._window, self._workspace, self._playback = window, workspace, playback
        self._files, self._tasks, self._panel_grid, self._appearance = files, tasks, panel_grid, appearance

    @cached_property
    def export_dialog(self) -> ExportDialog:
        return ExportDialog(self._window, self._workspace, self._files, self._tasks)

    @cached_property
    def check_dialog(self) -> CheckDialog:
        return CheckDialog(self._window, self._workspace, self._files)

    def show_check(self) -> None:
        """Pause playback and show the check dialog."""
        self._playback.pause()
        self.check_dialog.show_dialog()

    def show_table(self) -> None:
        """Show the data table dialog."""
        window = self._window
        (window.findChild(TableDialog) or TableDialog(window, self._workspace, self._appearance)).show()

    def show_export(self) -> None:
        """Pause playback and show the export dialog."""
        self._playback.pause()
        self.export_dialog.show_dialog()

    def copy_image(self) -> None:
        """Copy an image of the maximized panel, or else of the plot "all", to the clipboard."""
        plot = (
            self._panel_grid.get_plot_name(self._panel_grid.maximized_panel)
            if self._panel_grid.maximized_panel
            else None
        )
        try:
            request = build_export_request(self._workspace, self._files)
            copy_image(replace(request, plot=plot or "all"), self._tasks)
        except InputError as error:
            self._tasks.show_message(str(error), "Not yet")
