import numpy as np

from gdviz.experiment.runs.run import Run
from gdviz.gui.state import computation
from tests.gui.driver import wait_until
from tests.gui.readouts import check_readouts

LONG_RUN_OPTIONS = {"rows": 20_000, "loss": "mae", "lr": 1e-6, "epochs": 4_000_000}


def test_banner_shows_forecast_until_last_step(driver):
    banner, diagnosis = driver.window.banner, driver.run.diagnosis
    for key, heading, message in [
        ("Right", "Will converge.", diagnosis.forecast),
        ("End", "Converged.", diagnosis.message),
        ("Left", "Will converge.", diagnosis.forecast),
    ]:
        driver.press_keys(key)
        assert (banner.status_label.text(), banner.message_label.text()) == (
            heading,
            message.replace("e-", "e−"),
        )


def test_presentation_mode_defers_diagnosis_without_layout_shift(driver):
    window = driver.window
    driver.trigger_action("Present")
    height = window.panel_grid.height()
    assert not window.banner.isVisible()
    driver.press_keys("End")
    driver.wait_until_idle()
    assert (window.banner.isVisible(), window.banner.status_label.text()) == (True, "Converged.")
    assert window.panel_grid.height() == height


def test_long_run_shows_total_and_can_stop_and_resume(driver):
    banner = driver.window.banner
    driver.workspace.set_options(LONG_RUN_OPTIONS)
    wait_until(lambda: banner.status_label.text() == "Training.")
    assert banner.message_label.text().endswith(" of 4,000,000 steps.")
    banner.action_button.click()
    stopped_run = driver.run
    assert (banner.status_label.text(), driver.workspace.worker.is_busy) == ("Stopped.", False)
    assert f"After {stopped_run.steps:,} of" in banner.message_label.text()
    banner.action_button.click()
    wait_until(lambda: driver.run is not stopped_run)
    assert driver.run.steps > stopped_run.steps


def test_edit_restarts_only_edited_run(driver, monkeypatch):
    driver.workspace.set_options(LONG_RUN_OPTIONS)
    driver.window.sidebar.runs_list.duplicate_run()
    wait_until(lambda: driver.workspace.is_up_to_date)
    started_indices = []
    monkeypatch.setattr(
        computation, "Run", lambda setup, index: started_indices.append(index) or Run(setup, index)
    )
    driver.workspace.set_options({"epochs": 5})
    wait_until(lambda: driver.workspace.is_up_to_date)
    assert started_indices == [1]
    long_run, short_run = (series.run for series in driver.workspace.scene.series_list)
    assert np.array_equal(long_run.params_at(5), short_run.params_at(5))


def test_presentation_mode_hides_diagnosis_of_empty_run(driver):
    driver.open_experiment(epochs=0)
    driver.trigger_action("Present")
    assert not driver.window.banner.isVisible()


def test_hyphen_becomes_minus_only_in_numbers(driver):
    banner = driver.window.banner
    driver.window.tasks.show_message("Wrote table-1 -2.png.")
    assert banner.message_label.text() == "Wrote table-1 -2.png."
    driver.open_experiment(formula="(x+1)^2 + y^2 - 5")
    driver.window.sidebar.runs_list.duplicate_run()
    driver.workspace.edit_experiment(lambda experiment: experiment.with_run_config(1, name="rate-2"))
    driver.wait_until_idle()
    assert banner.message_label.text().startswith("rate-2: ") and "−5" in banner.message_label.text()


def test_undo_restores_readouts_immediately(driver):
    driver.window.sidebar.runs_list.add_run()
    driver.set_option("lr", 0.01)
    driver.press_keys("Right")
    for _ in range(2):  # the second undo removes the selected run
        driver.workspace.undo()
        check_readouts(driver.window)
    driver.wait_until_idle()
    driver.workspace.set_options(LONG_RUN_OPTIONS)
    driver.workspace.stop_computation()
    driver.workspace.undo()
    assert driver.window.banner.status_label.text() == "Will converge."
