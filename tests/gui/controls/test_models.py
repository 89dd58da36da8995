"""Controls that depend on the model or its data."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

import gdviz
from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import Experiment
from gdviz.plots.fit.chart import format_percent
from tests.gui.driver import LEFT_BUTTON
from tests.objectives.test_custom_objective import LeastSquaresObjective

HOMES_CSV = """area,rooms,twice,town,price
50,2,4,Old Town,130
70,2,4,Bay,150
80,3,6,Old Town,195
100,4,8,Bay,220
120,3,6,Bay,255
90,5,10,Old Town,225
"""


def get_visible_rows(driver):
    return {name for name, row in driver.window.sidebar.rows.items() if row.isVisible()}


def get_readouts(driver):
    visible_readouts = (
        readout for readout in driver.window.playback_bar.readouts.values() if readout.isVisible()
    )
    return {readout.name_label.text(): readout.readout.text() for readout in visible_readouts}


@pytest.fixture
def homes_driver(driver, tmp_path):
    (tmp_path / "homes.csv").write_text(HOMES_CSV)
    driver.window.files.open_file(tmp_path / "homes.csv")
    driver.wait_until_idle()
    driver.set_option("y", "price")
    driver.set_option("x", "area")
    return driver


def test_default_window_shows_only_applicable_controls(driver):
    expected_rows = {"holdout", "scale", "model", "loss", "method", "optimizer", "lr", "schedule", "epochs"}
    assert get_visible_rows(driver) == expected_rows
    assert list(get_readouts(driver)) == ["slope", "intercept", "train loss"]


def test_every_option_row_is_in_sidebar(driver):
    assert all(row.window() is driver.window for row in driver.window.sidebar.rows.values())


def click_in_list(driver, picker, index, x):
    box = picker.view().visualRect(picker.model().index(index, 0))
    position = QPoint(x, box.center().y())
    driver.hover_pixel(picker.view().viewport(), position)
    QTest.mouseClick(picker.view().viewport(), LEFT_BUTTON, pos=position)
    driver.wait_until_idle()


def test_checkbox_adds_column_and_name_click_selects_single_column(homes_driver):
    picker, summary = homes_driver.window.sidebar.rows["x"].editor, homes_driver.window.sidebar.summary
    picker.showPopup()
    click_in_list(homes_driver, picker, 1, x=12)
    assert (homes_driver.run.objective.feature_names, picker.get_display_text()) == (
        ("area", "rooms"),
        "area, rooms",
    )
    click_in_list(homes_driver, picker, 2, x=12)
    assert QApplication.activePopupWidget() and "twice" in summary.notes_label.text()
    assert (summary.shape_label.text(), homes_driver.window.sidebar.parameter_count_label.text()) == (
        "· 3 features",
        "4 parameters",
    )
    click_in_list(homes_driver, picker, 1, x=80)
    assert homes_driver.run.objective.feature_names == ("rooms",)
    assert not QApplication.activePopupWidget() and not summary.notes_label.isVisible()


def test_predictor_accepts_numeric_and_categorical_inputs(homes_driver):
    homes_driver.window.sidebar.rows["x"].editor.value_selected.emit(("area", "town"))
    homes_driver.wait_until_idle()
    homes_driver.press_keys("End")
    predictor = homes_driver.window.playback_bar.predictor
    assert predictor.input_field.placeholderText() == "area, town"
    for text, expected_text in [("60", "2 values?"), ("60, Hill", "a label?"), ("big, Bay", "a number?")]:
        homes_driver.enter_text(predictor.input_field, text)
        assert predictor.prediction_readout.text() == expected_text
    homes_driver.enter_text(predictor.input_field, "60,5; old town")
    rows = [(50, 1, 1), (70, 0, 1), (80, 1, 1), (100, 0, 1), (120, 0, 1), (90, 1, 1)]
    coefficients = np.linalg.lstsq(rows, [130, 150, 195, 220, 255, 225])[0]
    assert float(predictor.prediction_readout.text()[1:]) == pytest.approx(coefficients @ (60.5, 1, 1), 1e-5)
    homes_driver.set_option("x", "rooms")
    assert predictor.input_field.text() == predictor.prediction_readout.text() == ""


def test_degree_slider_drag_updates_live_as_single_edit(driver):
    driver.set_option("model", "polynomial")
    initial_experiment = driver.workspace.experiment
    slider = driver.window.sidebar.degree_row.slider
    degrees = []
    QTest.mousePress(slider, LEFT_BUTTON, pos=QPoint(0, 5))
    for x in (0, slider.width() // 2, slider.width()):
        QTest.mouseMove(slider, QPoint(x, 5))
        driver.wait_until_idle()
        degrees.append(driver.run.objective.degree)
        assert slider.isVisible()
    QTest.mouseRelease(slider, LEFT_BUTTON)
    assert degrees == [1, 8, 15]
    assert driver.window.sidebar.rows["scale"].editor.value == driver.run.objective.scale
    driver.trigger_action("Undo")
    assert driver.workspace.experiment is initial_experiment
    driver.set_option("model", "line")
    assert driver.run.objective.is_straight_line


def test_advanced_controls_match_api_keywords(driver):
    options = {"intercept": "no", "clip": 0.5, "scale": "features", "lr": 0.1, "epochs": 7}
    for name, value in options.items():
        driver.set_option(name, value)
    assert driver.run.params == gdviz.fit(**options).params
    assert list(get_readouts(driver))[:2] == ["slope", "train loss"]


def test_line_search_hides_lr_and_rejects_sgd_inline(driver):
    sidebar = driver.window.sidebar
    driver.set_option("optimizer", "line-search")
    assert "lr" not in get_visible_rows(driver) and not sidebar.lr_controls.isVisible()
    driver.set_option("method", "sgd")
    assert (
        sidebar.rows["method"].error_label.isVisible()
        and "full batch" in sidebar.rows["method"].error_label.text()
    )


def test_classifier_shows_accuracies_and_predicted_class(driver):
    driver.open_experiment(sample="three-classes", holdout=0.3, epochs=30)
    driver.press_keys("End")
    driver.wait_until_idle()
    summary, predictor = driver.run.summary(), driver.window.playback_bar.predictor
    assert list(get_readouts(driver)) == ["train loss", "test loss", "train accuracy", "test accuracy"]
    assert get_readouts(driver)["test accuracy"] == format_percent(summary["test_score"])
    driver.enter_text(predictor.input_field, "6, 2")
    assert predictor.prediction_readout.text() == f"→ p(B) {driver.run.predict([6, 2])[1]:.3f}"


def test_formula_labels_use_steps_not_epochs(driver):
    driver.trigger_action("Your formula")
    assert driver.window.sidebar.rows["epochs"].label.text() == "Steps"
    text_widgets = [
        widget
        for widget in driver.window.findChildren(QWidget)
        if widget.isVisible() and hasattr(widget, "text")
    ]
    assert [widget.text() for widget in text_widgets if "epoch" in widget.text().lower()] == []
    row = driver.window.sidebar.rows["epochs"]
    driver.enter_text(row.editor, "-3")
    assert row.error_label.text().startswith("Steps must be")


def test_guessed_encoding_is_shown_and_override_keeps_runs(driver, tmp_path):
    (tmp_path / "old.csv").write_bytes("рост,вес,год\n1,3,7\n2,5,7\n4,9,8\n5,-1,9\n".encode("koi8-r"))
    driver.window.files.open_file(tmp_path / "old.csv")
    driver.wait_until_idle()
    table, sidebar = driver.workspace.experiment.table, driver.window.sidebar
    assert table.guessed_encoding in sidebar.note_label.text() and "encoding" in get_visible_rows(driver)
    driver.workspace.set_options({"x": table.columns[:1], "y": table.columns[1], "optimizer": "momentum"})
    driver.set_option("missing", "-1")
    driver.set_option("encoding", "koi8-r")
    dataset = driver.workspace.scene.dataset
    assert (dataset.x_name, dataset.y_name, len(dataset)) == ("рост", "вес", 3)
    assert (driver.run.config.optimizer.name, sidebar.note_label.isVisible()) == ("momentum", False)


def test_custom_objective_has_own_source_entry(driver):
    driver.workspace.open_document(Document(Experiment(objective=LeastSquaresObjective())))
    driver.wait_until_idle()
    picker = driver.window.sidebar.source_picker
    assert picker.currentText() == "Your objective"
    assert "formula" not in get_visible_rows(driver)
    driver.trigger_action("Your formula")
    assert (picker.currentText(), picker.findText("Your objective")) == ("Your formula", -1)
    assert driver.run.objective.formula.text == driver.workspace.get_value("formula")
    driver.trigger_action("Undo")
    assert picker.currentText() == "Your objective"
