"""Benchmarks of the real window at 1440×900: frames against matplotlib, drags, stalls and memory growth."""

import gc
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PySide6.QtCore import QEventLoop, QPoint, QRectF, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import gdviz
from gdviz.experiment.documents.document import View
from gdviz.experiment.runs.comparison import compare_optimizers
from gdviz.export.dispatch import export_scene
from gdviz.export.qt_application import get_application
from gdviz.gui.dialogs.export import build_export_request
from gdviz.gui.state.history import MAX_UNDO_DEPTH
from gdviz.gui.state.runtime_tuning import limit_interpreter_latency
from gdviz.plots.drawing.theme import load_theme
from gdviz.plots.registry import create_chart
from gdviz.plots.scene.scene import build_scene
from tests.benchmarks.timing import (
    HEADER,
    format_budget_row,
    format_ratio_row,
    measure_seconds,
    write_table_file,
)
from tests.gui.driver import LEFT_BUTTON, Driver

__all__ = ["HEADER", "run_benchmarks"]
TWO_FRAME_SECONDS, MAX_STALL_SECONDS = 2 / 60, 0.05


def process_events_until(condition):
    """Process events until `condition()` is true, blocking between events as the application does."""
    while not condition():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def measure_matplotlib_frame(run):
    """Return matplotlib's time to update the artists of the same three plots and redraw the canvas."""
    figure = Figure((14.4, 9), dpi=100)
    canvas = FigureCanvasAgg(figure)
    (data_axes, surface_axes, loss_axes) = (figure.add_subplot(2, 2, k) for k in (1, 2, 3))
    x, y = run.objective.train.T
    grid = np.meshgrid(np.linspace(-4, 6, 100), np.linspace(-4, 7, 100))
    log_losses = np.log(run.objective.compute_loss(np.stack(grid, axis=-1)))
    data_axes.scatter(x, y)
    figure.colorbar(surface_axes.contourf(*grid, log_losses, 13))
    surface_axes.contour(*grid, log_losses, 13)
    (line,) = data_axes.plot([], [])
    (path,) = surface_axes.plot([], [])
    (curve,) = loss_axes.semilogy(run.train_loss(np.arange(run.steps)))

    def draw_frame(step):
        line.set_data([x.min(), x.max()], run.predict([x.min(), x.max()], step))
        path.set_data(*run.params_at(slice(step)).T)
        curve.set_data(np.arange(step), run.train_loss(np.arange(step)))
        canvas.draw()

    return np.median([measure_seconds(partial(draw_frame, step)) for step in range(1, 41)])


def measure_frames(actions):
    """Return the seconds to run each of `actions` and repaint the display, paced at 60 Hz."""
    durations = []
    for action in actions:
        durations.append(measure_seconds(lambda action=action: (action(), QApplication.processEvents())))
        time.sleep(max(1 / 60 - durations[-1], 0))
    return np.array(durations)


def measure_playback(driver):
    """Return the frame times for playing the whole run at the automatic speed."""
    driver.playback.seek(0)
    QApplication.processEvents()
    return measure_frames([partial(driver.playback.advance_playhead, 1 / 60)] * 350)


def measure_drag(driver, widget, pixels):
    """Measure the latency from each mouse move to `pixels` until the new path is painted."""
    workspace, durations = driver.workspace, []

    def move_mouse(pixel):
        QTest.mouseMove(widget, pixel)
        process_events_until(lambda: workspace.is_up_to_date)
        QApplication.processEvents()

    QTest.mousePress(widget, LEFT_BUTTON, pos=pixels[0])
    for pixel in pixels[1:]:
        previous_scene = workspace.scene
        durations.append(measure_seconds(partial(move_mouse, pixel)))
        assert workspace.scene is not previous_scene
        driver.wait_until_idle()
    QTest.mouseRelease(widget, LEFT_BUTTON, pos=pixels[-1])
    return np.percentile(durations, 95)


