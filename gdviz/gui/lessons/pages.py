"""The three pages of a lesson: Predict, Explain and Try."""

import math
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gdviz.experiment.lessons.lesson import MAX_SUGGESTIONS, Lesson
from gdviz.experiment.lessons.questions import CHOICE_LETTERS, LossTargetTask, MultipleChoiceTask, NumericTask
from gdviz.gui.lessons.controller import LessonController
from gdviz.gui.lessons.widgets import (
    ChoiceButton,
    TextBlocksWidget,
    WideButton,
    insert_nonbreaking_spaces,
    make_frame,
    make_paragraph,
)
from gdviz.gui.widgets.basic import (
    make_button,
    make_hbox,
    make_vbox,
    set_description,
    set_style_property,
)
from gdviz.gui.widgets.fields import LabeledControl, TextField
from gdviz.gui.widgets.number_parser import normalize_number_text
from gdviz.gui.widgets.style import Appearance
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import parse_number

MAX_FALSE_CLAIMS = 5
SEVERITIES = {True: "success", False: "warning", None: ""}


class PredictPage(QWidget):
    """The page with a lesson's introduction, question and answer controls."""

    def __init__(self, controller: LessonController, appearance: Appearance) -> None:
        super().__init__()
        self._controller = controller
        self.introduction, self.question = TextBlocksWidget(appearance), make_paragraph("question")
        self.choices = [ChoiceButton(letter) for letter in CHOICE_LETTERS]
        for index, choice in enumerate(self.choices):
            choice.clicked.connect(partial(controller.set_prediction, index))
        # Otherwise a stray space would start playback and reveal the answer.
        self.field = TextField(accepts_spaces=True)
        self.field.setPlaceholderText("Type a number")
        set_description(self.field, "Your prediction", "Type a number, and press Enter to run it.")
        self.field.textEdited.connect(self._parse_prediction)
        self.field.returnPressed.connect(self._submit_prediction)
        self.number_row = LabeledControl("", self.field, label_width=0)
        self.progress_label = make_paragraph("outcome")
        answers = make_vbox(*self.choices, self.number_row, self.progress_label, spacing=5)
        self._layout = make_vbox(self.introduction, self.question, answers, spacing=10)
        self.setLayout(self._layout)

    def set_question_first(self, is_first: bool) -> None:
        """Place the question above the introduction if `is_first`, as in presentation mode."""
        self._layout.removeWidget(self.introduction)
        self._layout.insertWidget(-1 if is_first else 0, self.introduction)

    def clear(self) -> None:
        """Clear the answer field and its error."""
        self.field.clear()
        self.number_row.show_error("")

    def _parse_prediction(self, text: str) -> None:
        try:
            number = parse_number(normalize_number_text(text))
        except InputError:
            number = math.nan
        self.number_row.show_error("")
        self._controller.set_prediction(number if math.isfinite(number) else None)

    def _submit_prediction(self) -> None:
        if self._controller.attempt is None:
            self.number_row.show_error("Type one number, such as 2.5 or −30.")
        else:
            self._controller.run_example()

    def show_lesson(self, lesson: Lesson) -> None:
        """Show the question of `lesson` and the state of the student's attempt."""
        controller, task = self._controller, lesson.task
        self.introduction.show_blocks(lesson.introduction)
        self.question.setText(insert_nonbreaking_spaces(lesson.question))
        self._show_choices(task if isinstance(task, MultipleChoiceTask) else MultipleChoiceTask((), 0))
        self.number_row.setVisible(isinstance(task, NumericTask))
        self.field.setReadOnly(not controller.accepts_attempts)
        self.progress_label.setVisible(isinstance(task, LossTargetTask) and not controller.has_run)
        if isinstance(task, LossTargetTask):
            outcome = task.describe_progress(controller.attempt)
            self.progress_label.setText(outcome.message)
            set_style_property(self.progress_label, "severity", SEVERITIES[outcome.is_correct])

    def _show_choices(self, task: MultipleChoiceTask) -> None:
        is_revealed = self._controller.has_run
        for index, choice_button in enumerate(self.choices):
            text, feedback = task.choices[index] if index < len(task.choices) else ("", "")
            choice_button.show_text(text)
            choice_button.show_feedback(is_revealed and index == task.answer, feedback if is_revealed else "")
            choice_button.setChecked(index == self._controller.attempt)


