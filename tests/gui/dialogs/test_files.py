import time
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent, QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

from gdviz.experiment.documents.loader import open_document
from gdviz.gui.dialogs.table import TableDialog
from gdviz.utils.progress import report_progress
from gdviz.utils.resources import get_resource_path
from tests.gui.driver import LEFT_BUTTON, Driver, wait_until

TABLE_CSV = "<b>a</b>,b,c\n1,3,9\n2,5,7\n3,?,5\n4,9,3\n"
Button = QMessageBox.StandardButton


@pytest.fixture
def stub_dialogs(monkeypatch):
    """Stub the responses of file dialogs and message boxes, and record the questions asked."""
    questions = []

    def install_stubs(path="", button=Button.Cancel):
        for dialog in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, dialog, lambda *_: (str(path), ""))
        monkeypatch.setattr(QMessageBox, "exec", lambda box: questions.append(box.text()) or button)
        return questions

    return install_stubs


@pytest.fixture
def table_path(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE_CSV)
    return tmp_path / "table.csv"


def draw_point(driver):
    driver.window.panel_grid.draw_button.setChecked(True)
    driver.click_point("data", (2, 1))


def test_table_opens_and_column_change_updates_run(driver, table_path, stub_dialogs):
    stub_dialogs(table_path)
    driver.trigger_action("Open…")
    driver.set_option("x", "<b>a</b>")
    driver.set_option("y", "b")
    assert driver.run.params == pytest.approx((2, 1))
    assert driver.window.sidebar.summary.row_count_button.text() == "3 rows, 1 skipped"
    driver.set_option("y", "c")
    assert driver.run.params == pytest.approx((-2, 11))
    assert driver.window.files.get_recent_paths() == [table_path]


def test_table_dialog_shows_skip_reason(driver, table_path):
    driver.window.files.open_file(table_path)
    driver.wait_until_idle()
    driver.set_option("y", "b")
    driver.trigger_action("Show the rows")
    dialog = driver.window.findChild(TableDialog)
    dialog.only_skipped_checkbox.setChecked(True)
    table_model = dialog.view.model()
    assert (table_model.rowCount(), table_model.index(0, 0).data()) == (1, 4)
    assert "“?”" in table_model.index(0, 1).data()


def test_dropped_file_and_pasted_cells_load(driver, table_path):
    assert not any(view.viewport().acceptDrops() for view in driver.window.panel_grid.views.values())
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(table_path))])
    driver.window.dropEvent(
        QDropEvent(
            QPointF(), Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, Qt.KeyboardModifier.NoModifier
        )
    )
    driver.wait_until_idle()
    assert driver.workspace.experiment.source.path == table_path
    QApplication.clipboard().setText("size\tprice\n1,5\t3\n2,5\t5\n4,5\t9\n")
    driver.trigger_action("Paste cells")
    assert driver.run.params == pytest.approx((2, 0), abs=1e-7)


def test_sheet_selector_switches_data(driver, tmp_path):
    workbook = openpyxl.Workbook()
    for sheet, slope in ((workbook.active, 2), (workbook.create_sheet("steep"), 7)):
        for cells in [("u", "v"), *((x, slope * x) for x in (2, 5, 6))]:
            sheet.append(cells)
    workbook.save(tmp_path / "book.xlsx")
    driver.window.files.open_file(tmp_path / "book.xlsx")
    driver.wait_until_idle()
    driver.select_value(driver.window.sidebar.sheet_picker, "steep")
    driver.wait_until_idle()
    assert driver.run.params[0] == pytest.approx(7)


def test_invalid_file_keeps_current_experiment(driver, tmp_path):
    (tmp_path / "empty.csv").touch()
    initial_experiment = driver.workspace.experiment
    driver.window.files.open_file(tmp_path / "empty.csv")
    driver.wait_until_idle()
    assert "empty" in driver.window.banner.message_label.text()
    assert driver.workspace.experiment is initial_experiment


