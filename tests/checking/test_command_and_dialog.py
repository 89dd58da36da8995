import json
import shlex

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QUrl
from PySide6.QtWidgets import QApplication

from gdviz.cli import main
from gdviz.data.from_arrays import convert_to_dataset
from tests.checking import students
from tests.gui.driver import Driver, wait_until

X, Y = np.array([1.0, 2, 4, 5, 7]), np.array([3.0, 4, 9, 12, 14])


def format_log(bug):
    steps = students.train_row_by_row(X, Y, 0.02, 30, (0, 0), bug)
    return "\n".join(f"epoch {i}: w = {w:.4f}, b = {b:.4f}, cost = 1.5" for i, (w, b) in enumerate(steps))


def test_check_command_reports_bug_and_reproducing_flags(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.c_[X, Y], delimiter=",", header="x,y", comments="")
    (tmp_path / "log.txt").write_text(format_log("sequential"))
    assert main(["check", "data.csv", "--steps", "log.txt", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["status"], result["mistake"], result["step"]) == ("mistake", "sequential", 1)
    main(["check", "data.csv", "--steps", "log.txt"])
    flags = shlex.split(capsys.readouterr().out.partition("repeat with")[2])
    main(["run", "data.csv", *flags, "--json"])
    assert json.loads(capsys.readouterr().out)["params"] == result["run"]["params"]
    assert main(["check", "data.csv"]) == main(["check", "data.csv", "--steps", "missing.txt"]) == 2


@pytest.fixture
def driver(qapp, tmp_path):
    window_driver = Driver(tmp_path)
    window_driver.open_experiment(convert_to_dataset(X, Y))
    window_driver.trigger_action("Check my steps…")
    yield window_driver
    window_driver.close()


def test_pasted_steps_are_compared_with_reference_run(driver):
    dialog = driver.window.dialogs.check_dialog
    QApplication.clipboard().setText(format_log("sequential"))
    dialog.steps_edit.paste()
    wait_until(dialog.show_runs_button.isEnabled)
    assert dialog.heading_label.text() == "Mistake: sequential"
    dialog.show_runs_button.click()
    driver.wait_until_idle()
    assert [series.name for series in driver.workspace.scene.series_list] == ["Correct", "Yours (sequential)"]
    assert (driver.run.config.bug.label, driver.step, dialog.isVisible()) == ("Sequential update", 1, False)


def test_dropped_file_shows_result_or_error(driver, tmp_path):
    dialog, mime_data = driver.window.dialogs.check_dialog, QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(tmp_path / "log.txt")])
    for text, heading in ((format_log(None), "Correct"), ("no numbers\nhere", "Cannot check")):
        (tmp_path / "log.txt").write_text(text)
        dialog.steps_edit.insertFromMimeData(mime_data)
        driver.wait_until_idle()
        assert (dialog.heading_label.text(), dialog.steps_edit.toPlainText()) == (heading, text)
        assert dialog.show_runs_button.isEnabled() == (heading == "Correct")
