"""Mouse and keyboard driver of the real window, for tests, benchmarks and documentation images."""

import time

import numpy as np
import shiboken6
from PySide6.QtCore import QEvent, QPoint, QPointF, QSettings, Qt
from PySide6.QtGui import QKeySequence, QMouseEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.experiment import create_experiment
from gdviz.gui.main_window import MainWindow
from gdviz.gui.state.worker import Worker
from gdviz.gui.widgets.basic import Picker, SegmentedControl

LEFT_BUTTON, RIGHT_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
NO_MODIFIERS = Qt.KeyboardModifier.NoModifier


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while QApplication.processEvents() or not condition():
        assert time.monotonic() < deadline, f"condition is still false after timeout={timeout} s"
        time.sleep(0.001)  # unlike QTest.qWait, this releases the GIL for the workers


class Driver:
    def __init__(self, directory, size=(1280, 720)):
        QApplication.setStyle("Fusion")
        self.settings = QSettings(str(directory / "settings.ini"), QSettings.Format.IniFormat)
        self.window = MainWindow(self.settings)
        self.workspace, self.playback = self.window.workspace, self.window.playback
        if size:
            self.window.setWindowState(Qt.WindowState.WindowNoState)
            self.window.resize(*size)
        self.window.show()
        assert QTest.qWaitForWindowExposed(self.window)
        self.activate_window()

    def activate_window(self):
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)

    def close(self):
        workers = self.window.findChildren(Worker)
        self.window.playback.pause()
        self.window.quit_controller.stop_workers()
        assert not any(worker.isRunning() for worker in workers)
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        shiboken6.delete(self.window)

    def wait_until_idle(self):
        """Process events until no worker is busy."""
        for _ in range(2):
            wait_until(lambda: not self.is_busy())

    def is_busy(self):
        return any(worker.is_busy for worker in self.window.findChildren(Worker))

    def open_experiment(self, source=None, view=None, **options):
        self.workspace.open_document(Document(create_experiment(source, options), view or View()))
        self.wait_until_idle()

    @property
    def run(self):
        return self.workspace.selected_series.run

    @property
    def step(self):
        return self.playback.snapshot.steps[self.workspace.selected_series]

    def press_keys(self, keys):
        if not self.window.isActiveWindow():  # a dialog took the keyboard focus
            self.activate_window()
        QTest.keySequence(self.window.focusWidget() or self.window, QKeySequence(keys))

    def trigger_action(self, text):
        self.window.menus.actions[text].trigger()
        self.wait_until_idle()

    def enter_text(self, field, text):
        self.activate_window()
        field.setFocus()
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)

    def select_value(self, control, value):
        if isinstance(control, SegmentedControl):
            QTest.mouseClick(control.buttons[value], LEFT_BUTTON)
        else:
            control.show_value(value)
            assert control.currentIndex() >= 0
            control.activated.emit(control.currentIndex())

    def set_option(self, name, value):
        """Set the option `name` to `value` through its widget."""
        row = self.window.sidebar.rows[name]
        if row.isHidden():
            self.window.sidebar.more_button.setChecked(True)
        assert not row.isHidden(), f"{name} has no control now"
        if isinstance(row.editor, Picker | SegmentedControl):
            self.select_value(row.editor, value)
        else:
            self.enter_text(row.editor, str(value))
        self.wait_until_idle()

    def to_pixel(self, panel, point):
        layer_cache = self.window.panel_grid.views[panel].layer_cache
        x_fraction, y_fraction = (np.asarray(point) - np.array(layer_cache.limits)[:, 0]) / np.ptp(
            layer_cache.limits, axis=1
        )
        area, zoom = layer_cache.area, self.window.appearance.zoom
        x, y = area.left() + x_fraction * area.width(), area.bottom() - y_fraction * area.height()
        return QPoint(round(x * zoom), round(y * zoom))

    def click_point(self, panel, point, button=LEFT_BUTTON):
        QTest.mouseClick(
            self.window.panel_grid.views[panel].viewport(), button, pos=self.to_pixel(panel, point)
        )
        self.wait_until_idle()

    def hover_pixel(self, viewport, pixel):
        no_button, positions = Qt.MouseButton.NoButton, (QPointF(pixel), QPointF(viewport.mapToGlobal(pixel)))
        QApplication.sendEvent(
            viewport, QMouseEvent(QEvent.Type.MouseMove, *positions, no_button, no_button, NO_MODIFIERS)
        )

    def scroll_wheel(self, viewport, pixel, notches):
        event_args = QPointF(pixel), QPointF(viewport.mapToGlobal(pixel)), QPoint(), QPoint(0, 120 * notches)
        wheel = QWheelEvent(
            *event_args, Qt.MouseButton.NoButton, NO_MODIFIERS, Qt.ScrollPhase.NoScrollPhase, False
        )
        QApplication.sendEvent(viewport, wheel)

    def drag_through(self, panel, *points, on_move=lambda: None):
        viewport = self.window.panel_grid.views[panel].viewport()
        first_pixel, *remaining_pixels = (self.to_pixel(panel, point) for point in points)
        QTest.mousePress(viewport, LEFT_BUTTON, pos=first_pixel)
        for pixel in remaining_pixels:
            QTest.mouseMove(viewport, pixel)
            on_move()
        QTest.mouseRelease(viewport, LEFT_BUTTON, pos=remaining_pixels[-1])
        self.wait_until_idle()
