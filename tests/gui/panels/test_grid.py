import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest

from gdviz.data.dataset import Dataset
from gdviz.experiment.documents.document import View
from tests.gui.driver import LEFT_BUTTON, RIGHT_BUTTON, wait_until

SHORT_RUN_OPTIONS = {"lr": 0.03, "epochs": 3}


def get_available_tabs(grid):
    return {name: list(tabs.choices) for name, tabs in grid.tabs.items() if tabs.choices}


def test_available_tabs_follow_model(driver):
    grid, default_tabs = driver.window.panel_grid, get_available_tabs(driver.window.panel_grid)
    assert default_tabs == {
        "align": ["steps", "epochs", "rows"],
        "surface_tab": ["contour", "3d", "rates", "basins"],
        "detail_tab": ["step", "slices", "scoreboard"],
    }
    assert grid.plane_button.isHidden() and grid.drawing_tools.class_picker.isHidden()
    for tab in ("3d", "contour"):
        driver.select_value(grid.tabs["surface_tab"], tab)
    driver.open_experiment(view=driver.workspace.view, sample="xor", **SHORT_RUN_OPTIONS)
    assert grid.is_showing("network") and "network_lines" in get_available_tabs(grid)
    driver.open_experiment(view=driver.workspace.view)
    assert get_available_tabs(grid) == default_tabs


def test_plot_without_tab_gets_temporary_tab(driver):
    grid = driver.window.panel_grid
    grid.show_plot("rate")
    assert get_available_tabs(grid)["loss_tab"] == ["loss", "rate"]
    driver.select_value(grid.tabs["loss_tab"], "loss")
    assert "loss_tab" not in get_available_tabs(grid)


def test_outcome_plots_are_unavailable_while_answers_are_hidden(driver):
    grid = driver.window.panel_grid
    driver.workspace.set_view(answers=False, surface_tab="rates", detail_tab="scoreboard")
    assert grid.is_showing("surface") and grid.is_showing("step")
    assert (
        get_available_tabs(grid)["surface_tab"] == ["contour", "3d"]
        and "scoreboard" not in grid.get_available_plots()
    )
    driver.workspace.set_view(answers=True)
    assert grid.is_showing("rates")


def test_tabs_collapse_into_dropdown_when_narrow(driver):
    grid, tabs = driver.window.panel_grid, driver.window.panel_grid.tabs["surface_tab"]
    grid.setSizes([2000, 1])
    wait_until(tabs.dropdown.isVisible, 5)
    driver.select_value(tabs.dropdown, "3d")
    assert tabs.isHidden() and grid.is_showing("3d")


def test_network_diagram_responds_to_click_and_hover(driver):
    driver.open_experiment(sample="xor", layers=[3], **SHORT_RUN_OPTIONS)
    views = driver.window.panel_grid.views
    viewport = views["surface"].viewport()

    def click_pixel(pixel):
        QTest.mouseClick(viewport, LEFT_BUTTON, pos=pixel.toPoint())
        driver.wait_until_idle()

    for tooltip in ("add a unit", "add a layer"):
        click_pixel(
            next(
                button
                for button in views["surface"].layer_cache.chart.headers.buttons
                if button.tooltip == tooltip
            ).box.center()
        )
    assert driver.workspace.get_value("layers") == (4, 4)
    diagram = views["surface"].layer_cache.chart.diagram
    click_pixel(QPointF(*diagram.curves[-1][6]))
    assert driver.workspace.view.weight == diagram.layout.get_parameter_index(3, 0, 3)
    initial_image = views["data"].grab().toImage()
    driver.hover_pixel(viewport, diagram.columns[1].tiles[2].center().toPoint())
    assert views["data"].grab().toImage() != initial_image
    driver.hover_pixel(viewport, QPointF(2, 40).toPoint())
    assert views["data"].grab().toImage() == initial_image


