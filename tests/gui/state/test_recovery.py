import errno
import json
import os

import pytest
from PySide6.QtWidgets import QApplication, QMessageBox

from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import Experiment
from gdviz.gui.state.history import HistoryEntry
from gdviz.gui.state.recovery_copy import RecoveryCopy
from tests.gui.driver import Driver, wait_until
from tests.objectives.test_custom_objective import LeastSquaresObjective


def list_recovery_files(directory):
    return list(directory.glob("recovery/*.json"))


@pytest.fixture
def simulate_crash(qapp, tmp_path):
    """Yield a function that edits in a window, simulates a crash and returns a new window's driver."""
    drivers = []

    def crash_and_relaunch(apply_edits, file_count=1):
        crashed_driver = Driver(tmp_path)
        crashed_driver.open_experiment()
        apply_edits(crashed_driver)
        wait_until(
            lambda: (
                len(list_recovery_files(tmp_path)) == file_count
                and not crashed_driver.window.recovery._timer.isActive()
            )
        )
        crashed_driver.wait_until_idle()
        crashed_driver.close()
        for copy in crashed_driver.window.recovery._copies.values():
            copy.unlock()  # as process exit would
        drivers.append(Driver(tmp_path))
        drivers[-1].open_experiment()
        return drivers[-1]

    yield crash_and_relaunch
    for driver in drivers:
        driver.close()


def restore_session(driver):
    driver.window.recovery_banner.restore_button.click()
    driver.wait_until_idle()


@pytest.mark.parametrize("file_state", ["unchanged", "changed", "deleted"])
def test_recovery_restores_columns_and_runs(simulate_crash, tmp_path, file_state):
    (tmp_path / "table.csv").write_text("a,b,c\n1,3,9\n2,5,7\n4,9,3\n")

    def apply_edits(driver):
        driver.window.files.open_file(tmp_path / "table.csv")
        driver.wait_until_idle()
        driver.workspace.set_options({"x": "b", "y": "a"})
        driver.trigger_action("Add a run")
        driver.set_option("optimizer", "adam")
        if file_state == "changed":
            (tmp_path / "table.csv").write_text("a,b,c\n7,3,9\n2,5,7\n4,9,3\n")
        elif file_state == "deleted":
            (tmp_path / "table.csv").unlink()

    restore_session(driver := simulate_crash(apply_edits))
    assert ("changed or removed" in driver.window.tasks.result_message) == (file_state != "unchanged")
    assert driver.workspace.experiment.table.columns == ("a", "b", "c")
    assert (driver.run.run_index, driver.run.config.optimizer.name) == (1, "adam")
    assert driver.workspace.scene.series_list[0].run.params == pytest.approx((0.5, -0.5))
    assert not driver.window.recovery_banner.isVisible()


def test_drawn_points_in_history_are_recoverable_and_discardable(simulate_crash, tmp_path):
    def apply_edits(driver):
        driver.workspace.set_points(driver.workspace.scene.dataset)
        driver.trigger_action("Himmelblau")
        driver.set_option("lr", 0.002)

    driver = simulate_crash(apply_edits, file_count=2)
    assert "1 more" in driver.window.recovery_banner.message_label.text()
    driver.window.recovery_banner.discard_button.click()
    assert len(list_recovery_files(tmp_path)) == 1
    restore_session(driver)
    assert driver.workspace.history.current.is_edited


def test_corrupted_recovery_file_shows_error(simulate_crash, tmp_path):
    driver = simulate_crash(lambda driver: driver.set_option("lr", 0.002))
    list_recovery_files(tmp_path)[0].write_text('{"view": 3')
    restore_session(driver)
    assert "cannot be restored" in driver.window.banner.message_label.text()


def test_recovery_skips_files_of_running_window(driver, tmp_path):
    driver.set_option("lr", 0.002)
    wait_until(lambda: list_recovery_files(tmp_path))
    second_driver = Driver(tmp_path)
    assert not second_driver.window.recovery_banner.isVisible()
    second_driver.close()
    driver.trigger_action("Undo")
    wait_until(lambda: not list_recovery_files(tmp_path))


PASTED_CELLS = "size\tprice\tage\n1,5\t3\t7\n2,5\t5\t1\n4,5\t9\t2\n"


@pytest.fixture
def launch_driver(qapp, tmp_path):
    """Return a function that quits the previous window, if any, and opens another with the given options."""
    drivers = []

    def launch_window(**options):
        if drivers:
            assert drivers[0].window.close()
            drivers.pop().close()
        drivers.append(Driver(tmp_path))
        drivers[0].open_experiment(**options)
        return drivers[0]

    yield launch_window
    drivers[0].close()


def paste_cells(driver):
    QApplication.clipboard().setText(PASTED_CELLS)
    driver.trigger_action("Paste cells")


def simulate_full_disk(monkeypatch):
    def raise_no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_no_space)


def test_pasted_cells_reopen_with_all_columns(launch_driver):
    paste_cells(launch_driver())
    for _ in range(2):
        driver = launch_driver()
        assert driver.workspace.experiment.table.columns == ("size", "price", "age")
        assert driver.workspace.experiment.table.get_cell(2, 0) == "4,5"
        assert not driver.window.recovery_banner.isVisible()


