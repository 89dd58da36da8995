"""The window's display while the worker is blocked, for example by compilation."""

import threading

import pytest

from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.setup import Setup
from tests.gui.driver import Driver, wait_until
from tests.gui.readouts import check_readouts


@pytest.fixture
def worker_release(driver, monkeypatch):
    """Block every computation until the returned event is set."""
    release, create_setup = threading.Event(), Setup.from_experiment
    monkeypatch.setattr(
        Setup, "from_experiment", lambda *arguments: release.wait(60) and create_setup(*arguments)
    )
    driver.workspace._wait_timer.setInterval(0)
    yield release
    driver.workspace.stop_computation()
    release.set()


def get_overlay_messages(driver):
    panels = driver.window.panel_grid.panels.items()
    return {
        panel: panel_widget.overlay.message.text()
        for panel, panel_widget in panels
        if panel_widget.overlay.isVisible()
    }


def test_stale_plots_show_overlay_until_new_run_arrives(driver, worker_release):
    driver.workspace.set_options({"optimizer": "momentum"})
    assert get_overlay_messages(driver) == {}
    wait_until(lambda: driver.workspace.is_waiting)
    expected = dict.fromkeys(driver.window.panel_grid.panels, "Outdated: preparing the run…")
    assert get_overlay_messages(driver) == expected
    assert "Momentum" in driver.window.banner.message_label.text()
    assert driver.window.sidebar.lr_controls.limit_label.text() == ""
    check_readouts(driver.window)
    worker_release.set()
    driver.wait_until_idle()
    assert get_overlay_messages(driver) == {}
    assert driver.window.sidebar.lr_controls.limit_label.text()


@pytest.mark.parametrize("final_action", ["undo", "error"])
def test_overlay_clears_on_undo_or_error(driver, worker_release, final_action):
    driver.workspace.set_options({"method": "sgd", "epochs": 10**7})
    wait_until(lambda: driver.workspace.is_waiting)
    if final_action == "undo":
        driver.workspace.undo()
    else:
        worker_release.set()
        wait_until(lambda: driver.workspace.error)
    assert get_overlay_messages(driver) == {}


def test_sample_shows_data_and_loss_before_run(driver, worker_release):
    workspace = driver.workspace
    for name in sorted(SAMPLES.keys() - {"large"}):
        workspace.set_options({"sample": name})
        loss_row = driver.window.sidebar.rows["loss"]
        assert loss_row.isHidden() or (loss_row.editor.value == "log") == bool(SAMPLES[name].classes)
        wait_until(lambda: workspace.scene.experiment is workspace.experiment)
        driver.window.repaint()
        assert (
            len(driver.window.panel_grid.views["data"].layer_cache.chart.dataset) == SAMPLES[name].row_count
        )
        assert get_overlay_messages(driver) == dict.fromkeys(
            ("surface", "loss", "detail"), "Preparing the run…"
        )
        assert not workspace.is_up_to_date
        check_readouts(driver.window)
    driver.window.banner.action_button.click()
    assert get_overlay_messages(driver)["loss"] == "Stopped"


def test_result_within_delay_shows_no_overlay(driver):
    driver.workspace._wait_timer.setInterval(60_000)  # independent of the machine's load
    states = []
    driver.workspace.scene_changed.connect(lambda: states.append(driver.workspace.is_waiting))
    driver.trigger_action("Outliers")
    assert states and not any(states)
    assert not driver.workspace._wait_timer.isActive()


def test_empty_panels_show_overlay_during_first_load(qapp, tmp_path):
    driver = Driver(tmp_path)
    wait_until(lambda: driver.workspace.is_waiting, 20)
    driver.wait_until_idle()
    assert get_overlay_messages(driver) == dict.fromkeys(
        driver.window.panel_grid.panels, "Preparing the run…"
    )
    assert driver.workspace.scene is None
    driver.close()