def test_ambiguous_file_is_resolved_by_inline_option(driver, tmp_path):
    (tmp_path / "dates.csv").write_text("day,y\n01/02/2020,1\n01/03/2020,2\n01/04/2020,3\n")
    driver.window.files.open_file(tmp_path / "dates.csv")
    driver.wait_until_idle()
    assert driver.window.sidebar.rows["dates"].error_label.isVisible()
    driver.set_option("dates", "month-first")
    assert driver.run.params[0] == pytest.approx(1)


def test_saved_experiment_restores_runs_playhead_and_view(driver, tmp_path, stub_dialogs):
    draw_point(driver)
    driver.trigger_action("Batch, mini-batch, SGD")
    driver.workspace.set_view(selected=2, align="rows")
    driver.playback.move_by(steps=7)
    paths, view = [series.run.path for series in driver.workspace.scene.series_list], driver.workspace.view
    stub_dialogs(tmp_path / "comparison")
    driver.trigger_action("Save")
    assert not driver.window.isWindowModified()
    driver.trigger_action("Rosenbrock")
    driver.window.files.open_file(tmp_path / "comparison.gdviz")
    driver.wait_until_idle()
    assert (driver.workspace.view, driver.step) == (view, 7)
    assert all(
        np.array_equal(series.run.path, path)
        for series, path in zip(driver.workspace.scene.series_list, paths, strict=True)
    )


def test_quit_without_unsaved_changes_does_not_prompt(driver, stub_dialogs):
    questions = stub_dialogs()
    driver.set_option("lr", 0.01)
    driver.workspace.set_options({"rows": 20_000, "loss": "mae", "epochs": 4_000_000})
    driver.press_keys("Ctrl+Q")
    assert not driver.window.isVisible()
    assert questions == []


def test_quit_prompts_for_drawn_points_in_history(driver, tmp_path, stub_dialogs):
    draw_point(driver)
    row_count = len(driver.workspace.scene.dataset)
    driver.trigger_action("Outliers")
    questions = stub_dialogs(button=Button.Cancel)
    driver.window.close()
    assert driver.window.isVisible()
    assert "points" in questions[0]
    stub_dialogs(tmp_path / "drawing.gdviz", Button.Save)
    driver.window.close()
    wait_until(lambda: not driver.window.isVisible())
    second_driver = Driver(tmp_path)
    second_driver.window.files.open_file(tmp_path / "drawing.gdviz")
    second_driver.wait_until_idle()
    assert len(second_driver.workspace.scene.dataset) == row_count
    second_driver.close()


def test_failed_save_keeps_window_open(driver, tmp_path, stub_dialogs):
    draw_point(driver)
    stub_dialogs(tmp_path / "missing" / "drawing.gdviz", Button.Save)
    driver.window.close()
    driver.wait_until_idle()
    assert driver.window.isVisible()
    assert "drawing.gdviz" in driver.window.banner.message_label.text()


def test_quit_prompts_for_modified_experiment(driver, tmp_path, stub_dialogs):
    questions = stub_dialogs(tmp_path / "mine.gdviz", Button.Discard)
    driver.trigger_action("Save")
    driver.set_option("lr", 0.01)
    driver.window.close()
    assert "mine.gdviz" in questions[0]
    assert not driver.window.isVisible()


def test_points_round_trip_through_csv(driver, tmp_path, stub_dialogs):
    draw_point(driver)
    dataset = driver.workspace.scene.dataset
    stub_dialogs(tmp_path / "points.csv")
    driver.trigger_action("Save the points as CSV…")
    assert np.array_equal(
        np.loadtxt(tmp_path / "points.csv", delimiter=",", skiprows=1).T, [dataset.x, dataset.y]
    )
    assert driver.workspace.history.get_unsaved_entries() == []


def test_export_dialog_previews_validates_and_writes(driver, tmp_path, stub_dialogs):
    driver.trigger_action("Export…")
    dialog = driver.window.dialogs.export_dialog
    assert not dialog.preview_label.pixmap().isNull()
    for name, text in (("size", "400x300"), ("zoom", "0")):
        dialog.rows[name].editor.selectAll()
        QTest.keyClicks(dialog.rows[name].editor, text)
    assert dialog.rows["zoom"].error_label.isVisible()
    assert not dialog.export_button.isEnabled()
    QTest.keyClicks(dialog.rows["zoom"].editor, "2")
    stub_dialogs(tmp_path / "slide.png")
    QTest.mouseClick(dialog.export_button, LEFT_BUTTON)
    driver.wait_until_idle()
    assert QImage(str(tmp_path / "slide.png")).size().toTuple() == (800, 600)


