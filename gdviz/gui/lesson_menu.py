"""Integration of lessons into the main window: menu, lesson panel and panel visibility."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLayout, QMenu

from gdviz.gui.components import WindowComponents
from gdviz.gui.lessons.controller import LessonController
from gdviz.gui.menu_bar import MenuBar
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

if TYPE_CHECKING:
    from gdviz.experiment.lessons.lesson import Lesson
    from gdviz.gui.lessons.panel import LessonPanel

# Pixels; in a narrower window, the sidebar and the lesson panel together leave too little width for plots.
MIN_SIDE_BY_SIDE_WIDTH = 1560


class LessonsMenu(QObject):
    """The Lessons menu. Lessons and their panel are loaded lazily to keep startup fast."""

    layout_changed = Signal()  # `hides_sidebar` may have changed

    def __init__(self, components: WindowComponents, bar: MenuBar, parent_layout: QLayout) -> None:
        """Add the menu's actions to `bar`; the panel is later appended to `parent_layout`."""
        super().__init__(components.window)
        self._components, self._bar, self._parent_layout = components, bar, parent_layout
        self.controller = LessonController(components.workspace, components.playback)
        self.panel: LessonPanel | None = None
        self.lesson_actions: list[QAction] = []
        # The user's panels while a lesson overrides them, keyed by presentation mode.
        self._saved_panels: dict[bool, set[str]] = {}
        self._layout_key: tuple[object, ...] = ()
        add_action = partial(bar.add_action, "Lessons")
        self._open_action = add_action("Open a lesson…", self.prompt_and_open)
        add_action("Close the lesson", self.controller.close, enabled=lambda: self.controller.lesson)
        bar.menus["Lessons"].aboutToShow.connect(self._populate_menu)
        for signal in (self.controller.changed, components.presentation.toggled):
            signal.connect(self._update_layout)

    @property
    def hides_sidebar(self) -> bool:
        return self.controller.lesson is not None and not self.controller.shows_controls

    def _populate_menu(self) -> None:
        menu = self._bar.menus["Lessons"]
        if not self.lesson_actions:
            chapters: dict[str, QMenu] = {}
            for number, lesson in enumerate(self.controller.course, 1):
                if lesson.chapter not in chapters:
                    chapters[lesson.chapter] = QMenu(lesson.chapter, menu)
                    menu.insertMenu(self._open_action, chapters[lesson.chapter])
                action = QAction(f"{number}. {lesson.title}", menu, checkable=True)
                action.triggered.connect(partial(self._start_lesson, lesson))
                chapters[lesson.chapter].addAction(action)
                self.lesson_actions.append(action)
            menu.insertSeparator(self._open_action)
        for index, action in enumerate(self.lesson_actions):
            action.setChecked(index == self.controller.lesson_index)
        self._bar.refresh_actions()

    def _start_lesson(self, lesson: Lesson) -> None:
        self.controller.start_lesson(lesson)

    def prompt_and_open(self) -> None:
        """Prompt for a lesson file and open it."""
        if path := self._components.files.prompt_open_path(
            "Open a lesson", "Lessons (*.toml);;All files (*)"
        ):
            self.open_lesson(path)

    def open_lesson(self, path: Path, on_error: Callable[[InputError], None] | None = None) -> None:
        """Load and validate the lesson at `path` in the background, then start it or call `on_error`."""
        self._components.tasks.start_task(
            f"Checking {path.name}…",
            partial(_load_valid_lesson, path),
            lambda result: self.controller.start_lesson(*result),
            on_error,
            kind="load",
        )

    def _update_layout(self) -> None:
        components, controller = self._components, self.controller
        if controller.lesson and self.panel is None:
            from gdviz.gui.lessons.panel import LessonPanel

            self.panel = LessonPanel(controller, components.workspace, components.appearance)
            self._parent_layout.addWidget(self.panel)
        if self.panel is None:
            return
        is_presenting = components.presentation.is_active
        is_narrow = (
            controller.shows_controls
            and not is_presenting
            and components.window.width() < MIN_SIDE_BY_SIDE_WIDTH
        )
        self.panel.set_mode(is_narrow, is_presenting)
        self.layout_changed.emit()
        self.panel.setVisible(controller.lesson is not None)
        self._select_panels(is_presenting)

    def _select_panels(self, is_presenting: bool) -> None:
        """Apply the lesson's panel selection when its state changes; otherwise keep the student's."""
        panel_grid = self._components.panel_grid
        example = self.controller.example
        hidden_panels = self.controller.hidden_panels
        if self._layout_key == (state := (id(example), hidden_panels, is_presenting)):
            return
        self._layout_key = state
        if example:
            saved_panels = self._saved_panels.setdefault(is_presenting, panel_grid.selected_panels)
            panel_grid.select_panels(set(example.panels or saved_panels) - hidden_panels or {"surface"})
        elif is_presenting in self._saved_panels:
            panel_grid.select_panels(self._saved_panels.pop(is_presenting))


def _load_valid_lesson(path: Path) -> tuple[Lesson, list[str]]:
    """Return the lesson at `path` and its false claims; raise InputError if it cannot be typeset or run."""
    from gdviz.experiment.lessons.lesson import read_lesson
    from gdviz.gui.lessons.formula import can_typeset

    lesson = read_lesson(path)
    for block in lesson.blocks:
        report_progress()
        if block.kind == "formula" and not can_typeset(block):
            raise InputError(f"{path.name} has a formula that cannot be typeset: {block.text:.80}")
    try:
        return lesson, lesson.false_claims()
    except InputError as error:
        raise InputError(f"The lesson {path.name} cannot be run. {error}") from error
