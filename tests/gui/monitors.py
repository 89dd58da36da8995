"""Monitors for GUI thread stalls and object leaks."""

import gc
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numba.core.event
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QTextDocument
from PySide6.QtWidgets import QApplication, QDialog, QMenu

import gdviz
from gdviz.experiment.runs.run import Run
from gdviz.gui.lessons.widgets import TextBlocksWidget
from gdviz.plots.base.chart import Chart
from gdviz.plots.scene.scene import Scene
from tests.gui.driver import wait_until

PACKAGE_DIRECTORY = str(Path(gdviz.__file__).parent)


class CompileMonitor(numba.core.event.Listener):
    """A listener that records the stacks at which the GUI thread waits for the compiler."""

    def __init__(self):
        self.blocked_stacks = []

    def on_start(self, event):
        if threading.current_thread() is threading.main_thread():
            frames = [
                frame for frame in traceback.extract_stack() if frame.filename.startswith(PACKAGE_DIRECTORY)
            ]
            if any(frame.filename.startswith(str(Path(PACKAGE_DIRECTORY, "gui"))) for frame in frames):
                self.blocked_stacks.append(
                    " > ".join(f"{Path(frame.filename).stem}.{frame.name}" for frame in frames)
                )

    def on_end(self, event):
        pass


class StallMonitor:
    """A monitor of the longest event loop iteration on the GUI thread and the action that caused it.

    It measures CPU time, which is independent of other processes.
    """

    def __init__(self, window, get_action):
        self.longest_stall, self._get_action, self._last_tick_time = (0.0, ""), get_action, time.thread_time()
        timer = QTimer(window, interval=1)
        timer.timeout.connect(self._record_interval)
        timer.start()

    def _record_interval(self):
        now = time.thread_time()
        self.longest_stall = max(self.longest_stall, (now - self._last_tick_time, self._get_action()))
        self._last_tick_time = now

    @contextmanager
    def exclude_time(self):
        """Exclude the test's own work within the context from the measurement."""
        self._record_interval()
        longest_stall = self.longest_stall
        yield
        self.longest_stall, self._last_tick_time = longest_stall, time.thread_time()


def count_objects(driver):
    """Count live objects by class, after creating all lazy objects and restoring the default sample."""
    window = driver.window
    window.tasks.cancel()
    wait_until(lambda: not window.tasks.description)
    window.menus.menus["Lessons"].aboutToShow.emit()
    window.lessons.controller.start_lesson(window.lessons.controller.course[0])
    window.lessons.controller.close()
    driver.open_experiment()
    window.panel_grid.select_panels(set(window.panel_grid.panels))
    for dialog in {*window.findChildren(QDialog), window.dialogs.export_dialog, window.dialogs.check_dialog}:
        dialog.close()
    driver.wait_until_idle()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    # These keep as many children as their longest text or list has needed.
    pools = [
        *window.findChildren(TextBlocksWidget),
        *window.findChildren(QMenu),
        *window.findChildren(QTextDocument),
    ]
    pooled_children = {child for pool in pools for child in pool.findChildren(QObject)}
    object_counts = Counter(
        type(instance).__name__
        for instance in window.findChildren(QObject)
        if instance not in pooled_children
    )
    return object_counts + Counter(
        tracked_class.__name__
        for instance in gc.get_objects()
        for tracked_class in (Run, Scene, Chart)
        if tracked_class in type(instance).__mro__
    )
