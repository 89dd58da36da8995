"""A fuzzer that operates every control of the real window at random."""

import random
import time
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
from PySide6.QtCore import QPoint
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QMenu, QMessageBox

from gdviz.experiment.documents.document import Document
from gdviz.experiment.experiment import create_experiment
from gdviz.gui.controls.sources import get_source_groups, with_source
from gdviz.gui.dialogs.check import CheckDialog
from gdviz.gui.dialogs.export import ExportDialog
from gdviz.gui.dialogs.table import TableDialog
from gdviz.gui.state.history import HistoryEntry
from gdviz.gui.state.playback import FRAME_INTERVAL_MS
from gdviz.gui.state.recovery_copy import RecoveryCopy
from gdviz.gui.widgets.basic import Picker
from gdviz.gui.widgets.column_picker import ColumnPicker
from gdviz.gui.widgets.fields import TextField
from gdviz.gui.widgets.slider import Slider
from gdviz.optimizers import OPTIMIZERS
from tests.experiment.lessons.test_lesson import MINIMAL_LESSON
from tests.gui.driver import LEFT_BUTTON, RIGHT_BUTTON, Driver, wait_until
from tests.gui.readouts import check_readouts

GENERIC_INPUTS = ["", "auto", "0", "1", "2", "7", "30", "200"]
GENERIC_INPUTS += ["0.5", "0.9", "0,01", "1e-5", "1e-12", "1e9", "1e99", "-1", "nan", "<b>"]
OPTION_INPUTS = {
    "start": ["random", "", "0,0", "-3, 2", "1e12,-1e12", "1e-300 5", "1", "1,2,3"],
    "formula": [
        "x^2+y^2",
        "x*y",
        "log(x)+y^2",
        "1/(x*y)",
        "abs(x)+abs(y)",
        "exp(x*y)",
        "3",
        "x",
        "sqrt(-x)",
        "x+",
        "f(w) = 3w^2",
        "x cos(x)",
    ],
    "layers": ["", "1", "3,3", "2 2 2", "12, 8", "40", "0", "8,,", "999", "none"],
    "degree": ["", "1", "2", "3", "6", "11", "0", "500", "2.5"],
    "missing": ["", "none", "2", "4,5", "<b>"],
    "epochs": ["", "0", "1", "2", "30", "400", "1e30", "-1"],
    "rows": ["", "1", "2", "3", "50", "1500", "7000"],
}
TABLES = {
    "clean.csv": "a,b,kind\n1,2,yes\n2,5,no\n4,7,yes\n7,8,no\n9,?,no\n",
    "dates.csv": "day;price\n01/02/2020;1,5\n01/03/2020;2,5\n01/05/2020;2\n",
    "huge.csv": "".join(f"{1e15 + 1e3 * k},{1e-9 * k * k}\n" for k in range(9)),
    "flat.csv": "x,y\n1,4\n2,4\n3,4\n",
    "one.csv": "x,y\n1,4\n",
    "empty.csv": "",
    "lone.csv": "level\n3\n5\n4\n8\n",
    "latin.csv": "Größe;Maß\n1;2\n2;5\n4;7\n",
    "wide.csv": "a,same,twice,b,town,price\n"
    + "".join(f"{k},7,{2 * k},{k * k % 5},{'pqr'[k % 3]},{3 * k + k % 4}\n" for k in range(14)),
    "classes.csv": "u,v,kind\n" + "".join(f"{k % 5},{k * k % 7},{'abc'[k % 3]}\n" for k in range(18)),
}
KEYS = ["Space", "Left", "Right", "Shift+Right", "Home", "End", "Tab", "Shift+Tab", "Return", "Esc", "Down"]
KEYS += ["F", "N", "H", "D", "F2", "Ctrl+Z", "7"]
EXCLUDED_ACTIONS = {"Large", "Quit"}
SOURCES = [
    source
    for group in get_source_groups().values()
    for source, text in group.items()
    if text not in EXCLUDED_ACTIONS
]


def write_files(directory):
    for name, text in TABLES.items():
        (directory / name).write_text(text, "cp1252")
    (directory / "lesson.toml").write_text(MINIMAL_LESSON, "utf-8")
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("other")):
        for row in [("u", sheet.title), (1, 2), (2, 5), (4, len(sheet.title))]:
            sheet.append(row)
    workbook.save(directory / "book.xlsx")