def measure_drags(driver, **options):
    views, steps = driver.window.panel_grid.views, [*range(0, 100, 5), *range(90, 0, -5)]
    driver.open_experiment(**options)
    start = driver.to_pixel("surface", driver.run.get_points(0))
    yield "start", measure_drag(driver, views["surface"].viewport(), [start + QPoint(k, -k) for k in steps])
    yield (
        "rate",
        measure_drag(driver, driver.window.sidebar.lr_controls.slider, [QPoint(40 + k, 5) for k in steps]),
    )
    point = driver.to_pixel("data", driver.run.objective.train[0])
    yield "point", measure_drag(driver, views["data"].viewport(), [point + QPoint(0, k) for k in steps])


def measure_longest_stall(driver, action, timeout=np.inf):
    """Measure the longest stall after `action`, until idle or `timeout` seconds with a preview shown."""
    tick_times = [time.perf_counter()]
    timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: tick_times.append(time.perf_counter()))
    timer.start()
    action()
    process_events_until(
        lambda: len(tick_times) > 20 and (driver.workspace.is_up_to_date or not driver.is_busy())
    )
    process_events_until(lambda: tick_times[-1] > tick_times[0] + timeout or not driver.is_busy())
    timer.stop()
    return np.diff(tick_times).max()


def measure_stalls(driver, directory):
    workspace, window, path = driver.workspace, driver.window, write_table_file(directory, 10**6)

    def start_export(name):
        request = build_export_request(workspace, window.files)
        window.tasks.start_task("", partial(export_scene, request, directory / name), lambda _: None)

    def cancel_long_run():
        workspace.set_options({"loss": "huber", "lr": 1e-4, "epochs": 50_000})
        QTimer.singleShot(500, partial(workspace.set_options, {"loss": "mse", "epochs": 50}))

    def play_expensive_run():
        workspace.set_view(surface_tab="contour")
        workspace.set_options({"loss": "mae", "method": "sgd", "epochs": 2, "lr": "auto"})
        driver.playback.toggle_playing()

    actions = {
        "load 1,000,000 rows": partial(window.files.open_file, path),
        "10,000,000 steps": partial(workspace.set_options, {"method": "sgd", "lr": 1e-3, "epochs": 10}),
        "cancel a long run": lambda: (workspace.set_options({"method": "batch"}), cancel_long_run()),
        "map of rates": partial(workspace.set_view, surface_tab="rates"),
        "3D": partial(workspace.set_view, surface_tab="3d"),
        "export a film": partial(start_export, "animation.mp4"),
        "export a picture": partial(start_export, "image.png"),
        "playing while SGD and mae are computed": play_expensive_run,
    }
    for _ in range(2):  # the first pass imports and compiles, which the launch group measures
        driver.open_experiment()
        stall_times = {
            description: measure_longest_stall(driver, action) for description, action in actions.items()
        }
    return stall_times


def measure_first_contour(driver, path):
    surface = driver.window.panel_grid.views["surface"]
    driver.open_experiment()
    start_time = time.perf_counter()
    driver.window.files.open_file(path)
    process_events_until(
        lambda: driver.workspace.scene.experiment.source and surface.layer_cache.layer is not None
    )
    QApplication.processEvents()
    return time.perf_counter() - start_time


def measure_map_times(plot, **options):
    """Return the seconds to the first layer of `plot`, and to one with at least 128 cells per side."""
    chart = create_chart(plot, build_scene([gdviz.fit(epochs=500, **options)]), View(), load_theme("light"))
    start_time, times = time.perf_counter(), []
    for layer in filter(None, chart.compute_layers(chart.get_default_limits(), QRectF(0, 0, 500, 330))):
        times.append(time.perf_counter() - start_time)
        if len(getattr(layer, "image", layer).outcome_grid.outcomes) >= 128:
            return times[0], times[-1]
    raise AssertionError("the map never reached 128 cells per side")


