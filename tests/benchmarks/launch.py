"""Time from process start to the first paint and the first step, with a warm and a cold compile cache."""

import json
import os
import subprocess
import sys
import tempfile
import time

from tests.benchmarks.timing import HEADER, format_budget_row, format_ratio_row

__all__ = ["HEADER", "run_benchmarks"]

EMPTY_WINDOW_SCRIPT = """
import json, os, time, pyqtgraph as pg
class EmptyWindow(pg.PlotWidget):
    def paintEvent(self, event):
        super().paintEvent(event)
        print(json.dumps({"painted": time.time()}), flush=True)
        os._exit(0)
app = pg.mkQApp()
window = EmptyWindow()
window.resize(1440, 900)
window.show()
app.exec()
"""

# Instruments the real command in-process. With an argument, it then changes the optimizer and the objective.
GDVIZ_SCRIPT = """
import json, os, sys, time
from gdviz.cli import main
from PySide6.QtCore import QTimer
from gdviz.gui.panels.plot_view import PlotView
times, tick_times, draw_background = {}, [], PlotView.drawBackground
edits = [("optimizer", {"optimizer": "adam"}), ("objective", {"landscape": "himmelblau"})] * len(sys.argv[1:])
stage, stage_start_time = "step", 0.0
def draw_and_record(view, *arguments):
    draw_background(view, *arguments)
    if "painted" not in times:
        times["painted"] = time.time()
        view.timer = QTimer(interval=1, timeout=lambda: tick_times.append(time.time()))
        view.timer.start()
    workspace, cache = view.window().workspace, view.layer_cache
    scene = cache and cache.chart.scene  # during a compile it has the data, but no run yet
    if scene and scene.series_list and scene.experiment is workspace.experiment and stage not in times:
        times[stage] = time.time() - stage_start_time
        QTimer.singleShot(1500 if edits else 0, lambda: apply_next_edit(workspace))
def apply_next_edit(workspace):
    global stage, stage_start_time
    if not edits:
        times["stall"] = max(b - a for a, b in zip(tick_times, tick_times[1:]))
        print(json.dumps(times), flush=True)
        os._exit(0)
    stage, options = edits.pop(0)
    stage_start_time = time.time()
    workspace.set_options(options)
PlotView.drawBackground = draw_and_record
main([])
"""


def measure_launch(script, *arguments, **environment):
    with tempfile.TemporaryDirectory() as config_directory:
        start_time = time.time()
        environment = os.environ | {"XDG_CONFIG_HOME": config_directory} | environment
        stdout = subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment)
    return {
        name: value - start_time * (name in ("painted", "step")) for name, value in json.loads(stdout).items()
    }


def run_benchmarks():
    baseline_seconds = min(measure_launch(EMPTY_WINDOW_SCRIPT)["painted"] for _ in range(5))
    warm_timings = [measure_launch(GDVIZ_SCRIPT) for _ in range(5)]
    yield format_ratio_row(
        "launch to a painted window",
        min(timings["painted"] for timings in warm_timings),
        "empty pyqtgraph",
        baseline_seconds,
        2,
    )
    yield format_ratio_row(
        "launch to the first step",
        min(timings["step"] for timings in warm_timings),
        "empty pyqtgraph",
        baseline_seconds,
        4,
    )
    with tempfile.TemporaryDirectory() as cache_directory:
        cold_timings = measure_launch(GDVIZ_SCRIPT, "with-edits", NUMBA_CACHE_DIR=cache_directory)
    yield format_budget_row("first launch ever, to the first step", cold_timings["step"], 6)
    yield format_budget_row("first use of an optimizer (Adam)", cold_timings["optimizer"], 1)
    yield format_budget_row("first use of a problem (a landscape)", cold_timings["objective"], 1)
    yield format_budget_row("longest stall while importing and compiling", cold_timings["stall"], 0.15)
