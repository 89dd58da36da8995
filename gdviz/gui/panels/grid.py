"""The grid of four plot panels."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QSplitter, QWidget

from gdviz.experiment.documents.document import ALIGNMENTS, AUTO_TAB, NETWORK_LINES, View
from gdviz.experiment.documents.plot_specs import (
    PANELS,
    PLOTS,
    REQUIRES_PLANE,
    Plot,
    get_available_plots,
    select_plot,
)
from gdviz.gui.controls.plane_menu import PlaneMenu
from gdviz.gui.panels.drawing_tools import DrawingTools
from gdviz.gui.panels.gestures import OptionMouseHandler, PointMouseHandler
from gdviz.gui.panels.inspector import Inspector
from gdviz.gui.panels.panel import CollapsibleTabs, Panel
from gdviz.gui.panels.plot_view import PlotView
from gdviz.gui.panels.previews import show_hover_preview
from gdviz.gui.panels.scoreboard import Scoreboard
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import make_button
from gdviz.gui.widgets.style import Appearance
from gdviz.plots.registry import apply_axis_labels, create_chart
from gdviz.plots.scene.scene import Scene
from gdviz.plots.tables.inspector import format_step_title

TAB_TOOLTIPS = {
    "data": "The data with the fit.",
    "surface": "The model or its loss, or a map of the results for other learning rates or starts.",
    "loss": "The loss, and what else changes over the run or with a setting.",
    "detail": "This step's arithmetic, a closer look at the parameters, or all runs in numbers.",
}
PANEL_GAP = 8


class ViewSelector(NamedTuple):
    """A header control for a `View` field, shown while the panel's plot lists it in `header_fields`."""

    panel: str
    label: str
    tooltip: str
    choices: Mapping[str, str]
    is_applicable: Callable[[Scene, View], object]
    is_beside_title: bool = False


VIEW_SELECTORS = {
    "align": ViewSelector(
        "loss",
        "Timeline unit",
        "What the playhead counts: a step of SGD and a batch step differ in cost.",
        ALIGNMENTS,
        lambda scene, view: scene.dataset is not None,
    ),
    "network_lines": ViewSelector(
        "surface",
        "Network edges",
        "Whether an edge shows its weight, or this step's gradient with respect to that weight.",
        NETWORK_LINES,
        lambda scene, view: view.answers,
        is_beside_title=True,
    ),
}