def measure_memory_growth(driver, edit_count):
    """Return the growth in bytes and widgets over `edit_count` edits, once the undo history is full."""

    def apply_edits(count):
        for k in range(count):
            driver.workspace.set_options({"lr": 0.01 + 1e-6 * k})
            process_events_until(lambda: driver.workspace.is_up_to_date)
        driver.wait_until_idle()
        gc.collect()
        return np.array([tracemalloc.get_traced_memory()[0], len(QApplication.allWidgets())])

    driver.open_experiment(epochs=20)
    tracemalloc.start()
    for k in range(MAX_UNDO_DEPTH):
        driver.workspace.history.push_edit(
            driver.workspace.experiment.with_options({"lr": 0.02 + 1e-6 * k}), None
        )
    initial_usage = apply_edits(20)
    usage_increase = apply_edits(edit_count) - initial_usage
    tracemalloc.stop()
    return usage_increase


def run_benchmarks():
    get_application(offscreen=False)
    with tempfile.TemporaryDirectory() as name, limit_interpreter_latency():
        directory = Path(name)
        driver = Driver(directory, (1440, 900))
        driver.open_experiment()
        default_frame_times = measure_playback(driver)
        yield format_ratio_row(
            "frame of playback (median)",
            np.median(default_frame_times),
            "matplotlib",
            measure_matplotlib_frame(driver.run),
            0.25,
        )
        driver.open_experiment(sample="large", method="sgd", epochs=1, lr=0.001)
        driver.workspace.edit_experiment(lambda _: compare_optimizers(driver.run))
        driver.wait_until_idle()
        description = "frame, 6 runs × 1,000,000 steps and rows (95 %)"
        yield format_ratio_row(
            description,
            np.percentile(measure_playback(driver), 95),
            "opening frame",
            np.median(default_frame_times),
            2,
        )
        driver.open_experiment(rows=1000, method="sgd", epochs=10_000, lr=0.001)
        seek_times = measure_frames(
            partial(driver.playback.seek, step) for step in np.random.default_rng(0).integers(0, 10**7, 100)
        )
        yield format_budget_row(
            "scrubbing 10,000,000 steps at random (95 %)", np.percentile(seek_times, 95), TWO_FRAME_SECONDS
        )
        for label, options in (
            ("10,000 SGD steps", {"method": "sgd", "epochs": 125}),
            ("Huber loss", {"loss": "huber"}),
        ):
            for description, elapsed_seconds in measure_drags(driver, **options):
                yield format_budget_row(
                    f"drag the {description}, {label} (95 %)", elapsed_seconds, TWO_FRAME_SECONDS
                )
        for description, elapsed_seconds in measure_stalls(driver, directory).items():
            yield format_budget_row(f"longest stall: {description}", elapsed_seconds, MAX_STALL_SECONDS)
        path = write_table_file(directory, 100_000)
        yield format_budget_row(
            "100,000 rows, open to first contour",
            min(measure_first_contour(driver, path) for _ in range(3)),
            0.2,
        )
        for plot, options in (
            ("rates", {}),
            ("basins", {"landscape": "himmelblau"}),
            ("rates", {"landscape": "beale"}),
        ):
            preview_seconds, full_resolution_seconds = np.min(
                [measure_map_times(plot, **options) for _ in range(3)], axis=0
            )
            description = f"map of {plot}, {options.get('landscape', 'line')}"
            yield format_budget_row(f"{description}: first picture", preview_seconds, 0.1)
            yield format_budget_row(f"{description}: 129 × 129 runs of 500 steps", full_resolution_seconds, 1)
        retained_bytes, widget_count = measure_memory_growth(driver, 100)
        yield (
            "growth over 100 edits",
            f"{retained_bytes / 1000:.0f} kB, {widget_count} widgets",
            "",
            "",
            "none",
        )
        driver.close()