def test_preview_is_refined_when_idle(driver):
    driver.open_experiment(sample="xor", layers=[32, 32], **SHORT_RUN_OPTIONS)
    view = driver.window.panel_grid.views["data"]
    driver.playback.seek(2)
    view.grab()
    preview_width = view.layer_cache.chart.last_evaluation.values.image.width()
    wait_until(lambda: view.layer_cache.chart.last_evaluation.values.image.width() > preview_width, 30)


def test_points_of_any_class_are_drawn_moved_and_deleted(driver):
    empty_dataset = Dataset(np.empty((0, 2)), np.empty(0), ("u", "v"), "kind", classes=("A", "B"))
    driver.open_experiment(empty_dataset, model="logistic", **SHORT_RUN_OPTIONS)
    for class_index, class_points in enumerate([[(1, 1), (2, 4)], [(8, 2)], [(5, 8)]]):
        driver.select_value(driver.window.panel_grid.drawing_tools.class_picker, class_index)
        for point in class_points:
            driver.click_point("data", point)
    driver.drag_through("data", (8, 2), (8.5, 3), (9, 5))
    driver.click_point("data", (1, 1), RIGHT_BUTTON)
    dataset = driver.workspace.scene.dataset
    assert dataset.classes == ("A", "B", "C") and dataset.y.tolist() == [0, 1, 2]
    assert dataset.features == pytest.approx(np.array([(2, 4), (9, 5), (5, 8)]), abs=0.1)
    assert driver.run.objective.parameter_count == 9


def test_plane_menu_selects_axes(driver):
    driver.open_experiment(sample="homes", **SHORT_RUN_OPTIONS)
    grid = driver.window.panel_grid
    menu = grid.plane_button.menu()
    for axis, index, plane in ((1, 3, (0, 3)), (0, 3, (3, 0))):
        menu.axis_menus[axis].aboutToShow.emit()
        menu.axis_menus[axis].actions()[index].trigger()
        assert driver.workspace.view.plane == plane
    menu.principal_action.trigger()
    assert grid.plane_button.isVisible() and driver.workspace.view.plane == ()


def test_network_is_editable_by_keyboard(driver):
    driver.open_experiment(sample="xor", layers=[3], **SHORT_RUN_OPTIONS)
    view = driver.window.panel_grid.views["surface"]
    view.setFocus()
    driver.press_keys("Tab")
    for keys, layers in (("Tab, Return", (3, 3)), ("Tab, Return", (2, 3)), ("Tab, Tab, Tab, Return", (2, 4))):
        driver.press_keys(keys)
        driver.wait_until_idle()
        assert driver.workspace.get_value("layers") == layers
    driver.press_keys("Right")
    assert driver.step == 1
    driver.press_keys("Tab")
    assert not view.hasFocus()


def test_gradients_are_hidden_with_answers(driver):
    driver.open_experiment(
        view=View(answers=False, network_lines="gradients"), sample="xor", layers=[3], **SHORT_RUN_OPTIONS
    )
    view = driver.window.panel_grid.views["surface"]
    view.grab()
    assert not driver.window.panel_grid.tabs["network_lines"].choices
    tooltip = view.layer_cache.chart.get_hover_text(view.layer_cache.chart.diagram.curves[0][8] * [1, -1])
    assert "click to track" in tooltip and "gradient" not in tooltip


def test_surface_and_detail_panels_use_separate_columns(driver):
    driver.open_experiment(**SHORT_RUN_OPTIONS)
    grid = driver.window.panel_grid
    grid.select_panels({"surface", "detail"})
    assert grid.panels["detail"].parent() is not grid.panels["surface"].parent()
    grid.select_panels(set(grid.panels))
    assert grid.has_default_layout


def test_stale_layer_is_dropped_when_parameter_count_changes(driver):
    driver.open_experiment(sample="homes", **SHORT_RUN_OPTIONS)
    view = driver.window.panel_grid.views["surface"]
    view.layer_loader.worker.stop()  # so that only an old layer can be shown
    for changes, is_kept in (({"l2": 0.1}, True), ({"degree": 2}, False)):
        driver.workspace.set_options(changes)
        driver.wait_until_idle()
        assert (view.layer_cache.layer is not None) == is_kept