def test_canceled_animation_export_leaves_no_file(driver, tmp_path, stub_dialogs):
    output_directory = tmp_path / "animations"
    output_directory.mkdir()
    driver.trigger_action("Export…")
    dialog = driver.window.dialogs.export_dialog
    driver.select_value(dialog.format_picker, "mp4")
    stub_dialogs(output_directory / "animation.mp4")
    QTest.mouseClick(dialog.export_button, LEFT_BUTTON)
    wait_until(lambda: driver.window.banner.progress_bar.value() > 0)
    QTest.mouseClick(driver.window.banner.action_button, LEFT_BUTTON)
    driver.window.quit_controller.stop_workers()
    assert list(output_directory.iterdir()) == []


@pytest.mark.parametrize(
    ("button", "stays_open", "is_written"),
    [(Button.Cancel, True, True), (Button.Save, False, True), (Button.Discard, False, False)],
)
def test_quit_during_export_prompts(driver, stub_dialogs, button, stays_open, is_written):
    write_log, questions = [], stub_dialogs(button=button)

    def run_export():
        while not questions or button == Button.Discard:
            time.sleep(0.01)
            report_progress()
        write_log.append(True)

    driver.window.tasks.start_task("Writing…", run_export, lambda _: None)
    driver.window.close()
    driver.wait_until_idle()
    assert len(questions) == 1 and "export" in questions[0]
    assert (driver.window.isVisible(), bool(write_log)) == (stays_open, is_written)


def test_readouts_clear_when_data_changes(driver, tmp_path):
    sidebar = driver.window.sidebar
    (tmp_path / "constant.csv").write_text("x,y\n1,4\n1,5\n")
    for change_data, expected_text in (
        (lambda: driver.window.files.open_file(tmp_path / "constant.csv"), "2 rows"),
        (lambda: driver.trigger_action("Empty, to draw on"), "0 rows"),
    ):
        driver.open_experiment()
        sidebar.more_button.setChecked(True)
        assert sidebar.lr_controls.limit_label.text() and sidebar.summary.condition_label.text()
        change_data()
        driver.wait_until_idle()
        assert sidebar.summary.row_count_button.text() == expected_text
        assert sidebar.lr_controls.limit_label.text() == sidebar.summary.condition_label.text() == ""
        assert sidebar.rows["lr"].editor.placeholderText() == "auto"
        assert sidebar.rows["start"].editor.text() == ""
        assert driver.workspace.selected_series is None


def test_image_copies_to_clipboard(driver):
    driver.trigger_action("Copy the image")
    assert QApplication.clipboard().image().size().toTuple() == (1600, 900)


def test_theme_and_layout_persist(driver, tmp_path):
    driver.trigger_action("Dark")
    driver.window.panel_grid.setSizes([420, 572])
    driver.window.close()
    second_driver = Driver(tmp_path)
    assert second_driver.window.appearance.theme.name == "dark"
    assert second_driver.window.panel_grid.sizes()[0] == pytest.approx(420, abs=15)
    second_driver.close()


def test_presentation_mode_shows_only_plots_and_playback_bar(driver):
    window = driver.window
    driver.press_keys("F5")
    driver.wait_until_idle()
    assert window.isFullScreen()
    assert [widget.isVisible() for widget in (window.sidebar, window.menuBar(), window.playback_bar)] == [
        False,
        False,
        True,
    ]
    driver.press_keys("PgDown")
    assert driver.step == 1
    QTest.mouseClick(window.presentation.panel_buttons["loss"], LEFT_BUTTON)
    assert not window.panel_grid.panels["loss"].isVisible()
    driver.press_keys("Esc")
    assert not window.isFullScreen()
    assert all(panel.isVisible() for panel in window.panel_grid.panels.values())