class PanelGrid(QSplitter):
    """A splitter of the four panels, synchronized with the scene and the playhead."""

    layout_changed = Signal()

    def __init__(self, workspace: Workspace, playback: Playback, appearance: Appearance) -> None:
        super().__init__(Qt.Orientation.Horizontal, handleWidth=PANEL_GAP, childrenCollapsible=False)
        self._workspace, self._playback, self._appearance = workspace, playback, appearance
        self.selected_panels = set(PANELS)
        self.maximized_panel: str | None = None
        self._scene: Scene | None = None  # the scene that the charts were built for
        point_handler = PointMouseHandler(workspace)
        self.views = {
            "data": PlotView("Data plot", point_handler),
            "surface": PlotView("Surface plot", OptionMouseHandler(workspace)),
            "loss": PlotView("Loss plot", OptionMouseHandler(workspace)),
            "detail": PlotView("Detail plot", OptionMouseHandler(workspace)),
        }
        self.inspector, self.scoreboard = Inspector(workspace, appearance), Scoreboard(workspace, appearance)
        self._widgets: dict[str, QWidget] = {"step": self.inspector, "scoreboard": self.scoreboard}
        self._plots: dict[str, Plot | None] = dict.fromkeys(PANELS)
        self.tabs = {
            name: CollapsibleTabs(selector.label, selector.choices, selector.tooltip)
            for name, selector in VIEW_SELECTORS.items()
        }
        for name, tabs in self.tabs.items():
            tabs.value_selected.connect(partial(self._set_view, name))
            tabs.is_beside_title = VIEW_SELECTORS[name].is_beside_title
        self.drawing_tools = DrawingTools(self, point_handler)
        self.draw_button = self.drawing_tools.toggle_button
        self.plane_button = make_button(
            "Plane", "Which two directions among all the parameters are shown.", role="chip"
        )
        self.plane_button.setMenu(PlaneMenu(self, workspace))
        self._copy_button = make_button("Copy", "Copy these numbers as text.", self.copy_detail, role="link")
        self.panels = {panel: self._build_panel(panel) for panel in PANELS}
        self.columns = [
            QSplitter(Qt.Orientation.Vertical, handleWidth=PANEL_GAP, childrenCollapsible=False)
            for _ in range(2)
        ]
        for index, (name, panel_widget) in enumerate(self.panels.items()):
            self.columns[index % 2].addWidget(panel_widget)
            panel_widget.maximize_toggled.connect(partial(self.toggle_maximized, name))
        for column in self.columns:
            self.addWidget(column)
            column.setSizes([570, 430])
        self.setSizes([4700, 5300])
        for view in self.views.values():
            workspace.project_changed.connect(view.clear_chart)
        workspace.project_changed.connect(self.drawing_tools.reset_tools)
        self.views["surface"].hovered.connect(
            partial(show_hover_preview, self.views["surface"], self.views["data"])
        )
        for signal in (workspace.scene_changed, workspace.view_changed, appearance.changed):
            signal.connect(self.rebuild_charts)
        workspace.results_changed.connect(self._refresh_scores)
        for signal in (workspace.results_changed, self.layout_changed):
            signal.connect(self._refresh_overlays)
        playback.playhead_moved.connect(self._show_snapshot)
        self.rebuild_charts()

    def _build_panel(self, panel: str) -> Panel:
        plots = [plot for plot in PLOTS if plot.panel == panel]
        tabs = CollapsibleTabs(
            f"{PANELS[panel]} view", {plot.saved_name: plot.tab_label for plot in plots}, TAB_TOOLTIPS[panel]
        )
        tabs.value_selected.connect(partial(self._select_tab, panel))
        self.tabs[f"{panel}_tab"] = tabs
        widgets = [self._widgets[plot.name] for plot in plots if plot.name in self._widgets]
        tools: dict[str, list[QWidget]] = {
            "data": [self.drawing_tools.class_picker, self.draw_button],
            "surface": [self.plane_button],
            "detail": [self._copy_button],
        }
        selectors = [self.tabs[name] for name, selector in VIEW_SELECTORS.items() if selector.panel == panel]
        pages: list[QWidget] = [self.views[panel], *widgets]
        return Panel(PANELS[panel], self._appearance, pages, tools.get(panel, []), [*selectors, tabs])

    def _select_tab(self, panel: str, tab: str) -> None:
        """Select `tab` in `panel`. The default plot depends on the model, so it is stored as `AUTO_TAB`."""
        scene = self._workspace.scene
        default_plot = select_plot(panel, AUTO_TAB, scene) if scene else None
        self._set_view(f"{panel}_tab", AUTO_TAB if default_plot and default_plot.saved_name == tab else tab)

    def get_available_plots(self) -> dict[str, Plot]:
        """Return the plots available for the current scene, keyed by name."""
        scene = self._workspace.scene
        return get_available_plots(scene, show_answers=self._workspace.view.answers) if scene else {}

    def show_plot(self, name: str) -> None:
        """Select the available plot `name` and make its panel visible."""
        plot = self.get_available_plots()[name]
        self._select_tab(plot.panel, plot.saved_name)
        if self.maximized_panel != plot.panel:
            self.select_panels(self.selected_panels | {plot.panel})

    def is_showing(self, name: str) -> bool:
        """Return whether a visible panel shows the plot `name`."""
        return any(plot and plot.name == name for plot in self._plots.values())

    @property
    def shows_table(self) -> bool:
        """Whether the step inspector or the scoreboard is visible."""
        return any(map(self.is_showing, self._widgets))

    def _set_view(self, name: str, value: str) -> None:
        self._workspace.set_view(**{name: value})

    def toggle_maximized(self, panel: str) -> None:
        """Maximize `panel`, or restore the grid if it is already maximized."""
        self.maximized_panel = None if self.maximized_panel == panel else panel
        self.rebuild_charts()

    def toggle_panel(self, panel: str) -> None:
        """Show or hide `panel`."""
        self.select_panels(self.selected_panels ^ {panel})

    @property
    def has_default_layout(self) -> bool:
        """Whether all four panels are visible in their default positions."""
        return self.panels["detail"].parent() is self.columns[1] and not any(
            panel_widget.isHidden() for panel_widget in self.panels.values()
        )

    def select_panels(self, panels: set[str]) -> None:
        """Show exactly `panels` and end any maximization; an empty set keeps the current selection."""
        self.selected_panels, self.maximized_panel = panels or self.selected_panels, None
        self.rebuild_charts()

    def get_plot_name(self, panel: str) -> str | None:
        """Return the name of the plot in `panel`, or None."""
        plot = self._plots[panel]
        return plot.name if plot else None

    def _arrange_panels(self) -> set[str]:
        """Lay out the panels and return the visible ones. Without data, the surface takes two cells."""
        has_data = self._workspace.scene is None or self._workspace.scene.dataset is not None
        available_panels = set(PANELS) if has_data else set(PANELS) - {"data"}
        visible_panels = (
            ({self.maximized_panel} & available_panels)
            or (self.selected_panels & available_panels)
            or {"surface"}
        )
        # Stacked in one column, the surface and detail panels would be too short.
        is_left = not has_data or visible_panels == {"surface", "detail"}
        target_column = self.columns[0 if is_left else 1]
        if self.panels["detail"].parent() is not target_column:
            target_column.addWidget(self.panels["detail"])
            target_column.setSizes([570, 430, 570] if is_left else [570, 430])
        for name, panel_widget in self.panels.items():
            panel_widget.setVisible(name in visible_panels)
            panel_widget.set_maximized(name == self.maximized_panel)
        for splitter in self.columns:
            splitter.setVisible(
                any(self.panels[name].parent() is splitter for name in visible_panels if name)
            )
        if self._workspace.results and self._workspace.results.insufficient_data_message:
            self.draw_button.setChecked(True)
        return {name for name in visible_panels if name}

    def rebuild_charts(self) -> None:
        """Rebuild the layout, charts and tabs of all panels from the current scene and view."""
        scene, view = self._workspace.scene, self._workspace.view
        self._scene, visible_panels = scene, self._arrange_panels()
        for panel, panel_widget in self.panels.items():
            plot = (
                select_plot(panel, view.get_tab(panel), scene, view.answers)
                if scene and panel in visible_panels
                else None
            )
            self._plots[panel], chart = plot, None
            widget = self._widgets.get(plot.name) if plot else None
            if scene and plot and not widget:
                chart = create_chart(plot.name, scene, view, self._appearance.theme)
                if len(chart.drag_handles):
                    chart.start_label = "start (drag)"
                if panel == "data":
                    apply_axis_labels(chart, view)
            if panel == "data":
                self.drawing_tools.set_chart(chart)
            # The inspector's title is its step; changing it relayouts the whole window.
            if widget is not self.inspector:
                panel_widget.show_title(chart.title if chart else plot.label if plot else PANELS[panel])
            panel_widget.pages.setCurrentWidget(widget or self.views[panel])
            self.views[panel].show_chart(chart, self._appearance.zoom)
            self._update_tabs(panel, plot)
        has_plane = any(plot and REQUIRES_PLANE in plot.requirements for plot in self._plots.values())
        self.plane_button.setVisible(bool(scene and has_plane and scene.objective.parameter_count > 2))
        self.panels["detail"].optional_tools[self._copy_button] = self.shows_table
        if not self.is_showing("step"):  # it would keep a reference to an old run
            self.inspector.clear()
        self._refresh_scores()
        self._show_snapshot()
        for panel_widget in self.panels.values():
            panel_widget.fit_header()
        self.layout_changed.emit()

    def _update_tabs(self, panel: str, current_plot: Plot | None) -> None:
        scene, view = self._workspace.scene, self._workspace.view
        available_plots = get_available_plots(scene, panel, view.answers).values() if scene else ()
        tabs = {
            plot.saved_name: plot.tab_label
            for plot in available_plots
            if plot is current_plot or (scene and plot.has_tab(scene))
        }
        self.tabs[f"{panel}_tab"].set_choices(tabs, current_plot.saved_name if current_plot else "")
        for name, selector in VIEW_SELECTORS.items():
            if selector.panel == panel:
                is_applicable = (
                    scene
                    and current_plot
                    and name in current_plot.header_fields
                    and selector.is_applicable(scene, view)
                )
                self.tabs[name].set_choices(selector.choices if is_applicable else {}, getattr(view, name))

    def _refresh_overlays(self) -> None:
        workspace, scene = self._workspace, self._workspace.scene
        has_current_data = bool(scene and not scene.series_list and workspace.shows_current_project)
        status = "stopped" if workspace.is_stopped else "preparing the run…"
        for panel, panel_widget in self.panels.items():
            if self._plots[panel] is None:
                panel_widget.overlay.set_state(workspace.is_waiting, status.capitalize())
            else:
                panel_widget.overlay.set_state(
                    workspace.is_waiting and not has_current_data, f"Outdated: {status}"
                )

    def _refresh_scores(self) -> None:
        if self.is_showing("scoreboard"):
            self.scoreboard.refresh_table()
        else:
            self.scoreboard.clear()

    def _show_snapshot(self) -> None:
        snapshot, series = self._playback.snapshot, self._workspace.selected_series
        if snapshot is None or snapshot.scene is not self._scene:
            return
        color = self._appearance.theme.get_run_color(series.color) if series else None
        for panel, view in self.views.items():
            if view.layer_cache:
                view.show_snapshot(snapshot)
            # The playback bar already shows the losses.
            has_caption = panel != "loss" and not self._workspace.is_waiting
            caption = view.layer_cache.chart.get_caption(snapshot) if view.layer_cache and has_caption else ""
            self.panels[panel].show_caption(caption, color)
        if self.is_showing("step"):
            step = snapshot.metrics.explanation if snapshot.metrics else None
            self.inspector.show_snapshot(snapshot)
            longest_title = format_step_title(step, step.run.steps - 1) if step else ""
            self.panels["detail"].show_title(
                format_step_title(step, step.step) if step else "This step", longest_title
            )

    def copy_detail(self) -> None:
        """Copy the scoreboard or the step inspector to the clipboard as text."""
        text = self.scoreboard.to_tsv() if self.is_showing("scoreboard") else self.inspector.to_text()
        if text:
            QGuiApplication.clipboard().setText(text)

    def reset_views(self) -> None:
        """Reset the pan and zoom of all plots."""
        for view in self.views.values():
            view.reset_view()
