import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest

import gdviz
from tests.gui.driver import LEFT_BUTTON, Driver, wait_until
from tests.gui.readouts import check_readouts

EXPENSIVE_OPTIONS = {"rows": 60_000, "loss": "mae", "lr": 0.1, "epochs": 5}


def test_window_opens_paused_on_default_run(driver):
    assert "gdviz" in driver.window.windowTitle()
    assert (driver.step, driver.playback.is_playing) == (0, False)
    assert np.array_equal(driver.run.path, gdviz.fit().path)
    assert driver.window.banner.status_label.text() == "Will converge."


def test_playback_keys_work_without_prior_click(driver):
    for keys, step in [
        ("Right", 1),
        ("Right", 2),
        ("Left", 1),
        ("PgDown", 2),
        ("PgUp", 1),
        ("Home", 0),
        ("Left", 0),
    ]:
        driver.press_keys(keys)
        assert driver.step == step
    driver.press_keys("End")
    assert driver.step == driver.run.steps
    driver.press_keys("Space")
    wait_until(lambda: 0 < driver.step < driver.run.steps)
    driver.press_keys("Space")
    assert not driver.playback.is_playing
    assert driver.step == int(driver.step)


def test_playback_stops_at_last_step(driver):
    driver.select_value(driver.window.playback_bar.speed_picker, 10_000)
    driver.press_keys("Space")
    wait_until(lambda: not driver.playback.is_playing)
    assert driver.step == driver.run.steps


def test_shift_arrow_moves_by_epoch(driver):
    driver.open_experiment(method="minibatch", batch_size=32, rows=80, epochs=5)
    for keys, step in [("Right", 1), ("Shift+Right", 3), ("Shift+Right", 6), ("Right", 7), ("Shift+Left", 6)]:
        driver.press_keys(keys)
        assert driver.step == step
    assert driver.window.playback_bar.position_readout.text() == "step 6 of 15 · epoch 2 of 5"


def test_readouts_match_playhead_step(driver):
    driver.open_experiment(holdout=0.3)
    playback_bar, run = driver.window.playback_bar, driver.run
    for _ in range(4):
        QTest.mouseClick(playback_bar.buttons["forward"], LEFT_BUTTON)
    driver.enter_text(playback_bar.predictor.input_field, "2.5")

    def parse_readout(readout):
        return float(readout.text().replace("−", "-").lstrip("→"))

    values = [
        parse_readout(playback_bar.readouts[name].readout)
        for name in ("parameter 1", "parameter 2", "train", "test")
    ]
    assert values == pytest.approx([*run.path[4], run.train_loss(4), run.test_loss(4)], rel=1e-5)
    assert parse_readout(playback_bar.predictor.prediction_readout) == pytest.approx(
        run.path[4] @ [2.5, 1], rel=1e-5
    )


@pytest.mark.parametrize(("log_time", "expected"), [(False, 5000), (True, 99)])
def test_timeline_midpoint_click_seeks(driver, log_time, expected):
    driver.open_experiment(epochs=10_000)
    driver.workspace.set_view(log_time=log_time)
    timeline = driver.window.playback_bar.timeline
    QTest.mouseClick(timeline, LEFT_BUTTON, pos=QPoint(timeline.width() // 2, 5))
    assert driver.step == pytest.approx(expected, rel=0.03)


def test_edit_keeps_playhead_and_new_data_resets_it(driver):
    driver.press_keys("Right")
    driver.set_option("lr", 0.01)
    assert driver.step == 1
    driver.press_keys("End")
    driver.set_option("lr", 0.005)
    assert driver.step == driver.run.steps
    driver.trigger_action("Outliers")
    assert driver.step == 0


def test_compared_runs_align_by_epoch(driver):
    driver.trigger_action("Batch, mini-batch, SGD")
    driver.select_value(driver.window.panel_grid.tabs["align"], "epochs")
    driver.press_keys("Right")
    row_count = len(driver.workspace.scene.dataset)
    assert list(driver.playback.snapshot.steps.values()) == [1, -(-row_count // 16), row_count]


def test_expensive_metrics_are_computed_on_worker(driver):
    driver.open_experiment(**EXPENSIVE_OPTIONS)
    driver.press_keys("Right")
    driver.wait_until_idle()
    metrics = driver.playback.snapshot.metrics
    assert (metrics.step, metrics.train_loss) == (1, driver.run.train_loss(1))


def test_comparison_position_uses_longest_run(driver):
    driver.trigger_action("Batch, mini-batch, SGD")
    driver.press_keys("End")
    max_steps = max(series.run.steps for series in driver.workspace.scene.series_list)
    assert driver.window.playback_bar.position_readout.text() == f"step {max_steps:,} of {max_steps:,}"


def test_keys_before_first_run_are_applied(tmp_path):
    driver = Driver(tmp_path)
    driver.press_keys("Right")
    driver.press_keys("Right")
    driver.open_experiment()
    assert driver.step == 2
    driver.close()


def test_network_playback_uses_linear_time(driver):
    driver.open_experiment(sample="spirals")
    assert not driver.window.playback_bar.log_time_button.isChecked()
    driver.playback.advance_playhead(2)
    assert 300 < driver.step < driver.run.steps / 2


def test_expensive_metrics_lag_until_pause(driver):
    driver.open_experiment(**EXPENSIVE_OPTIONS)
    driver.playback.seek(3, is_skipping_steps=True)
    driver.wait_until_idle()
    check_readouts(driver.window)
    driver.playback.seek(4, is_skipping_steps=True)
    assert driver.playback.snapshot.metrics.step == 3
    driver.playback.pause()
    driver.wait_until_idle()
    assert (driver.playback.snapshot.metrics.step, driver.playback.snapshot.is_skipping_steps) == (4, False)
    check_readouts(driver.window)


def test_prediction_is_blank_until_metrics_are_ready(driver):
    driver.open_experiment(**EXPENSIVE_OPTIONS)
    predictor, prediction_texts = driver.window.playback_bar.predictor, []
    predictor.input_field.setText("2")
    driver.workspace.scene_changed.connect(
        lambda: prediction_texts.append(predictor.prediction_readout.text())
    )
    driver.set_option("start", "1, 1")
    assert (prediction_texts[0], float(predictor.prediction_readout.text().lstrip("→"))) == (
        "",
        pytest.approx(3),
    )
