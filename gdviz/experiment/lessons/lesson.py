"""Lessons and their TOML file format, specified in docs/teaching.md."""

import re
import textwrap
import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gdviz.data.dataset import Dataset
from gdviz.experiment.documents.document import Document, View
from gdviz.experiment.documents.plot_specs import PANELS
from gdviz.experiment.documents.serialization import (
    JsonObject,
    deserialize_dataset,
    deserialize_experiment,
    deserialize_view,
    get_run_mappings,
    get_typed_value,
    make_value_error,
    serialize_view,
)
from gdviz.experiment.experiment import SOURCE_NAMES, omit_keys
from gdviz.experiment.lessons.claims import (
    RELATIVE_TOLERANCE_OPTION,
    Claim,
    is_number,
    iter_false_claims,
    parse_claims,
)
from gdviz.experiment.lessons.questions import (
    CHOICE_LETTERS,
    Choice,
    LossTargetTask,
    MultipleChoiceTask,
    NumericTask,
    Reply,
    Task,
)
from gdviz.experiment.options import collect_settings
from gdviz.objectives.formula import parse_formula
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.objectives.formula.variables import X, Y
from gdviz.utils.errors import InputError
from gdviz.utils.resources import get_resource_path

MAX_BYTES = 200_000
# Parsing a dotted key such as a.b.c takes memory quadratic in its length.
MAX_PERIODS_PER_LINE = 100
MAX_CHOICES, MAX_SUGGESTIONS, MAX_BLOCKS = len(CHOICE_LETTERS), 6, 40
MAX_LABEL_LENGTH, MAX_FORMULA_LENGTH, MAX_PARAGRAPH_LENGTH = 200, 400, 3000
EXAMPLE_KEYS = ("options", "runs", "view", "panels", "claims")
LESSON_KEYS = ("title", "chapter", "introduction", "question", "explanation", "data", "withheld", "try")
TASK_KEYS = ("choices", "answer", "within", "replies", "goal")
# Dropped when a suggestion selects another source.
SOURCE_OPTION_NAMES = SOURCE_NAMES | collect_settings(LANDSCAPES).keys()


class TextBlock(NamedTuple):
    """A paragraph of plain text, a LaTeX formula or a code listing."""

    text: str
    kind: Literal["text", "formula", "code"] = "text"


TextBlocks = tuple[TextBlock, ...]


@dataclass(frozen=True)
class Example:
    """An experiment to display, its explanation and the claims that support the explanation."""

    document: Document
    panels: frozenset[str]  # if empty, the user chooses
    explanation: TextBlocks
    claims: tuple[Claim, ...]


@dataclass(frozen=True)
class Suggestion:
    """A follow-up exercise. One without a button is left to the student and has no `example`."""

    text: TextBlocks
    button_label: str
    example: Example | None


@dataclass(frozen=True)
class Lesson:
    """A question about an example experiment, with an explanation and follow-up suggestions."""

    title: str
    chapter: str
    introduction: TextBlocks
    question: str
    task: Task
    # Panels that would reveal the answer, in addition to the loss and detail panels.
    hidden_panels: frozenset[str]
    example: Example
    suggestions: tuple[Suggestion, ...]

    @property
    def is_interactive(self) -> bool:
        """Whether the student answers by dragging the start point."""
        return isinstance(self.task, LossTargetTask)

    @property
    def examples(self) -> list[Example]:
        """The main example, followed by those of the suggestions."""
        return [self.example, *(suggestion.example for suggestion in self.suggestions if suggestion.example)]

    @property
    def blocks(self) -> list[TextBlock]:
        """All text blocks of the introduction, suggestions and explanations."""
        texts = [suggestion.text for suggestion in self.suggestions]
        texts += [example.explanation for example in self.examples]
        return [block for text_blocks in (self.introduction, *texts) for block in text_blocks]

    def false_claims(self) -> list[str]:
        """Train the runs of all examples and test their claims.

        Returns
        -------
        list of str
            A message for each claim that does not hold.
        """
        return [
            message
            for example in self.examples
            for message in iter_false_claims(example.document, example.claims)
        ]


