import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QComboBox, QLineEdit, QSlider

import gdviz
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from tests.gui.driver import LEFT_BUTTON, wait_until


def test_controls_match_api_keywords(driver):
    options = {"method": "minibatch", "batch_size": 7, "optimizer": "adam", "beta1": 0.8, "lr": "1e-2"}
    options |= {
        "schedule": "cosine",
        "epochs": 9,
        "holdout": 0.3,
        "scale": "center",
        "seed": 4,
        "start": "-1, 2",
    }
    for name, value in options.items():
        driver.set_option(name, value)
    assert np.array_equal(driver.run.path, gdviz.fit(**options).path)


def test_only_applicable_settings_are_visible(driver):
    driver.window.sidebar.more_button.setChecked(True)
    all_settings = {setting.name for optimizer in OPTIMIZERS.values() for setting in optimizer.settings}
    for name in ("plain", "momentum", "adam"):
        driver.set_option("optimizer", name)
        visible_settings = {
            setting_name
            for setting_name in all_settings
            if driver.window.sidebar.rows[setting_name].isVisible()
        }
        assert visible_settings == {setting.name for setting in OPTIMIZERS[name].settings}


@pytest.mark.parametrize(
    ("name", "text"), [("lr", "-1"), ("lr", "nan"), ("epochs", "1e30"), ("epochs", "40000000")]
)
def test_invalid_value_shows_error_and_keeps_last_run(driver, name, text):
    driver.set_option("method", "sgd")
    valid_run, row = driver.run, driver.window.sidebar.rows[name]
    driver.set_option(name, text)
    assert row.error_label.isVisible()
    assert row.label.text().lower() in row.error_label.text().lower()
    assert driver.run is valid_run
    driver.set_option(name, "")
    assert not row.error_label.isVisible()
    assert np.array_equal(driver.run.path, valid_run.path)


def test_typing_takes_effect_without_enter(driver):
    field = driver.window.sidebar.rows["lr"].editor
    driver.activate_window()
    field.setFocus()
    QTest.keyClicks(field, "1e-5")
    wait_until(lambda: driver.run.lr == 1e-5)
    assert field.text() == "1e-5"


def test_lr_slider_drag_crosses_limit_as_single_edit(driver):
    slider, initial_experiment = driver.window.sidebar.lr_controls.slider, driver.workspace.experiment
    QTest.mousePress(slider, LEFT_BUTTON, pos=QPoint(30, 5))
    QTest.mouseMove(slider, QPoint(slider.width() - 12, 5))
    QTest.mouseRelease(slider, LEFT_BUTTON, pos=QPoint(slider.width() - 12, 5))
    driver.wait_until_idle()
    assert driver.run.lr > driver.run.lr_limit
    assert driver.window.banner.status_label.text() == "Will diverge."
    driver.trigger_action("Undo")
    assert driver.workspace.experiment is initial_experiment


def test_optimal_lr_converges_faster_than_auto(driver):
    steps = driver.workspace.run_summary.score.steps
    QTest.mouseClick(driver.window.sidebar.lr_controls.fastest_button, LEFT_BUTTON)
    driver.wait_until_idle()
    assert driver.workspace.run_summary.score.steps < steps


def test_fix_button_fixes_diverged_run(driver):
    driver.trigger_action("Narrow valley")
    driver.set_option("lr", 0.01)
    banner = driver.window.banner
    assert "limit" in banner.message_label.text()
    QTest.mouseClick(banner.fix_button, LEFT_BUTTON)
    driver.wait_until_idle()
    assert banner.status_label.text() == "Will converge."
    assert driver.window.sidebar.summary.condition_label.text() == "condition number 1"


def test_edit_cancels_long_run(driver):
    driver.workspace.set_options({"rows": 20_000, "loss": "mae", "lr": 1e-6, "epochs": 4_000_000})
    wait_until(lambda: driver.workspace.is_up_to_date)
    assert not driver.workspace.results.is_complete
    driver.set_option("epochs", 3)
    assert driver.run.steps == 3


def test_runs_are_duplicated_renamed_hidden_and_removed(driver):
    run_list = driver.window.sidebar.runs_list
    driver.set_option("optimizer", "momentum")
    driver.trigger_action("Duplicate this run")
    driver.set_option("lr", 0.001)
    assert [series.run.config.optimizer.name for series in driver.workspace.scene.series_list] == [
        "momentum"
    ] * 2
    assert [series.run.lr == 0.001 for series in driver.workspace.scene.series_list] == [False, True]
    run_list.item(1).setText("<b>slow</b>")
    QTest.mouseClick(run_list.viewport(), LEFT_BUTTON, pos=QPoint(10, 10))
    driver.wait_until_idle()
    assert [
        series.name for series in driver.window.panel_grid.views["surface"].layer_cache.chart.series_list
    ] == ["<b>slow</b>"]
    driver.trigger_action("Remove")
    assert [run_config.name for run_config in driver.workspace.experiment.run_configs] == ["<b>slow</b>"]


def test_scoreboard_sorts_numerically_and_copies_as_table(driver):
    driver.trigger_action("Learning-rate sweep")
    driver.window.sidebar.runs_list.item(0).setText("=1+1")
    driver.wait_until_idle()
    grid = driver.window.panel_grid
    grid.scoreboard.table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    grid.copy_detail()
    header, *rows, note = (row.split("\t") for row in QApplication.clipboard().text().splitlines())
    steps = [row[header.index("Steps")] for row in rows]
    convergence_steps = sorted(
        summary.score.steps for summary in driver.workspace.results.summaries if summary.score.steps
    )
    assert steps == [*map(str, convergence_steps), *["–"] * (5 - len(convergence_steps))]
    assert "'=1+1" in [row[0] for row in rows]
    assert "moments" in note[0]


