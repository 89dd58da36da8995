"""All menu actions and their shortcuts."""

from functools import partial

from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QMenu

from gdviz.experiment.documents.plot_specs import PANELS, PLOTS
from gdviz.experiment.options import MAX_RUNS
from gdviz.experiment.runs.comparison import COMPARISONS, compare_batch_methods
from gdviz.gui.components import WindowComponents
from gdviz.gui.controls.sources import CUSTOM_GROUP, LINEAR_GROUP, get_source_groups, with_source
from gdviz.gui.dialogs.files import FileController
from gdviz.gui.dialogs.help import show_about, show_shortcuts
from gdviz.gui.menu_bar import MenuBar, StandardKey
from gdviz.gui.panels.grid import PanelGrid
from gdviz.gui.state.workspace import Workspace
from gdviz.gui.widgets.basic import escape_mnemonics
from gdviz.gui.widgets.style import THEME_CHOICES

VIEW_TOGGLES = {
    "ahead": "Path ahead of the playhead",
    "answers": "Minimum and best fit",
    "residuals": "Residuals and misclassified points",
    "arrows": "Gradient and update arrows",
    "batch_contour": "This batch's contour",
    "batch_losses": "Mini-batch loss",
    "equal_aspect": "Equal aspect on the surface",
    "data_units": "The surface in the data's units",
    "log_time": "Logarithmic timeline",
    "log_loss": "Logarithmic loss",
    "log_height": "Logarithmic height in 3D",
}


def populate_menus(bar: MenuBar, components: WindowComponents) -> None:
    """Add the actions for `components` to every menu of `bar` except Lessons."""
    for build_menu in (
        _build_file_menu,
        _build_edit_menu,
        _build_samples_menu,
        _build_runs_menu,
        _build_play_menu,
        _build_view_menu,
        _build_help_menu,
    ):
        build_menu(bar, components)
    # The panel grid emits `layout_changed` on scene and view changes too.
    for signal in (components.workspace.edited, components.panel_grid.layout_changed):
        signal.connect(bar.refresh_actions)
    bar.refresh_actions()


def _build_file_menu(bar: MenuBar, components: WindowComponents) -> None:
    files, workspace = components.files, components.workspace
    add_action, menu = partial(bar.add_action, "File"), bar.menus["File"]
    add_action("Open…", files.prompt_and_open, StandardKey.Open)
    menu.aboutToShow.connect(partial(_populate_recent_menu, menu.addMenu("Open recent"), files))
    add_action(
        "Show the rows",
        components.dialogs.show_table,
        "Ctrl+T",
        enabled=lambda: workspace.experiment.has_data,
    )
    menu.addSeparator()
    add_action("Save", files.save_document, StandardKey.Save)
    add_action("Save as…", files.save_document_as, "Ctrl+Shift+S")
    add_action("Save the points as CSV…", files.save_points, enabled=lambda: workspace.experiment.has_data)
    add_action("Export…", components.dialogs.show_export, "Ctrl+E")
    menu.addSeparator()
    add_action("Quit", components.window.close, "Ctrl+Q", StandardKey.Quit).setMenuRole(
        QAction.MenuRole.QuitRole
    )


def _populate_recent_menu(menu: QMenu, files: FileController) -> None:
    menu.clear()
    for path in files.get_recent_paths():
        menu.addAction(escape_mnemonics(str(path)), partial(files.open_file, path))
    menu.setEnabled(not menu.isEmpty())


def _build_edit_menu(bar: MenuBar, components: WindowComponents) -> None:
    workspace, add_action = components.workspace, partial(bar.add_action, "Edit")
    add_action("Undo", workspace.undo, StandardKey.Undo, enabled=lambda: workspace.history.can_undo)
    add_action("Redo", workspace.redo, StandardKey.Redo, enabled=lambda: workspace.history.can_redo)
    bar.menus["Edit"].addSeparator()
    add_action("Copy the image", components.dialogs.copy_image, StandardKey.Copy)
    add_action(
        "Copy the numbers",
        components.panel_grid.copy_detail,
        "Ctrl+Shift+C",
        enabled=lambda: components.panel_grid.shows_table,
    )
    add_action(
        "Paste cells",
        lambda: components.files.open_mime_data(QGuiApplication.clipboard().mimeData()),
        StandardKey.Paste,
    )
    bar.menus["Edit"].addSeparator()
    add_action(
        "Draw points",
        components.panel_grid.draw_button.toggle,
        "D",
        enabled=lambda: not components.panel_grid.draw_button.isHidden(),
        checked=components.panel_grid.draw_button.isChecked,
    )
    components.panel_grid.draw_button.toggled.connect(bar.refresh_actions)


def _build_samples_menu(bar: MenuBar, components: WindowComponents) -> None:
    for heading, group in get_source_groups().items():
        menu = bar.menus["Samples"]
        if heading in (LINEAR_GROUP, CUSTOM_GROUP):
            menu.addSeparator()
        else:
            menu = menu.addMenu(heading)
        for source, text in group.items():
            bar.add_action(
                menu, text, partial(components.workspace.edit_experiment, partial(with_source, source=source))
            )


