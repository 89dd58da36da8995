import threading

import numpy as np
import pytest

from gdviz.experiment.documents.document import View
from gdviz.plots.scene import downsampling, snapshot
from gdviz.plots.surface import slices
from gdviz.training import history
from gdviz.training.trainer import Trainer
from tests.gui.driver import wait_until


def test_degree_independent_layers_are_reused(driver):
    driver.open_experiment(view=View(surface_tab="degree"), rows=6000, degree=2, epochs=5, lr=0.1)
    # A diagnosis of another length would resize the plots, and a layer depends on the plot's size.
    driver.window.panel_grid.setFixedSize(driver.window.panel_grid.size())
    views = driver.window.panel_grid.views
    density, sweep = views["data"].layer_cache.layer, views["surface"].layer_cache.layer
    assert density is not None
    assert sweep is not None
    driver.workspace.set_options({"degree": 3})
    driver.wait_until_idle()
    assert views["data"].layer_cache.layer is density
    assert views["surface"].layer_cache.layer is sweep


def test_seek_replays_on_worker_then_shows_exact_step(driver, monkeypatch):
    monkeypatch.setattr(history, "MAX_FULL_PATH_BYTES", 0)
    monkeypatch.setattr(history, "MAX_DOWNSAMPLED_POINTS", 8)
    monkeypatch.setattr(snapshot, "CHUNK_BUDGET", 0)
    monkeypatch.setattr(downsampling, "CHUNK_BUDGET", 0)
    driver.open_experiment(lr=1e-3, epochs=1000)
    series, replay_threads, original_method = driver.workspace.selected_series, [], Trainer._iter_chunks
    monkeypatch.setattr(
        Trainer,
        "_iter_chunks",
        lambda *args, **kwargs: (
            replay_threads.append(threading.current_thread()) or original_method(*args, **kwargs)
        ),
    )
    driver.playback.seek(777)
    approximate_snapshot = driver.playback.snapshot
    driver.window.grab()
    driver.wait_until_idle()
    driver.window.grab()
    assert replay_threads
    assert threading.main_thread() not in replay_threads
    assert 0 < approximate_snapshot.fallback_steps[series] < 777
    assert np.array_equal(
        approximate_snapshot.get_point(series),
        series.run.get_points(approximate_snapshot.fallback_steps[series]),
    )
    assert driver.playback.snapshot.metrics.step == 777
    assert np.array_equal(driver.playback.snapshot.get_point(series), series.run.get_points(777))
    line = driver.window.panel_grid.views["data"].layer_cache.chart.last_evaluation.values[series]
    assert line[:, 1] == pytest.approx(series.run.predict(line[:, 0], 777), rel=1e-12)


def test_slow_slices_are_computed_on_worker(driver, monkeypatch):
    monkeypatch.setattr(slices, "MAX_SLOWDOWN", 0)
    driver.open_experiment(view=View(detail_tab="slices"), lr=0.1, epochs=20)
    view = driver.window.panel_grid.views["detail"]
    for step in (5, 6, 7):
        driver.playback.seek(step)
        view.grab()
    chart = view.layer_cache.chart
    assert chart.last_evaluation is None or np.array_equal(
        chart.last_evaluation.values.point, driver.run.get_points(0)
    )
    wait_until(
        lambda: (
            chart.last_evaluation
            and np.array_equal(chart.last_evaluation.values.point, driver.run.get_points(7))
        )
    )


def test_window_predicts_fewer_rows_than_export(driver):
    driver.open_experiment(view=View(data_tab="predicted"), rows=6000, epochs=5, lr=0.1)
    assert len(driver.window.panel_grid.views["data"].layer_cache.chart.sampled_rows) == 1600
