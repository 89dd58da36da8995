"""Lesson tasks and their grading: multiple choice, a numeric answer or a target loss."""

from dataclasses import dataclass
from typing import NamedTuple

from gdviz.experiment.lessons.claims import is_close
from gdviz.utils.formatting import format_number

CHOICE_LETTERS = "ABCDEF"  # label the choices, for voting in class


class GradeResult(NamedTuple):
    """The result of grading an attempt."""

    is_correct: bool | None  # None if the student made no attempt
    message: str
    reply: str = ""  # feedback on this particular attempt


class Choice(NamedTuple):
    """A multiple-choice option and the feedback for choosing it."""

    text: str
    reply: str = ""


@dataclass(frozen=True)
class MultipleChoiceTask:
    """A question with one correct choice."""

    choices: tuple[Choice, ...]
    answer: int  # index into `choices`, as is an attempt

    def grade_attempt(self, attempt: float | None) -> GradeResult:
        """Grade `attempt`, an index into `choices` or None if unanswered."""
        answer = f"“{self.choices[self.answer].text}”"
        if attempt is None:
            return _make_unanswered_result(answer)
        reply = self.choices[int(attempt)].reply
        if attempt == self.answer:
            return _make_correct_result(answer, reply)
        return _make_incorrect_result(answer, f"You chose {CHOICE_LETTERS[int(attempt)]}. {reply}")


class Reply(NamedTuple):
    """Feedback for an incorrect numeric answer."""

    number: float | None  # None matches any other incorrect answer
    text: str


@dataclass(frozen=True)
class NumericTask:
    """A question whose answer is a number."""

    answer: float
    relative_tolerance: float = 0.0  # as in `Claim`
    replies: tuple[Reply, ...] = ()

    def grade_attempt(self, attempt: float | None) -> GradeResult:
        """Grade `attempt`, a number or None if unanswered."""
        if attempt is None:
            return _make_unanswered_result(_format_answer(self.answer))
        if self._is_within_tolerance(attempt, self.answer):
            return _make_correct_result(_format_answer(self.answer))
        matching_replies = (
            text
            for reply_value, text in self.replies
            if reply_value is not None and self._is_within_tolerance(attempt, reply_value)
        )
        default_replies = (text for reply_value, text in self.replies if reply_value is None)
        reply = next(matching_replies, next(default_replies, ""))
        return _make_incorrect_result(
            _format_answer(self.answer), f"You said {_format_answer(attempt)}. {reply}"
        )

    def _is_within_tolerance(self, attempt: float, number: float) -> bool:
        return is_close(attempt, number, self.relative_tolerance)


@dataclass(frozen=True)
class LossTargetTask:
    """A task to drag the start point to a loss below `target_loss`. An attempt is the loss there."""

    target_loss: float

    def describe_progress(self, attempt: float | None) -> GradeResult:
        """Return interim feedback on the loss `attempt`, which is None until the point is moved."""
        if attempt is None:
            return GradeResult(None, "The point has not been moved yet.")
        if attempt < self.target_loss:
            return GradeResult(True, f"Your loss is {_format_answer(attempt, 4)}. That will do!")
        return GradeResult(None, f"Your loss is {_format_answer(attempt, 4)}. Keep going.")

    def grade_attempt(self, attempt: float | None) -> GradeResult:
        """Grade the loss `attempt`, which is None if the point was never moved."""
        target_text = _format_answer(self.target_loss)
        if attempt is None:
            return GradeResult(None, f"The goal was a loss below {target_text}.")
        if attempt < self.target_loss:
            return GradeResult(
                True, f"You did it: your loss of {_format_answer(attempt, 4)} is below {target_text}."
            )
        return GradeResult(
            False, f"Your loss was {_format_answer(attempt, 4)}, and the goal was one below {target_text}."
        )


Task = MultipleChoiceTask | NumericTask | LossTargetTask


def _make_unanswered_result(answer: str) -> GradeResult:
    return GradeResult(None, f"The answer is {answer}.")


def _make_correct_result(answer: str, reply: str = "") -> GradeResult:
    return GradeResult(True, f"You predicted it: {answer}.", reply)


def _make_incorrect_result(answer: str, reply: str) -> GradeResult:
    return GradeResult(False, f"The answer is {answer}.", reply.strip())


def _format_answer(number: float, digits: int = 10) -> str:
    return format_number(number, digits).replace("-", "−")
