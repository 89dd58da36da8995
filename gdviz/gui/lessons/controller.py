"""Lesson state and navigation. The answer stays hidden until the student has run the example."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from gdviz.experiment.experiment import omit_keys
from gdviz.gui.state.history import HistoryEntry, Project
from gdviz.gui.state.playback import Playback
from gdviz.gui.state.workspace import DATA_DEPENDENT_FIELDS, Workspace

if TYPE_CHECKING:
    from gdviz.experiment.lessons.lesson import Example, Lesson

PAGES = {"predict": "Predict", "explain": "Explain", "try": "Try"}
# View fields that stay with a lesson's runs when it closes.
RUN_DEPENDENT_FIELDS = ("selected", *DATA_DEPENDENT_FIELDS)


class LessonController(QObject):
    """The state of the current lesson: its page, displayed example and the student's attempt."""

    started = Signal()  # a lesson opened at its first page
    changed = Signal()

    def __init__(self, workspace: Workspace, playback: Playback) -> None:
        super().__init__(workspace)
        self._workspace, self._playback = workspace, playback
        self._saved_view, self._saved_project = workspace.view, workspace.history.current.project
        self._is_opening = False
        self._reset_state(None, ())
        workspace.edited.connect(self._handle_project_change)
        workspace.results_changed.connect(self._handle_results_change)
        playback.playhead_moved.connect(self._handle_playhead_move)
        playback.playing_changed.connect(self.changed)

    def _reset_state(self, lesson: Lesson | None, false_claims: Sequence[str]) -> None:
        self.lesson, self.false_claims, self.page = lesson, false_claims, "predict"
        self.attempt: float | None = None  # in the form that the task's `grade_attempt` takes
        self.example: Example | None = None  # the displayed example
        self.has_played_to_end = False  # refers to `example`
        self._has_started = False  # playback of `example` has started
        self.has_run = self.shows_controls = self._is_play_pending = False
        self._examples_by_project: dict[Project, Example] = {}

    @cached_property
    def course(self) -> list[Lesson]:
        """The bundled lessons, in order."""
        from gdviz.experiment.lessons.lesson import load_bundled_lessons

        return load_bundled_lessons()

    @property
    def lesson_index(self) -> int | None:
        """The index of the lesson in `course`, or None if it was opened from a file."""
        return next((index for index, lesson in enumerate(self.course) if lesson is self.lesson), None)

    @property
    def hidden_panels(self) -> set[str]:
        """The panels that would reveal the answer, as even the axis limits of an empty loss plot do."""
        if self.lesson is None or self.has_run:
            return set()
        return {"detail"} if self._has_started else {"loss", "detail", *self.lesson.hidden_panels}

    @property
    def is_running(self) -> bool:
        """Whether the unmodified example is playing, or about to, and has not yet reached its end."""
        is_playing = self._playback.is_playing and self._playback.duration > 0
        return not self.has_played_to_end and (self._is_play_pending or is_playing) and not self.is_modified

    @property
    def accepts_attempts(self) -> bool:
        """Whether the prediction can still be set; False once the plots begin to reveal the answer."""
        return not (self.has_run or self.is_running or (self._has_started and self.attempt is not None))

    @property
    def is_manual(self) -> bool:
        """Whether the student is expected to drag the start point of the displayed example."""
        lesson = self.lesson
        return lesson is not None and lesson.is_interactive and self.example is lesson.example

    @property
    def is_modified(self) -> bool:
        """Whether the displayed experiment differs from the example that the text describes."""
        if self.example is None:
            return False
        current_experiment, lesson_experiment = self._workspace.experiment, self.example.document.experiment
        if self.is_manual:
            current_experiment, lesson_experiment = (
                experiment.with_options({"start": None})
                for experiment in (current_experiment, lesson_experiment)
            )
        return current_experiment != lesson_experiment

    @property
    def _is_ready(self) -> bool:
        results = self._workspace.results
        return (
            self._workspace.is_up_to_date and bool(results and results.is_complete) and not self.is_modified
        )

    def start_lesson(self, lesson: Lesson, false_claims: Sequence[str] = ()) -> None:
        """Open `lesson` at its first page; `false_claims` are listed with its explanation."""
        if self.lesson is None:
            self._saved_view = self._workspace.view
            self._saved_project = self._workspace.history.current.project
        self._reset_state(lesson, false_claims)
        self.started.emit()
        self._open_example(lesson.example)
        self.changed.emit()

    def can_switch_lesson(self, offset: int) -> bool:
        """Return whether `course` has a lesson at `offset` from the current one."""
        return self.lesson_index is not None and 0 <= self.lesson_index + offset < len(self.course)

    def switch_lesson(self, offset: int) -> None:
        """Start the lesson at `offset` from the current one, if there is one."""
        if self.lesson_index is not None and self.can_switch_lesson(offset):
            self.start_lesson(self.course[self.lesson_index + offset])

    def close(self) -> None:
        """End the lesson and restore the previous view settings, keeping the experiment."""
        if self.lesson:
            self._reset_state(None, ())
            is_same_project = self._workspace.history.current.project is self._saved_project
            retained_fields = () if is_same_project else RUN_DEPENDENT_FIELDS
            self._workspace.set_view(**omit_keys(vars(self._saved_view), retained_fields))
            self.changed.emit()

    def set_prediction(self, attempt: float | None) -> None:
        """Record `attempt` as the student's prediction, if attempts are still accepted."""
        if self.accepts_attempts:
            self.attempt = attempt
        self.changed.emit()

    def run_example(self) -> None:
        """Play the lesson's main example from step 0."""
        if self.lesson:
            self._play_example(self.lesson.example)

    def run_suggestion(self, index: int) -> None:
        """Play the example of the suggestion at `index`, if it has one."""
        if self.lesson and (example := self.lesson.suggestions[index].example):
            self._play_example(example)

    def skip_to_end(self) -> None:
        """Move the playhead to the end, if the example's results are complete."""
        if self._is_ready:
            self._playback.seek_to_step(self._playback.duration)

    def show_page(self, page: str) -> None:
        """Switch to `page`. The predict and explain pages describe the main example, so they reopen it."""
        self.page = page
        if self.lesson and page != "try" and self.example is not self.lesson.example:
            self._open_example(self.lesson.example, at_end=True)
        self.changed.emit()

    def restore_example(self) -> None:
        """Reopen the current example, discarding the student's changes."""
        if self.example:
            self._open_example(self.example, at_end=self.has_played_to_end)
            self.changed.emit()

    def toggle_controls(self) -> None:
        """Show or hide the sidebar controls."""
        self.shows_controls = not self.shows_controls
        self.changed.emit()

    def _get_revealing_fields(self, example: Example) -> dict[str, Any]:
        """Return the view fields of `example` that reveal the answer, masked by the lesson's progress."""
        view = example.document.view
        return {
            "arrows": view.arrows and self._has_started,
            "ahead": view.ahead and self.has_played_to_end,
            "answers": view.answers and self.has_run,
            "selected": view.selected if self.has_run else 0,
        }

    def _set_example(self, example: Example, at_end: bool = False) -> None:
        self.example, self._is_play_pending = example, False
        self.has_played_to_end = self._has_started = at_end

    def _open_example(self, example: Example, at_end: bool = False) -> None:
        self._playback.seek_to_step(0)
        self._set_example(example, at_end)
        document, self._is_opening = example.document, True
        view = replace(document.view, **self._get_revealing_fields(example))
        history_entry = HistoryEntry(document.experiment, Project.from_document(document, is_lesson=True))
        self._workspace.open_document(
            replace(document, view=view, playhead=float("inf") if at_end else 0.0), history_entry
        )
        self._is_opening = False
        self._examples_by_project[self._workspace.history.current.project] = example

    def _play_example(self, example: Example) -> None:
        if example is self.example and not self.is_modified:
            self._playback.seek_to_step(0)
        else:
            self._open_example(example)
        self.has_played_to_end, self._is_play_pending = False, True
        self._handle_results_change()
        self.changed.emit()

    def _handle_results_change(self) -> None:
        if self._is_play_pending and self._is_ready:
            self._is_play_pending = False
            if self._playback.duration:
                self._playback.seek_to_step(0)
                self._playback.toggle_playing()
            else:  # a lesson with zero steps has nothing to play
                self._finish_example()
        elif self.is_manual and not self.has_run and self._workspace.is_up_to_date:
            self.set_prediction(self._get_manual_loss())

    def _get_manual_loss(self) -> float | None:
        series, example = self._workspace.selected_series, self.example
        is_moved = example and self._workspace.experiment != example.document.experiment
        return (
            float(series.downsampled.train_curve.values[0])
            if series and is_moved and not self.is_modified
            else None
        )

    def _handle_playhead_move(self) -> None:
        """Update the lesson's progress, whichever control moved the playhead."""
        playback, example = self._playback, self.example
        if self.has_played_to_end or not example or not playback.playhead or not self._is_ready:
            return
        if playback.playhead >= playback.duration:
            self._finish_example()
        elif not self._has_started:
            self._has_started = True
            self._workspace.set_view(arrows=example.document.view.arrows)
            self.changed.emit()

    def _finish_example(self) -> None:
        assert self.example
        self.has_played_to_end = self._has_started = self.has_run = True
        self.page = "explain" if self.page == "predict" else self.page
        self._workspace.set_view(**self._get_revealing_fields(self.example))
        self.changed.emit()

    def _handle_project_change(self) -> None:
        """Show the example of the current project, or close the lesson if the project is not its own."""
        project = self._workspace.history.current.project
        if self.lesson is None or self._is_opening:
            return
        if (example := self._examples_by_project.get(project)) is None:
            if project.path and project is not self._saved_project:  # a saved experiment has its own view
                self._saved_view = self._workspace.view
            self.close()
            return
        if example is not self.example:
            self._set_example(example)
            self.page = self.page if example is self.lesson.example else "try"
            self._workspace.set_view(**vars(example.document.view) | self._get_revealing_fields(example))
        self.changed.emit()