class ExplainPage(QWidget):
    """The page with the graded attempt and the lesson's explanation."""

    def __init__(self, controller: LessonController, appearance: Appearance) -> None:
        super().__init__()
        self._controller = controller
        self.outcome_label = make_paragraph("heading")
        self.feedback_label = make_paragraph()
        self.false_claims_label = make_paragraph("error")
        self.explanation = TextBlocksWidget(appearance)
        self._result_frame = make_frame("result", self.outcome_label, self.feedback_label)
        self.setLayout(make_vbox(self._result_frame, self.false_claims_label, self.explanation, spacing=10))

    def show_lesson(self, lesson: Lesson) -> None:
        """Show the grade, any false claims and the explanation of `lesson`."""
        outcome = lesson.task.grade_attempt(self._controller.attempt)
        false_claims = self._controller.false_claims
        self.outcome_label.setText(insert_nonbreaking_spaces(outcome.message))
        self.feedback_label.setText(insert_nonbreaking_spaces(outcome.reply))
        self.feedback_label.setVisible(bool(outcome.reply))
        set_style_property(self._result_frame, "severity", SEVERITIES[outcome.is_correct])
        self.false_claims_label.setVisible(bool(false_claims))
        self.false_claims_label.setText(
            "\n".join(["Some claims of this lesson are false.", *false_claims[:MAX_FALSE_CLAIMS]])
        )
        self.explanation.show_blocks(lesson.example.explanation)


class SuggestionWidget(QWidget):
    """A suggestion's text, button and result."""

    def __init__(self, appearance: Appearance) -> None:
        super().__init__()
        self.text, self.result_text = TextBlocksWidget(appearance), TextBlocksWidget(appearance)
        self.button = WideButton("Make this change and run it.", "action")
        self.result_frame = make_frame("result", self.result_text)
        self.setLayout(make_vbox(self.text, self.button, self.result_frame, spacing=8, margins=(0, 0, 0, 6)))


class TryPage(QWidget):
    """The page with a lesson's suggestions."""

    result_shown = Signal(QWidget)  # the `SuggestionWidget` whose result has just appeared

    def __init__(self, controller: LessonController, appearance: Appearance) -> None:
        super().__init__()
        self._controller = controller
        self.suggestion_widgets = [SuggestionWidget(appearance) for _ in range(MAX_SUGGESTIONS)]
        for index, widget in enumerate(self.suggestion_widgets):
            widget.button.clicked.connect(partial(controller.run_suggestion, index))
        self.controls_button = make_button(
            "", "Change anything yourself.", controller.toggle_controls, "link"
        )
        self.setLayout(make_vbox(*self.suggestion_widgets, make_hbox(self.controls_button, None), spacing=8))

    def show_lesson(self, lesson: Lesson) -> None:
        """Show the suggestions of `lesson`, with the result of the one that has been played."""
        controller = self._controller
        for index, widget in enumerate(self.suggestion_widgets):
            widget.setVisible(index < len(lesson.suggestions))
        for widget, suggestion in zip(self.suggestion_widgets, lesson.suggestions, strict=False):
            example = suggestion.example
            is_active = example is not None and example is controller.example and not controller.is_modified
            result_blocks = (
                example.explanation if example and is_active and controller.has_played_to_end else ()
            )
            if result_blocks and not widget.result_text.blocks:
                self.result_shown.emit(widget)
            widget.text.show_blocks(suggestion.text)
            widget.button.show_text(suggestion.button_label and f"▸  {suggestion.button_label}")
            widget.button.setAccessibleName(suggestion.button_label)
            widget.button.setChecked(is_active)
            widget.result_text.show_blocks(result_blocks)
            widget.result_frame.setVisible(bool(result_blocks))
        self.controls_button.setText(
            "Hide the controls" if controller.shows_controls else "Show all the controls"
        )
        self.controls_button.setAccessibleName(self.controls_button.text())
