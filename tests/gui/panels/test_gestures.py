import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest

from tests.gui.driver import LEFT_BUTTON, RIGHT_BUTTON


def test_click_sets_start_and_drag_is_single_edit(driver):
    driver.click_point("surface", (1, 5))
    assert driver.run.config.start == pytest.approx((1, 5), abs=0.08)
    experiment_after_click = driver.workspace.experiment
    initial_limits = driver.window.panel_grid.views["surface"].layer_cache.limits
    observed_limits = []

    def record_state():
        driver.wait_until_idle()
        observed_limits.append(driver.window.panel_grid.views["surface"].layer_cache.limits)

    driver.drag_through("surface", driver.run.config.start, (0, 4), (-1, 2.5), on_move=record_state)
    assert driver.run.config.start == pytest.approx((-1, 2.5), abs=0.08)
    assert observed_limits == [initial_limits, initial_limits]
    driver.trigger_action("Undo")
    assert driver.workspace.experiment is experiment_after_click


def test_click_on_scaled_surface_sets_start(driver):
    driver.set_option("scale", "standard")
    driver.click_point("surface", (0.2, 0.3))
    assert driver.run.get_points(0) == pytest.approx((0.2, 0.3), abs=0.05)


def test_dragging_point_updates_optimum_live(driver):
    dataset = driver.workspace.scene.dataset
    index = int(dataset.x.argmax())
    x, y = dataset.x[index], dataset.y[index]
    slopes = [driver.run.optimum[0]]

    def record_state():
        driver.wait_until_idle()
        slopes.append(driver.run.optimum[0])

    driver.drag_through("data", (x, y), (x, y - 3), (x, y - 6), on_move=record_state)
    assert slopes[0] > slopes[1] > slopes[2]
    assert len(driver.workspace.scene.dataset) == len(dataset)
    assert driver.workspace.get_value("scale") == "none"
    driver.trigger_action("Undo")
    assert np.array_equal(driver.workspace.scene.dataset.y, dataset.y)
    driver.trigger_action("Redo")
    assert driver.run.optimum[0] == slopes[2]


def test_points_are_drawn_on_empty_dataset(driver):
    driver.trigger_action("Empty, to draw on")
    driver.click_point("data", (2, 3))
    assert driver.window.banner.status_label.text() == "Add points."
    driver.click_point("data", (8, 6))
    assert driver.run.params == pytest.approx((0.5, 2), abs=0.1)
    driver.click_point("data", (5, 9))
    driver.click_point("data", (8, 6), RIGHT_BUTTON)
    assert driver.run.params == pytest.approx((2, -1), abs=0.2)


def test_click_adds_no_point_outside_draw_mode(driver):
    initial_experiment = driver.workspace.experiment
    driver.click_point("data", (2, 1))
    assert driver.workspace.experiment is initial_experiment


def test_undo_restores_drawn_points(driver):
    driver.trigger_action("Draw points")
    driver.click_point("data", (2, 1))
    drawn_dataset = driver.workspace.experiment.source
    driver.trigger_action("Narrow valley")
    driver.trigger_action("Undo")
    assert driver.workspace.scene.dataset is drawn_dataset


def test_zoom_recomputes_surface_and_reset_restores_limits(driver):
    view = driver.window.panel_grid.views["surface"]
    default_limits, cell_size = view.layer_cache.limits, np.hypot(*view.layer_cache.layer.grid.column_step)
    position = QPointF(driver.to_pixel("surface", (2, 3)))
    driver.scroll_wheel(view.viewport(), position.toPoint(), 4)
    driver.wait_until_idle()
    assert np.hypot(*view.layer_cache.layer.grid.column_step) < cell_size / 2
    assert view.layer_cache.to_coords(position.x(), position.y()) == pytest.approx((2, 3), abs=0.1)
    initial_experiment = driver.workspace.experiment
    QTest.mouseClick(view.reset_button, LEFT_BUTTON)
    driver.wait_until_idle()
    assert view.layer_cache.limits == default_limits
    assert driver.workspace.experiment is initial_experiment


def test_background_drag_pans_without_changing_start(driver):
    view, initial_experiment = driver.window.panel_grid.views["surface"], driver.workspace.experiment
    left = view.layer_cache.limits[0][0]
    driver.drag_through("surface", (3, 5), (2.5, 5), (2, 5), on_move=lambda: QTest.qWait(20))
    assert view.layer_cache.limits[0][0] == pytest.approx(left + 1, abs=0.05)
    assert driver.workspace.experiment is initial_experiment


def test_lr_map_click_sets_lr_and_momentum(driver):
    driver.set_option("optimizer", "momentum")
    driver.select_value(driver.window.panel_grid.tabs["surface_tab"], "rates")
    driver.wait_until_idle()
    initial_values = driver.run.lr, driver.run.config.settings
    driver.click_point(
        "surface", np.mean(driver.window.panel_grid.views["surface"].layer_cache.limits, axis=1) * 0.9
    )
    assert driver.run.lr != initial_values[0]
    assert driver.run.config.settings != initial_values[1]