def test_multi_table_file_shows_note(driver, tmp_path):
    (tmp_path / "two.csv").write_text("a,b\n1,2\n2,5\n\nc,d\n1,7\n2,9\n4,9\n5,12\n")
    driver.window.files.open_file(tmp_path / "two.csv")
    driver.wait_until_idle()
    assert driver.window.sidebar.note_label.isVisible()
    assert "2 tables" in driver.window.sidebar.note_label.text()


def test_save_after_invalid_edit_writes_correct_data(driver, tmp_path, stub_dialogs):
    draw_point(driver)
    row_count = len(driver.workspace.scene.dataset)
    stub_dialogs(tmp_path / "mine.gdviz", Button.Save)
    driver.trigger_action("Save")
    driver.workspace.set_options({"method": "sgd", "epochs": 10**7})
    driver.trigger_action("Himmelblau")
    driver.trigger_action("Undo")
    driver.trigger_action("Save")
    assert len(open_document(tmp_path / "mine.gdviz").experiment.source) == row_count


def test_discard_is_reverted_when_quit_is_canceled(driver, monkeypatch):
    draw_point(driver)
    driver.trigger_action("Outliers")
    draw_point(driver)
    answers = iter([Button.Discard, Button.Cancel])
    monkeypatch.setattr(QMessageBox, "exec", lambda _: next(answers))
    driver.window.close()
    answers = iter([Button.Discard, Button.Discard])
    driver.window.close()
    assert list(answers) == []
    assert not driver.window.isVisible()


def test_export_finishing_during_quit_prompt_closes_window(driver, monkeypatch):
    driver.window.tasks.start_task("Writing…", lambda: None, lambda _: None)
    monkeypatch.setattr(QMessageBox, "exec", lambda _: driver.wait_until_idle() or Button.Save)
    driver.window.close()
    assert not driver.window.isVisible()


def test_export_is_disabled_for_incomplete_run(driver):
    driver.workspace.set_options({"rows": 20_000, "loss": "mae", "lr": 1e-6, "epochs": 4_000_000})
    wait_until(lambda: driver.workspace.is_up_to_date)
    driver.window.dialogs.show_export()
    assert not driver.window.dialogs.export_dialog.export_button.isEnabled()
    driver.workspace.set_options({"epochs": 2})
    driver.wait_until_idle()
    assert driver.window.dialogs.export_dialog.export_button.isEnabled()


def test_text_only_file_keeps_current_experiment(driver, tmp_path):
    (tmp_path / "names.csv").write_text("name,town\nAda,Oslo\nBo,Rome\nCy,Bern\n")
    initial_experiment = driver.workspace.experiment
    driver.window.files.open_file(tmp_path / "names.csv")
    driver.wait_until_idle()
    assert driver.window.banner.status_label.text() == "Problem:"
    assert driver.workspace.experiment is initial_experiment


def test_presentation_mode_shows_legend_and_errors(driver, tmp_path):
    driver.trigger_action("Add a run")
    driver.trigger_action("Present")
    assert (driver.window.legend.isVisible(), driver.window.banner.isVisible()) == (True, False)
    driver.window.files.open_file(tmp_path / "absent.csv")
    driver.wait_until_idle()
    assert driver.window.banner.isVisible()


def test_binary_label_table_opens_as_logistic(driver, tmp_path):
    (tmp_path / "exam.csv").write_text("hours,passed\n1,no\n2,no\n3,yes\n4,no\n5,yes\n6,yes\n")
    driver.window.files.open_file(tmp_path / "exam.csv")
    driver.wait_until_idle()
    assert driver.workspace.scene.dataset.classes == ("no", "yes")
    assert driver.run.status == "converged"


def test_lesson_opens_through_file_open(driver):
    driver.window.files.open_file(min(Path(get_resource_path("lessons")).rglob("*.toml")))
    driver.wait_until_idle()
    assert driver.window.lessons.controller.lesson and driver.workspace.error is None


INVALID_OPTIONS = {"method": "sgd", "epochs": 10**7}


def test_save_includes_edits_made_while_options_are_invalid(driver, tmp_path, stub_dialogs):
    driver.workspace.set_options(INVALID_OPTIONS)
    driver.trigger_action("Add a run")
    driver.workspace.set_options({"lr": 0.0123})
    driver.wait_until_idle()
    expected, error = driver.workspace.experiment, driver.workspace.error
    stub_dialogs(tmp_path / "invalid.gdviz")
    driver.trigger_action("Save")
    assert open_document(tmp_path / "invalid.gdviz").experiment == expected
    assert not driver.window.isWindowModified()
    assert driver.window.banner.message_label.text() == "Saved invalid.gdviz."
    assert driver.workspace.error is error is not None