def test_multiple_runs_reopen_until_removed(launch_driver, tmp_path):
    driver = launch_driver()
    driver.trigger_action("Add a run")
    driver.set_option("lr", 0.002)
    driver.trigger_action("Outliers")
    driver.playback.move_by(steps=3)
    expected = driver.workspace.experiment, driver.workspace.view, 3
    driver = launch_driver()
    assert (driver.workspace.experiment, driver.workspace.view, driver.step) == expected
    assert not driver.window.recovery_banner.isVisible()
    driver.workspace.edit_experiment(
        lambda experiment: experiment.with_run_configs(experiment.run_configs[:1])
    )
    assert launch_driver().workspace.experiment == Experiment()
    assert list(tmp_path.glob("recovery/*")) == []


def test_launch_with_options_skips_and_keeps_last_session(launch_driver):
    paste_cells(launch_driver())
    driver = launch_driver(lr=0.01)
    assert driver.workspace.experiment.table is None
    assert driver.window.recovery_banner.isVisible()
    assert launch_driver().workspace.experiment.table.name == "Pasted cells"


def test_earlier_project_is_recoverable_after_quit(launch_driver, tmp_path):
    driver = launch_driver()
    paste_cells(driver)
    driver.open_experiment()
    driver.trigger_action("Add a run")
    driver.open_experiment()
    driver = launch_driver()
    assert driver.workspace.experiment == Experiment()
    assert "1 more" in driver.window.recovery_banner.message_label.text()
    for _ in range(2):
        driver.window.recovery_banner.discard_button.click()
    assert list(tmp_path.glob("recovery/*")) == []


def test_corrupted_last_session_is_reported_and_kept(launch_driver, tmp_path):
    driver = launch_driver()
    paste_cells(driver)
    driver.window.close()
    next(tmp_path.glob("recovery/*.table")).write_text(PASTED_CELLS[:-8])
    driver = launch_driver()
    assert "cannot be restored" in driver.window.tasks.result_message
    assert driver.workspace.error is None and driver.window.recovery_banner.isVisible()


def test_full_disk_is_reported_until_write_succeeds(driver, monkeypatch):
    banner = driver.window.recovery_banner
    with monkeypatch.context() as patch:
        simulate_full_disk(patch)
        driver.set_option("lr", 0.002)
        wait_until(banner.isVisible, 20)
    assert "no space left on device" in banner.message_label.text()
    driver.set_option("lr", 0.003)
    wait_until(banner.isHidden, 20)


def test_quit_prompts_when_autosave_fails(driver, monkeypatch):
    questions = []
    cancel = QMessageBox.StandardButton.Cancel
    monkeypatch.setattr(QMessageBox, "exec", lambda box: questions.append(box.text()) or cancel)
    simulate_full_disk(monkeypatch)
    paste_cells(driver)
    assert not driver.window.close()
    assert "no space left on device" in questions[0]


def test_restored_points_protect_source_table(simulate_crash, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,3\n2,5\n4,8\n")

    def edit_points(driver):
        driver.window.files.open_file(tmp_path / "table.csv")
        driver.wait_until_idle()
        driver.workspace.set_points(driver.workspace.scene.dataset)

    restore_session(driver := simulate_crash(edit_points))
    assert driver.workspace.history.current.project.source_path == tmp_path / "table.csv"


@pytest.mark.skipif(os.name == "nt", reason="Windows does not allow writing to a held lock file")
@pytest.mark.parametrize("is_owner_alive", [False, True])
def test_recovery_lock_from_other_host_is_released_after_owner_exits(qapp, tmp_path, is_owner_alive):
    owner = RecoveryCopy(tmp_path / "copy.json")
    owner.write(Document(), HistoryEntry(Experiment()))
    if not is_owner_alive:
        owner.unlock()
    lock_path = tmp_path / "copy.lock"
    lock_path.write_text("4242\npython\nother-host\nother-machine-id\nother-boot-id\n")
    modified_time = lock_path.stat().st_mtime - 1
    os.utime(lock_path, (modified_time, modified_time))
    assert RecoveryCopy(owner.path).try_lock() != is_owner_alive


def test_version_2_recovery_file_loads(qapp, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,3\n2,5\n4,8\n")
    stored = {"options": {"x": "b", "y": "a"}, "view": {}, "playhead": 0, "saved_as": None, "is_drawn": False}
    stored["table"] = {"path": str(tmp_path / "table.csv"), "sheet": None}
    (tmp_path / "old.0.json").write_text(json.dumps(stored))
    experiment = RecoveryCopy(tmp_path / "old.0.json").read()[0].experiment
    assert (len(experiment.table), experiment.get_value("y")) == (3, "a")


def test_lesson_runs_are_kept_on_quit_only_after_adding_run(driver):
    controller = driver.window.lessons.controller
    comparison_lessons = (
        lesson for lesson in controller.course if lesson.example.document.experiment.run_configs[1:]
    )
    controller.start_lesson(next(comparison_lessons))
    driver.workspace.set_options({"lr": 0.001})
    assert not driver.workspace.history.current.is_kept_on_quit
    driver.window.sidebar.runs_list.add_run()
    assert driver.workspace.history.current.is_kept_on_quit


def test_runs_of_custom_objective_are_not_reopened_on_other_data(launch_driver, tmp_path):
    driver = launch_driver()
    driver.workspace.open_document(Document(Experiment(objective=LeastSquaresObjective())))
    driver.trigger_action("Add a run")
    assert launch_driver().workspace.experiment == Experiment()
    assert list_recovery_files(tmp_path) == []
