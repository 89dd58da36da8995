"""Presentation mode: the selected plots and the playback bar, full screen and magnified."""

from functools import partial

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from gdviz.experiment.documents.plot_specs import PANELS
from gdviz.experiment.options import OPTIONS
from gdviz.gui.controls.lr_slider import LearningRateSlider
from gdviz.gui.controls.option_rows import OptionRow
from gdviz.gui.panels.grid import PanelGrid
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import Readout, make_button, make_hbox
from gdviz.gui.widgets.exception_guard import guard_overrides
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.drawing.canvas import Canvas
from gdviz.plots.drawing.legend import ENTRY_HEIGHT, LegendEntry, paint_legend_entry
from gdviz.plots.drawing.scales import format_display_number
from gdviz.plots.figure import lay_out_run_legend

SHORT_NAMES = {"data": "Data", "surface": "Surface", "loss": "Loss", "detail": "Details"}


class PresentationBar(QWidget):
    """The presentation controls: the selected run's optimizer and learning rate, panel toggles, Exit."""

    toggled = Signal(bool)

    def __init__(
        self, window: QWidget, workspace: Workspace, panel_grid: PanelGrid, appearance: Appearance
    ) -> None:
        super().__init__()
        self._window, self._panel_grid, self._appearance = window, panel_grid, appearance
        self._workspace = workspace
        self.is_active = False
        self._inactive_mode_panels = set(PANELS) - {"detail"}  # panel selection of the inactive mode
        self.panel_buttons = {
            name: make_button(
                text, f"Show or hide: {PANELS[name]}.", partial(panel_grid.toggle_panel, name), "chip"
            )
            for name, text in SHORT_NAMES.items()
        }
        for panel_button in self.panel_buttons.values():
            panel_button.setCheckable(True)
        self.optimizer_row = OptionRow(workspace, OPTIONS["optimizer"], label_width=0)
        self.optimizer_row.setFixedWidth(180)
        self.slider = LearningRateSlider(workspace, appearance)
        self.lr_readout = Readout("Learning rate", "η 0.00000000")
        self.slider.setMaximumWidth(420)
        exit_button = make_button("Exit", "Stop presenting (Esc).", self.toggle_presentation, "link")
        self.setLayout(
            layout := make_hbox(
                self.optimizer_row,
                self.slider,
                self.lr_readout,
                None,
                *self.panel_buttons.values(),
                exit_button,
            )
        )
        layout.setStretch(1, 1)
        for signal in (workspace.edited, workspace.scene_changed, self.toggled):
            signal.connect(self._show_run)
        panel_grid.layout_changed.connect(self._update_panel_buttons)

    def toggle_presentation(self) -> None:
        """Enter or leave presentation mode, swapping the panel selection."""
        self.is_active = not self.is_active
        self.setVisible(self.is_active)
        selected_panels = self._inactive_mode_panels
        self._inactive_mode_panels = self._panel_grid.selected_panels
        self._panel_grid.select_panels(selected_panels)
        self._appearance.set_presenting(self.is_active)
        self.toggled.emit(self.is_active)
        # Keep the maximized flag: Weston terminates a client that swaps maximized for full screen.
        state, fullscreen_flag = self._window.windowState(), Qt.WindowState.WindowFullScreen
        self._window.setWindowState(state | fullscreen_flag if self.is_active else state & ~fullscreen_flag)

    def restore_panels(self) -> None:
        """Leave presentation mode if it is active; otherwise restore the maximized panel."""
        if self.is_active:
            self.toggle_presentation()
        elif self._panel_grid.maximized_panel:
            self._panel_grid.toggle_maximized(self._panel_grid.maximized_panel)

    def _show_run(self) -> None:
        if not self.is_active:
            return
        workspace = self._workspace
        series = workspace.current_series
        has_lr = workspace.experiment.is_applicable("lr", workspace.view.selected)
        self.optimizer_row.refresh_editor()
        self.optimizer_row.setVisible(
            workspace.experiment.is_applicable("optimizer", workspace.view.selected)
        )
        self.slider.setVisible(has_lr)
        self.panel_buttons["data"].setVisible(workspace.experiment.has_data)
        self.lr_readout.show_text(
            f"η {format_display_number(series.run.config.lr)}" if series and has_lr else ""
        )

    def _update_panel_buttons(self) -> None:
        for name, panel_button in self.panel_buttons.items():
            panel_button.setChecked(name in self._panel_grid.selected_panels)


@guard_overrides
class RunLegend(QWidget):
    """A legend of the runs for presentation mode, in which the run list is hidden."""

    def __init__(self, workspace: Workspace, appearance: Appearance) -> None:
        super().__init__()
        self.setAccessibleName("The runs")
        self._workspace, self._appearance = workspace, appearance
        self._entries: list[tuple[float, int, LegendEntry]] = []
        for signal in (workspace.scene_changed, appearance.changed):
            signal.connect(self._update_layout)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_layout()

    def _update_layout(self) -> None:
        if self.isHidden():
            return
        scene, zoom = self._workspace.scene, self._appearance.zoom
        self._entries = (
            lay_out_run_legend(scene, self._appearance.theme, self.width() / zoom) if scene else []
        )
        self.setFixedHeight(int((self._entries[-1][1] + 1 if self._entries else 0) * ENTRY_HEIGHT * zoom))
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_layout()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.scale(self._appearance.zoom, self._appearance.zoom)
            canvas = Canvas(painter, self._appearance.theme, QRectF(self.rect()), ((0, 1), (0, 1)))
            for x, line, entry in self._entries:
                paint_legend_entry(canvas, x, (line + 0.5) * ENTRY_HEIGHT, entry)
