from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.runs.comparison import compare_optimizers
from tests.gui.driver import LEFT_BUTTON, wait_until


def test_inspector_selects_weight_and_row(driver):
    driver.open_experiment(view=View(detail_tab="step"), sample="xor", layers=(2,), lr=0.1, epochs=1)
    grid = driver.window.panel_grid
    for field, is_next in (("weight", 0), ("row", 1)):
        QTest.mouseClick(grid.inspector.buttons[field, is_next], LEFT_BUTTON)
        driver.wait_until_idle()
    assert (driver.workspace.view.weight, driver.workspace.view.row) == (8, 1)
    grid.copy_detail()
    row = driver.run.explain(0).batch().row_numbers[1]
    assert QApplication.clipboard().text().startswith(f"The bias of the output, on row {row}\n")


def test_scoreboard_hides_columns_instead_of_clipping(driver):
    driver.open_experiment(holdout=0.3)
    driver.workspace.open_document(Document(compare_optimizers(driver.run), View(detail_tab="scoreboard")))
    driver.wait_until_idle()
    scoreboard = driver.window.panel_grid.scoreboard
    table = scoreboard.table
    titles = [table.horizontalHeaderItem(column).text() for column in range(table.columnCount())]
    assert table.horizontalHeader().length() <= table.viewport().width()
    assert not table.isColumnHidden(titles.index("Train loss")) and table.isColumnHidden(
        titles.index("Distance")
    )
    assert "Distance" in scoreboard.to_tsv()
    driver.window.panel_grid.toggle_maximized("detail")
    driver.wait_until_idle()
    assert not any(map(table.isColumnHidden, range(table.columnCount())))


def test_six_runs_fit_scoreboard_after_presentation_mode(driver):
    table = driver.window.panel_grid.scoreboard.table
    driver.trigger_action("The main optimizers")
    initial_size = table.horizontalHeader().length(), table.verticalHeader().length()
    assert initial_size[1] <= table.viewport().height()
    for _ in range(2):
        driver.trigger_action("Present")
    assert (table.horizontalHeader().length(), table.verticalHeader().length()) == initial_size


def test_scoreboard_clears_during_long_computation(driver):
    driver.open_experiment(view=View(detail_tab="scoreboard"))
    table = driver.window.panel_grid.scoreboard.table
    assert table.rowCount() == 1
    driver.workspace.set_options({"rows": 20_000, "loss": "mae", "lr": 1e-6, "epochs": 4_000_000})
    wait_until(lambda: driver.workspace.is_up_to_date and table.rowCount() == 0)
    assert not driver.workspace.results.is_complete


def test_copy_is_disabled_when_inspector_is_hidden(driver):
    action = driver.window.menus.actions["Copy the numbers"]
    assert action.isEnabled()
    driver.window.panel_grid.show_plot("slices")
    assert not action.isEnabled() and not driver.window.panel_grid.inspector.to_text()