def _build_runs_menu(bar: MenuBar, components: WindowComponents) -> None:
    workspace, sidebar, add_action = components.workspace, components.sidebar, partial(bar.add_action, "Runs")
    runs = sidebar.runs_list

    def count_runs() -> int:
        return len(workspace.experiment.run_configs)

    def can_start(comparison: object) -> bool:
        return workspace.selected_series is not None and (
            workspace.experiment.has_data or comparison is not compare_batch_methods
        )

    add_actions = [
        add_action("Add a run", runs.add_run, "Ctrl+N", enabled=lambda: count_runs() < MAX_RUNS),
        add_action(
            "Duplicate this run", runs.duplicate_run, "Ctrl+D", enabled=lambda: count_runs() < MAX_RUNS
        ),
    ]
    edit_actions = [
        add_action("Rename", runs.rename_run, "F2"),
        add_action("Hide or show", runs.toggle_hidden, "H"),
        add_action("Remove", runs.remove_run, "Del", enabled=lambda: count_runs() > 1),
    ]
    add_action(
        "Next run",
        lambda: workspace.set_view(selected=(workspace.view.selected + 1) % count_runs()),
        "N",
        enabled=lambda: count_runs() > 1,
    )
    add_action("Apply the fix", components.banner.fix_button.click, "F")
    add_action("Check my steps…", components.dialogs.show_check, "Ctrl+K")
    comparison_actions = [bar.menus["Runs"].addSeparator()]
    for text, comparison in COMPARISONS.items():
        comparison_actions.append(
            add_action(
                text, partial(runs.start_comparison, comparison), enabled=partial(can_start, comparison)
            )
        )
    runs.addActions([add_actions[1], *edit_actions])
    sidebar.compare_button.menu().addActions([*add_actions, *comparison_actions])


def _build_play_menu(bar: MenuBar, components: WindowComponents) -> None:
    playback, add_action = components.playback, partial(bar.add_action, "Play")

    def has_rows() -> bool:
        return components.workspace.experiment.has_data

    add_action("Play or pause", playback.toggle_playing, "Space").setAutoRepeat(False)
    add_action("Step forward", partial(playback.move_by, steps=1), "Right", "PgDown")
    add_action("Step back", partial(playback.move_by, steps=-1), "Left", "PgUp")
    add_action("Next epoch", partial(playback.move_by, epochs=1), "Shift+Right", enabled=has_rows)
    add_action("Previous epoch", partial(playback.move_by, epochs=-1), "Shift+Left", enabled=has_rows)
    add_action("Restart", partial(playback.seek_to_step, 0), "Home")
    add_action("Go to the end", lambda: playback.seek_to_step(playback.duration), "End")


def _build_view_menu(bar: MenuBar, components: WindowComponents) -> None:
    workspace, menu = components.workspace, bar.menus["View"]
    panel_grid, appearance = components.panel_grid, components.appearance
    _add_toggle_actions(bar, menu, workspace)
    menu.addSeparator()
    bar.add_action(menu, "Reset the zoom", panel_grid.reset_views, "Ctrl+0")
    plots, panels, themes = menu.addMenu("Plots"), menu.addMenu("Panels"), menu.addMenu("Theme")
    _add_plot_actions(bar, plots, panel_grid)
    for number, (name, text) in enumerate(PANELS.items(), 1):
        bar.add_action(
            panels,
            f"Show {text.lower()}",
            partial(panel_grid.toggle_panel, name),
            checked=partial(lambda name: name in panel_grid.selected_panels, name),
        )
        bar.add_action(
            menu, f"Enlarge {text.lower()}", partial(panel_grid.toggle_maximized, name), f"Ctrl+{number}"
        )
    for name, text in THEME_CHOICES.items():
        bar.add_action(
            themes,
            text,
            partial(appearance.set_theme, name),
            checked=partial(lambda name: appearance.theme_choice == name, name),
        )
    menu.addSeparator()
    bar.add_action(menu, "Present", components.presentation.toggle_presentation, "F5")
    bar.add_action(menu, "Back to all panels", components.presentation.restore_panels, "Esc")


def _add_toggle_actions(bar: MenuBar, menu: QMenu, workspace: Workspace) -> None:
    def toggle_field(name: str) -> None:
        workspace.set_view(**{name: not getattr(workspace.resolved_view, name)})

    actions = {
        name: bar.add_action(menu, text, partial(toggle_field, name)) for name, text in VIEW_TOGGLES.items()
    }
    for action in actions.values():
        action.setCheckable(True)

    def update_checked_states() -> None:
        view = workspace.resolved_view
        for name, action in actions.items():
            action.setChecked(bool(getattr(view, name)))

    bar.state_updaters.append(update_checked_states)


def _add_plot_actions(bar: MenuBar, menu: QMenu, panel_grid: PanelGrid) -> None:
    actions: dict[str, QAction] = {}
    for plot in PLOTS:
        if plot.name not in actions:  # plots may share a name
            show_plot = partial(panel_grid.show_plot, plot.name)
            is_showing = partial(panel_grid.is_showing, plot.name)
            actions[plot.name] = bar.add_action(menu, plot.label, show_plot, checked=is_showing)

    def update_enabled_states() -> None:
        available_plots = panel_grid.get_available_plots()
        for name, action in actions.items():
            action.setEnabled(name in available_plots)

    bar.state_updaters.append(update_enabled_states)


def _build_help_menu(bar: MenuBar, components: WindowComponents) -> None:
    bar.add_action("Help", "Shortcuts", lambda: show_shortcuts(components.window, bar.menus), "F1", "?")
    bar.add_action("Help", "About gdviz", partial(show_about, components.window)).setMenuRole(
        QAction.MenuRole.AboutRole
    )