def load_bundled_lessons() -> list[Lesson]:
    """Return the lessons shipped with gdviz, in filename order."""
    return [read_lesson(path) for path in sorted(get_resource_path("lessons").glob("*.toml"))]


def read_lesson(path: Path) -> Lesson:
    """Read a lesson file.

    Parameters
    ----------
    path : Path
        A UTF-8 TOML file of at most `MAX_BYTES` bytes.

    Returns
    -------
    Lesson
        The parsed lesson. Its claims are tested only by `Lesson.false_claims`.

    Raises
    ------
    InputError
        If the file is unreadable or not a valid lesson.
    """
    try:
        with path.open("rb") as file:
            return parse_lesson(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"Cannot read {path.name}: {(error.strerror or str(error)).lower()}.") from error
    except InputError as error:
        raise InputError(f"Cannot read the lesson {path.name}. {error}") from error


def parse_lesson(content: bytes) -> Lesson:
    """Parse the TOML bytes `content` into a lesson; raise InputError if invalid."""
    if len(content) > MAX_BYTES:
        raise InputError(f"It has more than {MAX_BYTES:,} bytes, which is the limit.")
    for line_number, line in enumerate(re.sub(rb"\.[\de+-]+ *,", b"", content).split(b"\n"), 1):
        if line.count(b".") > MAX_PERIODS_PER_LINE:
            raise InputError(
                f"Line {line_number:,} has more than {MAX_PERIODS_PER_LINE} full stops; split it."
            )
    try:
        return _build_lesson(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise InputError("It must be saved as UTF-8 text.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"It is not valid TOML: {error!s:.200}.") from error
    except InputError:
        raise
    except (ValueError, RecursionError) as error:  # Python's limits on integer digits and recursion depth
        raise InputError("It holds a number that is too long, or lists nested too deeply.") from error


def _build_lesson(mapping: JsonObject) -> Lesson:
    _reject_unknown_keys(mapping, (*LESSON_KEYS, *TASK_KEYS, *EXAMPLE_KEYS), "a lesson")
    title, question = (_parse_text(mapping.get(key), key, MAX_LABEL_LENGTH) for key in ("title", "question"))
    chapter = _parse_text(mapping["chapter"], "chapter", MAX_LABEL_LENGTH) if "chapter" in mapping else ""
    task = _parse_task({key: mapping[key] for key in TASK_KEYS if key in mapping})
    hidden_panels = _parse_panels(mapping, "withheld")
    suggestion_tables: list[Any] = get_typed_value(mapping, "try", [])
    if len(suggestion_tables) > MAX_SUGGESTIONS or not all(
        isinstance(table, dict) for table in suggestion_tables
    ):
        raise make_value_error("try", f"at most {MAX_SUGGESTIONS} [[try]] tables", suggestion_tables)
    source = deserialize_dataset(get_typed_value(mapping, "data", {})) if "data" in mapping else None
    introduction, example = _parse_text_blocks(mapping, "introduction"), _parse_example(mapping, source)
    suggestions = tuple(_parse_suggestion(table, mapping, source) for table in suggestion_tables)
    return Lesson(title, chapter, introduction, question, task, hidden_panels, example, suggestions)


def _parse_task(mapping: JsonObject) -> Task:
    if "goal" in mapping:
        _reject_unknown_keys(mapping, ("goal",), "a question with a goal")
        return LossTargetTask(_get_number(mapping, "goal"))
    if "choices" in mapping:
        _reject_unknown_keys(mapping, ("choices", "answer"), "a question with choices")
        choices = tuple(map(_parse_choice, get_typed_value(mapping, "choices", list[Any]())))
        if not 2 <= len(choices) <= MAX_CHOICES:
            raise make_value_error("choices", f"a list of 2 to {MAX_CHOICES} texts", mapping["choices"])
        if not 1 <= (answer := get_typed_value(mapping, "answer", 0)) <= len(choices):
            raise make_value_error(
                "answer", f"the number of the correct choice, from 1 to {len(choices)}", answer
            )
        return MultipleChoiceTask(choices, answer - 1)
    if "answer" not in mapping:
        raise InputError("A question needs 'choices' and an 'answer', a number as its 'answer', or a 'goal'.")
    replies = tuple(map(_parse_reply, get_typed_value(mapping, "replies", list[Any]())))
    return NumericTask(
        _get_number(mapping, "answer"),
        float(RELATIVE_TOLERANCE_OPTION.parse(mapping.get("within", 0))),
        replies,
    )


def _parse_choice(raw_value: object) -> Choice:
    mapping: JsonObject = raw_value if isinstance(raw_value, dict) else {"text": raw_value}
    _reject_unknown_keys(mapping, ("text", "reply"), "a choice")
    reply = _parse_text(mapping["reply"], "reply", MAX_PARAGRAPH_LENGTH) if "reply" in mapping else ""
    return Choice(_parse_text(mapping.get("text"), "choices", MAX_LABEL_LENGTH), reply)


def _parse_reply(raw_value: object) -> Reply:
    mapping: JsonObject = raw_value if isinstance(raw_value, dict) else {"reply": raw_value}
    _reject_unknown_keys(mapping, ("number", "reply"), "a reply")
    number = _get_number(mapping, "number") if "number" in mapping else None
    return Reply(number, _parse_text(mapping.get("reply"), "reply", MAX_PARAGRAPH_LENGTH))


def _get_number(mapping: JsonObject, key: str) -> float:
    """Return the number under `key`. An int is not converted, since its last digit sets the tolerance."""
    number: float = mapping[key]
    if not is_number(number):
        raise make_value_error(key, "a number", number)
    return number


def _parse_example(mapping: JsonObject, source: Dataset | None) -> Example:
    for run in get_run_mappings(mapping):
        _reject_unknown_keys(run, ("name", "options", "colour", "visible"), "a run")
    _reject_unknown_keys(get_typed_value(mapping, "view", {}), serialize_view(View()), "the view")
    experiment = deserialize_experiment(_with_explicit_formula_signature(mapping), source)
    view = deserialize_view(get_typed_value(mapping, "view", {}), len(experiment.run_configs))
    claims = parse_claims(get_typed_value(mapping, "claims", []), experiment)
    explanation = _parse_text_blocks(mapping, "explanation")
    return Example(Document(experiment, view), _parse_panels(mapping, "panels"), explanation, claims)


def _parse_panels(mapping: JsonObject, key: str) -> frozenset[str]:
    panels: list[Any] = get_typed_value(mapping, key, [])
    if not all(isinstance(panel, str) and panel in PANELS for panel in panels):
        raise make_value_error(key, f"a subset of {', '.join(PANELS)}", panels)
    return frozenset(panels)


def _with_explicit_formula_signature(mapping: JsonObject) -> JsonObject:
    """Return `mapping` with a formula in only x or only y rewritten as f(x, y).

    Lessons are unversioned, and the earliest ones treat such a formula as having both parameters. A signature
    such as ``f(x) =`` or a single-number start opts out.
    """
    options: JsonObject = get_typed_value(mapping, "options", {})
    starts = [
        get_typed_value(table, "options", dict[str, Any]()).get("start")
        for table in (mapping, *get_run_mappings(mapping))
    ]
    formula = options.get("formula")
    if not isinstance(formula, str) or any(_is_single_value(start) for start in starts):
        return mapping
    signature, _, body = formula.rpartition("=")
    if "(" in signature or not set(parse_formula(formula).variables) < {X, Y}:
        return mapping
    return {**mapping, "options": {**options, "formula": f"f(x, y) = {body.strip()}"}}


def _is_single_value(start: object) -> bool:
    return is_number(start) or (isinstance(start, list) and len(start) == 1)


def _parse_suggestion(mapping: JsonObject, lesson: JsonObject, source: Dataset | None) -> Suggestion:
    """Parse a [[try]] table, merging its options and view with `lesson`'s and replacing runs and panels."""
    if "button" not in mapping:
        _reject_unknown_keys(mapping, ("text", "button"), "a [[try]] without a button")
        return Suggestion(_parse_text_blocks(mapping, "text"), "", None)
    _reject_unknown_keys(mapping, ("text", "button", "explanation", *EXAMPLE_KEYS), "a [[try]]")
    lesson_options: JsonObject = get_typed_value(lesson, "options", {})
    changes: JsonObject = get_typed_value(mapping, "options", {})
    runs = [
        {**run, "options": omit_keys(get_typed_value(run, "options", {}), changes)}
        for run in get_run_mappings(lesson)
    ]
    merged_tables: dict[str, JsonObject] = {
        key: get_typed_value(lesson, key, {}) | get_typed_value(mapping, key, {})
        for key in ("options", "view")
    }
    if any(changes[name] != lesson_options.get(name) for name in changes.keys() & SOURCE_NAMES):
        merged_tables["options"] = omit_keys(merged_tables["options"], SOURCE_OPTION_NAMES - changes.keys())
    inherited_tables = {"runs": runs, "panels": lesson.get("panels", [])}
    example = _parse_example(inherited_tables | {**mapping, **merged_tables}, source)
    return Suggestion(
        _parse_text_blocks(mapping, "text"),
        _parse_text(mapping["button"], "button", MAX_LABEL_LENGTH),
        example,
    )


def _reject_unknown_keys(mapping: JsonObject, known_keys: Collection[str], section_name: str) -> None:
    for key in omit_keys(mapping, known_keys):
        raise InputError(
            f"{key!r:.60} is not a key of {section_name}. Its keys are: {', '.join(known_keys)}."
        )


def _parse_text_blocks(mapping: JsonObject, key: str) -> TextBlocks:
    """Parse `mapping[key]`: paragraphs separated by blank lines, or a list of texts, formulas and code."""
    raw_value, blocks = mapping.get(key), []
    for item in raw_value if isinstance(raw_value, list) else [raw_value]:
        if isinstance(item, dict) and list(item) == ["formula"]:
            blocks.append(TextBlock(_parse_text(item["formula"], "formula", MAX_FORMULA_LENGTH), "formula"))
        elif isinstance(item, dict) and list(item) == ["code"]:
            _parse_text(item["code"], "code", MAX_PARAGRAPH_LENGTH)
            blocks.append(TextBlock(textwrap.dedent(item["code"]).strip()[:MAX_PARAGRAPH_LENGTH], "code"))
        else:
            paragraphs = re.split(r"\n\s*\n", item.strip()) if isinstance(item, str) else [item]
            blocks += [
                TextBlock(_parse_text(paragraph, key, MAX_PARAGRAPH_LENGTH)) for paragraph in paragraphs
            ]
    if not 1 <= len(blocks) <= MAX_BLOCKS:
        raise InputError(f"{key!r} must have 1 to {MAX_BLOCKS} paragraphs and formulas, got {len(blocks):,}.")
    return tuple(blocks)


def _parse_text(text: object, key: str, max_length: int) -> str:
    if text is None:
        raise InputError(f"{key!r} is missing.")
    if not isinstance(text, str) or not text.strip():
        raise make_value_error(key, "non-empty text", text)
    if len(line := " ".join(text.split())) > max_length:
        raise InputError(f"{key!r} must have at most {max_length:,} characters per block, got {len(line):,}.")
    return line