def test_step_explanation_copies_as_text(driver):
    driver.press_keys("Right")
    driver.trigger_action("Copy the numbers")
    assert QApplication.clipboard().text() == str(driver.run.explain(1))


def test_landscape_hides_data_panel_and_expands_surface(driver):
    panels, height = driver.window.panel_grid.panels, driver.window.panel_grid.panels["surface"].height()
    driver.select_value(driver.window.sidebar.source_picker, ("landscape", "himmelblau"))
    driver.wait_until_idle()
    assert not panels["data"].isVisible()
    assert panels["surface"].height() > 1.5 * height
    assert driver.run.config.start == LANDSCAPES["himmelblau"].start


def test_invalid_formula_shows_inline_error(driver):
    driver.trigger_action("Your formula")
    driver.set_option("formula", "x^2 + 2*y^2")
    driver.set_option("formula", "x + foo(y)")
    assert "foo" in driver.window.sidebar.rows["formula"].error_label.text()
    assert driver.run.objective.formula.text == "x^2 + 2*y^2"


def test_controls_have_accessible_names_and_tooltips(driver):
    driver.window.sidebar.more_button.setChecked(True)
    controls = [
        widget
        for widget_class in (QAbstractButton, QComboBox, QLineEdit, QSlider)
        for widget in driver.window.centralWidget().findChildren(widget_class)
    ]
    visible_controls = [widget for widget in controls if widget.isVisible()]
    assert len(visible_controls) > 40
    assert [widget for widget in visible_controls if not (widget.accessibleName() and widget.toolTip())] == []


def test_minimum_size_fits_720p(driver):
    driver.open_experiment(model="logistic", holdout=0.3, method="sgd", optimizer="qhadam", epochs=20_000)
    minimum_size = driver.window.minimumSizeHint()
    assert minimum_size.width() <= 1280
    assert minimum_size.height() <= 720


def test_shortcuts_are_unique(driver):
    keys = [key.toString() for action in driver.window.menus.actions.values() for key in action.shortcuts()]
    assert len(keys) == len(set(keys)) > 25


def test_uncommitted_text_does_not_override_fix_or_other_run(driver):
    window, field = driver.window, driver.window.sidebar.rows["lr"].editor

    def type_without_enter(text):
        driver.activate_window()
        field.setFocus()
        field.selectAll()
        QTest.keyClicks(field, text)

    def click_widget(widget, position):
        """Click `widget` via the window handle, as the platform does, so that the focus changes."""
        QTest.mouseClick(window.windowHandle(), LEFT_BUTTON, pos=widget.mapTo(window, position))
        driver.wait_until_idle()
        driver.press_keys("Space")
        driver.wait_until_idle()

    type_without_enter("5")
    wait_until(lambda: driver.workspace.fix)
    driver.wait_until_idle()
    click_widget(window.banner.fix_button, QPoint(9, 9))
    assert window.banner.status_label.text() == "Will converge."
    driver.trigger_action("Add a run")
    type_without_enter("0.0123")
    click_widget(window.sidebar.runs_list, QPoint(80, 10))
    assert [series.run.lr == 0.0123 for series in driver.workspace.scene.series_list] == [False, True]


def test_arrow_keys_change_segmented_control_only_with_focus(driver):
    driver.activate_window()
    driver.window.sidebar.rows["method"].editor.setFocus()
    for key, method in [("Right", "minibatch"), ("Right", "sgd"), ("Left", "minibatch"), ("Up", "batch")]:
        driver.press_keys(key)
        driver.wait_until_idle()
        assert (driver.workspace.get_value("method"), driver.step) == (method, 0)
    driver.window.panel_grid.views["surface"].setFocus()
    driver.trigger_action("Enlarge loss")  # hides the surface, which moves the focus
    driver.press_keys("Right")
    assert driver.step == 1


def test_presentation_mode_edits_lr_and_optimizer(driver):
    controls, initial_lr = driver.window.presentation, driver.run.lr
    driver.trigger_action("Present")
    QTest.mouseClick(controls.slider, LEFT_BUTTON, pos=QPoint(20, 5))
    driver.select_value(controls.optimizer_row.editor, "momentum")
    driver.wait_until_idle()
    assert controls.slider.isVisible() and controls.optimizer_row.isVisible()
    assert (driver.run.config.optimizer.name, driver.run.lr < initial_lr / 10) == ("momentum", True)
    assert float(controls.lr_readout.text()[1:].replace("−", "-")) == driver.run.lr


def test_stability_limit_is_hidden_with_answers(driver):
    lr_control = driver.window.sidebar.lr_controls
    image_with_limit = lr_control.slider.grab().toImage()
    driver.trigger_action("Minimum and best fit")
    assert (lr_control.limit_label.text(), lr_control.fastest_button.isVisible()) == ("", False)
    assert lr_control.slider.grab().toImage() != image_with_limit


def test_changing_data_cancels_run_rename(driver):
    run_list = driver.window.sidebar.runs_list
    run_list.rename_run()
    QTest.keyClicks(run_list.findChild(QLineEdit), "mine")
    driver.trigger_action("Outliers")
    assert not any(widget.isVisible() for widget in run_list.findChildren(QLineEdit))
    assert (driver.workspace.experiment.get_run_name(0), run_list.currentRow()) == ("Batch", 0)


def test_setting_lr_keeps_default_l1_optimizer(driver):
    for changes in ({"l1": 0.1}, {"lr": 0.01}):
        driver.workspace.set_options(changes)
        assert driver.workspace.get_value("optimizer") == "proximal"
