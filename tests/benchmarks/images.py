"""Frame and seek times of the real window at 1280×720, showing a decision boundary and a network."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from gdviz.export.qt_application import get_application
from tests.benchmarks.timing import HEADER, format_budget_row
from tests.gui.driver import Driver

__all__ = ["HEADER", "run_benchmarks"]
FRAME_BUDGET_SECONDS, FRAME_COUNT = 0.016, 150
CASES = {
    "spirals": {"sample": "spirals", "holdout": 0.3},
    "spirals, 32-32 ReLU": {"sample": "spirals", "holdout": 0.3, "layers": [32, 32], "activation": "relu"},
    "three classes": {"sample": "three-classes", "holdout": 0.3},
    "a boundary among a million rows": {"sample": "blobs", "rows": 10**6, "lr": 1, "epochs": 30},
}


def measure_p95_frame_time(actions):
    """Return the 95th percentile of the GUI thread's CPU time to run each of `actions` and repaint."""
    durations = []
    for action in actions:
        start_time = time.thread_time()
        action()
        QApplication.processEvents()
        durations.append(time.thread_time() - start_time)
    return np.percentile(durations, 95)


def run_benchmarks():
    get_application(offscreen=False)
    with tempfile.TemporaryDirectory() as directory:
        driver = Driver(Path(directory))
        playback = driver.playback
        for name, options in CASES.items():
            driver.open_experiment(**options)
            yield format_budget_row(
                f"a frame: {name}",
                measure_p95_frame_time([partial(playback.advance_playhead, 1 / 30)] * FRAME_COUNT),
                FRAME_BUDGET_SECONDS,
            )
            steps = np.random.default_rng(0).integers(driver.run.steps, size=FRAME_COUNT)
            yield format_budget_row(
                f"a seek: {name}",
                measure_p95_frame_time(partial(playback.seek, step) for step in steps),
                FRAME_BUDGET_SECONDS,
            )
        driver.close()