def test_saving_invalid_run_on_quit_closes_window(driver, tmp_path, stub_dialogs):
    draw_point(driver)
    driver.workspace.set_options(INVALID_OPTIONS)
    driver.wait_until_idle()
    stub_dialogs(tmp_path / "invalid.gdviz", Button.Save)
    driver.window.close()
    wait_until(lambda: not driver.window.isVisible(), 20)
    assert open_document(tmp_path / "invalid.gdviz").experiment.get_value("epochs") == 10**7


def test_exported_experiment_includes_invalid_edits(driver, tmp_path, stub_dialogs):
    driver.workspace.set_options(INVALID_OPTIONS)
    driver.trigger_action("Export…")
    dialog = driver.window.dialogs.export_dialog
    driver.select_value(dialog.format_picker, "gdviz")
    stub_dialogs(tmp_path / "invalid.gdviz")
    dialog.export_button.click()
    driver.wait_until_idle()
    assert open_document(tmp_path / "invalid.gdviz").experiment == driver.workspace.experiment


@pytest.mark.parametrize("output_name", ["table.csv", "table", "link.csv"])
def test_source_table_is_not_overwritten_after_point_edit(driver, table_path, stub_dialogs, output_name):
    (table_path.parent / "link.csv").hardlink_to(table_path)
    driver.window.files.open_file(table_path)
    driver.wait_until_idle()
    stub_dialogs(table_path.parent / output_name, Button.Yes)
    driver.workspace.set_points(driver.workspace.scene.dataset)
    dialog = driver.window.dialogs.export_dialog
    for action in ("Undo", "Redo"):
        driver.trigger_action(action)
        driver.trigger_action("Save the points as CSV…")
        assert output_name in str(driver.workspace.error)
        driver.trigger_action("Export…")
        driver.select_value(dialog.format_picker, "csv")
        dialog.export_button.click()
        driver.wait_until_idle()
        dialog.close()
        assert table_path.read_text() == TABLE_CSV


@pytest.mark.parametrize(
    ("button", "expected_lrs"),
    [
        (Button.Cancel, {"shared": 0.02}),
        (Button.Discard, {"shared": 0.01}),
        (Button.Save, {"shared": 0.02, "copy": 0.01}),
    ],
)
def test_save_prompts_on_external_modification(driver, tmp_path, stub_dialogs, button, expected_lrs):
    stub_dialogs(tmp_path / "shared.gdviz")
    driver.trigger_action("Save")
    second_driver = Driver(tmp_path)
    second_driver.window.files.open_file(tmp_path / "shared.gdviz")
    second_driver.wait_until_idle()
    second_driver.workspace.set_options({"lr": 0.02})
    second_driver.trigger_action("Save")
    second_driver.close()
    questions = stub_dialogs(tmp_path / "copy.gdviz", button)
    driver.workspace.set_options({"lr": 0.01})
    driver.trigger_action("Save")
    assert len(questions) == 1 and "shared.gdviz was changed" in questions[0]
    lrs = {path.stem: open_document(path).experiment.get_value("lr") for path in tmp_path.glob("*.gdviz")}
    assert lrs == expected_lrs
    assert driver.window.isWindowModified() == (button == Button.Cancel)


def test_resaved_touched_or_deleted_file_is_not_conflict(driver, tmp_path, stub_dialogs):
    path = tmp_path / "own.gdviz"
    questions = stub_dialogs(path)
    driver.trigger_action("Save")
    for modify_file, lrs in ((path.touch, (0.01, 0.02)), (path.unlink, (0.03, 0.04))):
        modify_file()
        for lr in lrs:  # the second is queued behind the first
            driver.workspace.set_options({"lr": lr})
            driver.window.files.save_document()
        driver.wait_until_idle()
        assert open_document(path).experiment.get_value("lr") == lrs[-1]
    assert questions == []