def write_recovery_file(directory):
    experiment = create_experiment(None, {"lr": 0.01})
    copy = RecoveryCopy(directory / "recovery" / "crashed.json")
    copy.write(Document(experiment), HistoryEntry(experiment))
    copy.unlock()


class GuiFuzzer:
    def __init__(self, directory, seed, monkeypatch):
        self.random, self.visit_counts = random.Random(seed), Counter()
        self.choose_item, self.last_action = self.random.choice, ""
        (file_directory := directory / "files").mkdir()
        write_files(file_directory)
        if seed % 3 == 1:
            write_recovery_file(directory)
        self.driver = Driver(directory)
        self.window, self.workspace = self.driver.window, self.driver.workspace
        monkeypatch.setattr(
            QFileDialog,
            "getOpenFileName",
            lambda *_: (str(self.choose_item(sorted(file_directory.iterdir()))), ""),
        )
        monkeypatch.setattr(
            QFileDialog, "getSaveFileName", lambda *args: (str(file_directory / Path(args[2]).name), "")
        )
        monkeypatch.setattr(QMessageBox, "exec", lambda _: QMessageBox.StandardButton.Discard)
        self.driver.open_experiment()

    def open_source(self, index):
        self.workspace.edit_experiment(
            lambda experiment: with_source(experiment, SOURCES[index % len(SOURCES)])
        )

    def play_optimizer(self, index):
        """Play the optimizer at `index`, because random actions alone miss some optimizers."""
        self.driver.open_experiment(optimizer=list(OPTIMIZERS)[index % len(OPTIMIZERS)])
        self.play_frames()
        self.record_coverage()

    def perform_random_action(self):
        weights = {
            self.edit_option: 12,
            self.trigger_menu_action: 10,
            self.send_mouse_event: 8,
            self.click_button: 4,
            self.show_plot: 4,
            self.select_tab: 3,
            self.click_slider: 3,
            self.press_key: 3,
            self.select_item: 2,
            self.select_source: 1.5,
            self.open_file: 1.5,
            self.play_frames: 1.5,
            self.click_run: 1,
            self.select_plane: 1,
            self.enter_prediction_input: 1,
            self.advance_lesson: 8 if self.window.lessons.controller.lesson else 0.5,
            self.resize_window: 0.5,
            self.move_splitter: 0.5,
            self.paste_text: 0.3,
            self.window.dialogs.show_check: 0.4,
            self.window.dialogs.show_export: 0.4,
        }
        action = self.random.choices(list(weights), list(weights.values()))[0]
        self.last_action = action.__name__
        try:
            action()
        finally:
            print(self.last_action)  # shown if the test fails
        QApplication.processEvents()
        self.record_coverage()
        if popup := QApplication.activePopupWidget():
            popup.close()
        for dialog in self.find_active_widgets(QDialog):
            self.last_action = f"dialog {dialog.windowTitle()}"
            self.visit_counts["dialog", dialog.windowTitle()] += 1
            self.handle_dialog(dialog)
        QApplication.processEvents()

    def record_coverage(self):
        window, series = self.window, self.workspace.current_series
        self.visit_counts.update(
            ("plot", window.panel_grid.get_plot_name(panel)) for panel in window.panel_grid.panels
        )
        self.visit_counts["lesson", window.lessons.controller.lesson and window.lessons.controller.page] += 1
        self.visit_counts["presenting", window.presentation.is_active] += 1
        if series:
            experiment = series.run.setup.experiment
            self.visit_counts["model", experiment.model.name if experiment.has_data else "landscape"] += 1
            self.visit_counts["optimizer", series.run.config.optimizer.name] += 1

    def find_active_widgets(self, widget_class):
        return [
            widget
            for widget in self.window.findChildren(widget_class)
            if widget.isVisible() and widget.isEnabled()
        ]

    def edit_option(self):
        self.window.sidebar.more_button.setChecked(True)
        name, row = self.choose_item(
            [item for item in self.window.sidebar.rows.items() if not item[1].isHidden()]
        )
        self.last_action += f" {name}"
        if isinstance(row.editor, TextField):
            row.editor.text_committed.emit(self.choose_item(OPTION_INPUTS.get(name, GENERIC_INPUTS)))
        elif isinstance(row.editor, ColumnPicker) and self.random.random() < 0.7:
            row.editor.toggle_column(self.random.randrange(len(self.workspace.experiment.table.columns)))
        elif isinstance(row.editor, Picker):
            self.select_item(row.editor)
        else:
            self.choose_item(list(row.editor.buttons.values())).click()

    def select_item(self, picker=None):
        picker = picker or self.choose_item(self.find_active_widgets(Picker))
        index = self.random.randrange(picker.count())
        self.last_action += f" {picker.accessibleName()}: {picker.itemText(index)}"
        if picker.itemText(index) not in EXCLUDED_ACTIONS:
            picker.activated.emit(index)

    def select_source(self):
        self.select_item(self.window.sidebar.source_picker)

    def trigger_menu_action(self, menu=None):
        menu = menu or self.choose_item(list(self.window.menus.menus.values()))
        menu.aboutToShow.emit()
        # In PySide6 6.8, QAction.menu transfers ownership of the submenu to the action's wrapper.
        submenus = {item.title(): item for item in menu.findChildren(QMenu)}
        if actions := [item for item in menu.actions() if item.isEnabled() and item.text()]:
            action = self.choose_item(actions)
            self.last_action += f" › {action.text()}"
            if action.text() in submenus:
                self.trigger_menu_action(submenus[action.text()])
            elif action.text() not in EXCLUDED_ACTIONS:
                action.trigger()

    def select_plane(self):
        if self.window.panel_grid.plane_button.isVisible():
            self.trigger_menu_action(self.window.panel_grid.plane_button.menu())

    def press_key(self):
        self.last_action += f" {(key := self.choose_item(KEYS))}"
        self.driver.press_keys(key)

    def play_frames(self):
        """Play a few frames and check the readouts of each."""
        playback, deadline = self.driver.playback, time.monotonic() + 4 * FRAME_INTERVAL_MS / 1000
        self.select_item(self.window.playback_bar.speed_picker)
        if not playback.is_playing:
            playback.toggle_playing()
        wait_until(lambda: check_readouts(self.window) or time.monotonic() > deadline)

    def send_mouse_event(self):
        viewport = self.choose_item(list(self.window.panel_grid.views.values())).viewport()
        start_pixel, end_pixel = (
            QPoint(*(self.random.randrange(side) for side in viewport.size().toTuple())) for _ in range(2)
        )
        layer_cache = viewport.parent().layer_cache
        if layer_cache and self.random.random() < 0.5:  # start the drag on a draggable item
            chart = layer_cache.chart
            panel = next(
                name for name, view in self.window.panel_grid.views.items() if view.layer_cache is layer_cache
            )
            points = chart.drag_handles
            if panel == "data":
                points = np.column_stack([chart.dataset.x, chart.dataset.y])
            visible_points = [
                point
                for point in points[:9]
                if np.array_equal(point, point.clip(*np.transpose(layer_cache.limits)))
            ]
            start_pixel = (
                self.driver.to_pixel(panel, self.choose_item(visible_points))
                if visible_points
                else start_pixel
            )
        gesture = self.choose_item(["click", "right", "drag", "wheel", "hover"])
        if gesture == "wheel":
            self.driver.scroll_wheel(viewport, start_pixel, self.choose_item([-20, -2, 2, 20]))
        elif gesture == "hover":
            self.driver.hover_pixel(viewport, start_pixel)
        elif gesture == "drag":
            QTest.mousePress(viewport, LEFT_BUTTON, pos=start_pixel)
            QTest.mouseMove(viewport, (start_pixel + end_pixel) / 2)
            QApplication.processEvents()
            QTest.mouseMove(viewport, end_pixel)
            QTest.mouseRelease(viewport, LEFT_BUTTON, pos=end_pixel)
        else:
            QTest.mouseClick(viewport, LEFT_BUTTON if gesture == "click" else RIGHT_BUTTON, pos=start_pixel)

    def show_plot(self):
        if plots := list(self.window.panel_grid.get_available_plots()):
            self.last_action += f" {(plot := self.choose_item(plots))}"
            self.window.panel_grid.show_plot(plot)

    def enter_prediction_input(self):
        self.window.playback_bar.predictor.input_field.setText(
            self.choose_item([*GENERIC_INPUTS, "1, 2", "1 2 3", "3, p", "2020-01-31"])
        )

    def click_button(self, ancestor=None):
        """Click a random visible button in `ancestor`, except menu buttons, which have their own actions."""
        menu_buttons = self.window.panel_grid.plane_button, self.window.sidebar.compare_button
        buttons = [
            widget for widget in self.find_active_widgets(QAbstractButton) if widget not in menu_buttons
        ]
        button = self.choose_item(
            [widget for widget in buttons if (ancestor or self.window).isAncestorOf(widget)]
        )
        self.last_action += f" {button.accessibleName()}"
        button.click()

    def select_tab(self):
        if nonempty_tab_bars := [
            tab_bar for tab_bar in self.window.panel_grid.tabs.values() if tab_bar.choices
        ]:
            tabs = self.choose_item(nonempty_tab_bars)
            self.last_action += f" {(tab := self.choose_item(list(tabs.choices)))}"
            tabs.buttons[tab].click()

    def click_slider(self):
        slider = self.choose_item(self.find_active_widgets(Slider))
        QTest.mouseClick(slider, LEFT_BUTTON, pos=QPoint(self.random.randrange(slider.width()), 5))

    def click_run(self):
        """Click a run's color dot or name in the runs list or the scoreboard."""
        viewport = self.choose_item(
            [self.window.sidebar.runs_list, self.window.panel_grid.scoreboard.table]
        ).viewport()
        QTest.mouseClick(
            viewport, LEFT_BUTTON, pos=QPoint(self.choose_item([10, 60]), self.random.randrange(100))
        )

    def advance_lesson(self):
        """Start a lesson, or continue the current one."""
        lessons = self.window.lessons
        if lessons.controller.lesson is None:
            lessons.controller.start_lesson(self.choose_item(lessons.controller.course))
        elif self.random.random() < 0.5:
            self.click_button(lessons.panel)
        elif lessons.panel.primary_button.isEnabled():
            wait_until(lambda: self.workspace.is_up_to_date or not self.workspace.worker.is_busy)
            lessons.panel.primary_button.click()
        else:
            lessons.controller.set_prediction(0)

    def open_file(self):
        self.window.files.prompt_and_open()

    def paste_text(self):
        QApplication.clipboard().setText(self.choose_item([*TABLES.values(), *GENERIC_INPUTS[:4]]))
        self.window.menus.actions["Paste cells"].trigger()

    def resize_window(self):
        self.window.resize(self.random.randrange(300, 1600), self.random.randrange(300, 1000))

    def move_splitter(self):
        splitter = self.choose_item([self.window.panel_grid, *self.window.panel_grid.columns])
        splitter.setSizes([self.random.randrange(1, 1000) for _ in range(splitter.count())])

    def handle_dialog(self, dialog):
        if isinstance(dialog, ExportDialog):
            self.run_export(dialog)
        elif isinstance(dialog, CheckDialog):
            self.check_steps(dialog)
        elif isinstance(dialog, TableDialog) and self.random.random() < 0.8:  # it stays open during edits
            dialog.only_skipped_checkbox.toggle()
            return
        dialog.close()

    def run_export(self, dialog):
        dialog.rows["size"].editor.setText("320x200")
        dialog.rows["seconds"].editor.setText("0.2")
        for picker in (dialog.format_picker, dialog.rows["plot"].editor):
            picker.setCurrentIndex(index := self.random.randrange(picker.count()))
            picker.activated.emit(index)
        self.visit_counts["export", dialog.format_picker.value] += dialog.export_button.isEnabled()
        dialog.export_button.click()

    def check_steps(self, dialog):
        series = self.workspace.selected_series
        run_params = series.run.params_at(slice(20)).round(4).tolist() if series else []
        steps = self.choose_item([run_params, run_params, [[0, 0], [1, 2], [1.5, 2.2]], [GENERIC_INPUTS]])
        dialog.load_steps("\n".join(", ".join(map(str, row)) for row in steps))
        wait_until(lambda: dialog.heading_label.text() != "Checking…")
        dialog.show_runs_button.click()
