import random
import re
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import gdviz
from gdviz.analysis.diagnostics.convergence import LOOSE_TOLERANCE
from gdviz.experiment.lessons.claims import BACKPROP_MEASURES, MEASURES, iter_false_claims
from gdviz.experiment.lessons.lesson import (
    MAX_BYTES,
    TextBlock,
    load_bundled_lessons,
    parse_lesson,
    read_lesson,
)
from gdviz.experiment.lessons.questions import LossTargetTask, MultipleChoiceTask, NumericTask
from gdviz.utils.errors import InputError
from gdviz.utils.resources import get_resource_path

LESSONS = load_bundled_lessons()
RELEASED_LESSON_PATHS = sorted((Path(__file__).with_name("released_lessons")).glob("*.toml"))
CHOICES_TOML = 'choices = ["Yes", "No"]\nanswer = 2'
MINIMAL_LESSON = """
title = "Small"
introduction = "One.\\n\\nTwo,\\nstill two."
question = "Well?"
choices = ["Yes", "No"]
answer = 2
explanation = ["<b>So</b>", { formula = 'x^2' }]
options = { scale = "none", start = [0, 0], epochs = 1 }
runs = [{ name = "Slow", options = { lr = 0.01 } }, { name = "Fast", options = { lr = 0.05 } }]
data = { x = [1, 2, 3], y = [3, 6, 6] }
"""
parametrize_lessons = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.title)


def parse_minimal_lesson(extra_toml=""):
    return parse_lesson((MINIMAL_LESSON + extra_toml).encode())


def parse_task(task):
    return parse_lesson(MINIMAL_LESSON.replace(CHOICES_TOML, task).encode()).task


def test_lessons_have_chapters_and_suggestions():
    chapters = [chapter for chapter, _ in groupby(lesson.chapter for lesson in LESSONS)]
    assert all(chapters) and len(chapters) == len(set(chapters)) == 7
    assert len({lesson.title for lesson in LESSONS}) == 23
    assert all(lesson.suggestions for lesson in LESSONS)


@parametrize_lessons
def test_wrong_answers_have_distinct_replies(lesson):
    task = lesson.task
    if isinstance(task, MultipleChoiceTask):
        replies = [reply for index, (_, reply) in enumerate(task.choices) if index != task.answer]
        assert all(replies) and len(set(replies)) == len(replies)
    elif isinstance(task, NumericTask):
        assert task.replies[-1].number is None
        assert all(task.grade_attempt(number).reply.endswith(text) for number, text in task.replies[:-1])
    else:
        (run_config,) = lesson.example.document.experiment.run_configs
        assert run_config.options["epochs"] == 0


@parametrize_lessons
def test_every_claim_holds(lesson):
    assert all(example.claims for example in lesson.examples)
    assert lesson.false_claims() == []


def has_random_start(example):
    experiment = example.document.experiment
    return experiment.get_value("model") == "mlp" and "start" not in experiment.shared_options


@parametrize_lessons
def test_examples_set_lr_epochs_and_start_explicitly(lesson):
    for example in lesson.examples:
        experiment = example.document.experiment
        for run_index in range(len(experiment.run_configs)):
            assert {
                "lr",
                "epochs",
                "layers" if has_random_start(example) else "start",
            } <= experiment.get_explicit_options(run_index).keys()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_network_claims_hold_for_other_seeds(seed):
    """Training is chaotic, so different rounding on another CPU is equivalent to another seed."""
    examples = [example for lesson in LESSONS for example in lesson.examples if has_random_start(example)]
    assert examples
    for example in examples:
        reseeded_experiment = example.document.experiment.with_options({"seed": seed})
        assert (
            list(iter_false_claims(replace(example.document, experiment=reseeded_experiment), example.claims))
            == []
        )


@pytest.mark.parametrize("path", RELEASED_LESSON_PATHS, ids=lambda path: path.stem)
def test_released_lesson_loads_and_claims_hold(path):
    lesson, text = read_lesson(path), path.read_text("utf-8")
    assert len(lesson.suggestions) == text.count("[[try]]")
    assert all(example.claims for example in lesson.examples)
    assert lesson.false_claims() == []


@pytest.mark.parametrize(
    ("options", "parameter_count"),
    [
        ('formula = "x^2"', 2),
        ('formula = "x^2", start = [1]', 1),
        ('formula = "f(x) = x^2"', 1),
        ('formula = "w^2"', 1),
        ('formula = "x^2 + y^2"', 2),
    ],
)
def test_formula_in_x_defaults_to_two_parameters(options, parameter_count):
    text = re.sub("(?m)^(data|options) = .*", "", MINIMAL_LESSON)
    text += f"options = {{ {options}, epochs = 0 }}\nclaims = [{{ parameters = {parameter_count} }}]"
    assert parse_lesson(text.encode()).false_claims() == []


def collect_declared_numbers(example):
    """Return the numbers in the options and claims of `example`."""
    experiment = example.document.experiment
    values = [
        value
        for run_index in range(len(experiment.run_configs))
        for value in experiment.get_explicit_options(run_index).values()
    ]
    values += [experiment.source.features, experiment.source.y] if experiment.source else []
    for claim in example.claims:
        values += [claim.value, claim.step]
    return {abs(n) for value in values if not isinstance(value, str | None) for n in np.ravel(value).tolist()}


def extract_numbers(blocks):
    for text, kind in blocks:
        text = text.replace("(y = 1)", "").replace("(y = 0)", "")  # class names
        text = re.sub(r"\b2[ew]\b|\bL[12]\b|p( is| =) 50 %", "", text)  # algebra, names and definitions
        for digits, percent in re.findall(r"(\d+(?:,\d{3})*(?:\.\d+)?)( %)?", text):
            if kind == "text" or digits not in ("1", "2"):
                yield round(float(digits.replace(",", "")) / (100 if percent else 1), 12)


def get_answer_texts(task):
    """Return the answer and replies of `task`, omitting wrong choices, which may contain any number."""
    if isinstance(task, MultipleChoiceTask):
        return [task.choices[task.answer].text, *(choice.reply for choice in task.choices)]
    return (
        [str(task.target_loss)]
        if isinstance(task, LossTargetTask)
        else [str(task.answer), *(text for _, text in task.replies)]
    )


@parametrize_lessons
def test_numbers_in_text_are_options_or_claims(lesson):
    declared_numbers = collect_declared_numbers(lesson.example) | {LOOSE_TOLERANCE}
    question_blocks = map(TextBlock, [lesson.question, *get_answer_texts(lesson.task)])
    assert set(extract_numbers([*question_blocks, *lesson.example.explanation])) <= declared_numbers
    # An introduction may quote numbers from a later suggestion.
    assert set(extract_numbers(lesson.introduction)) <= declared_numbers.union(
        *map(collect_declared_numbers, lesson.examples)
    )
    for text, button, example in (vars(suggestion).values() for suggestion in lesson.suggestions):
        assert set(
            extract_numbers([*text, TextBlock(button), *example.explanation])
        ) <= declared_numbers | collect_declared_numbers(example)


def test_buggy_code_listing_matches_run():
    lesson = next(candidate for candidate in LESSONS if candidate.title == "Find the bug")
    experiment = lesson.example.document.experiment
    (code,) = (block for block in lesson.blocks if block.kind == "code")
    namespace = {
        "points": list(zip(experiment.source.x, experiment.source.y, strict=True)),
        "n": len(experiment.source),
    }
    exec(code.text, namespace)
    run = gdviz.fit(experiment.source.x, experiment.source.y, **experiment.get_explicit_options())
    assert run.params == pytest.approx((namespace["w"], namespace["b"]))


def test_choice_returns_matching_reply():
    choices = '["Yes", { text = "No", reply = "Good." }, { text = "Maybe", reply = "Decide." }]'
    task = parse_task(f"choices = {choices}\nanswer = 2")
    assert task.grade_attempt(0) == (False, "The answer is “No”.", "You chose A.")
    assert task.grade_attempt(1) == (True, "You predicted it: “No”.", "Good.")
    assert task.grade_attempt(2) == (False, "The answer is “No”.", "You chose C. Decide.")
    assert task.grade_attempt(None) == (None, "The answer is “No”.", "")


def test_numeric_answer_uses_last_digit_or_relative_tolerance():
    task = parse_task('answer = -2.5\nreplies = ["Think.", { number = 2.5, reply = "The sign." }]')
    assert [task.grade_attempt(answer).is_correct for answer in (-2.54, -2.56, None)] == [True, False, None]
    assert task.grade_attempt(2.51) == (False, "The answer is −2.5.", "You said 2.51. The sign.")
    assert task.grade_attempt(0).reply == "You said 0. Think."
    assert [
        parse_task("answer = 200\nwithin = 0.1").grade_attempt(answer).is_correct for answer in (219, 221)
    ] == [True, False]


def test_goal_is_met_below_target_loss():
    task = parse_task("goal = 1.5")
    assert [task.grade_attempt(loss).is_correct for loss in (1.49, 1.5, None)] == [True, False, None]
    assert [task.describe_progress(loss).is_correct for loss in (1.49, 1.5, None)] == [True, None, None]


def test_text_is_split_into_paragraphs_and_formulas():
    lesson = parse_minimal_lesson()
    assert lesson.introduction == (TextBlock("One."), TextBlock("Two, still two."))
    assert lesson.example.explanation == (TextBlock("<b>So</b>"), TextBlock("x^2", "formula"))


def test_crlf_and_bom_are_accepted():
    lesson = parse_lesson(MINIMAL_LESSON.replace("\n", "\r\n").encode("utf-8-sig"))
    assert lesson.blocks == parse_minimal_lesson().blocks


def test_long_data_line_is_parsed():
    points = str([index + 0.5 for index in range(1000)])
    lesson = parse_lesson(MINIMAL_LESSON.replace("[1, 2, 3]", points).replace("[3, 6, 6]", points).encode())
    assert len(lesson.example.document.experiment.source) == 1000


def test_suggestion_with_new_objective_drops_previous_settings():
    text = (
        re.sub("(?m)^(data|options) = .*", "", MINIMAL_LESSON)
        + 'options = { landscape = "bowl", tilt = 10 }\n'
    )
    format_suggestion = '[[try]]\ntext = "a"\nbutton = "b"\nexplanation = "c"\noptions = {{ {} }}\n'.format
    lesson = parse_lesson(
        (text + format_suggestion('formula = "w^2"') + format_suggestion('landscape = "bowl"')).encode()
    )
    shared_options = [example.document.experiment.shared_options for example in lesson.examples]
    assert shared_options[1:] == [{"formula": "w^2"}, {"landscape": "bowl", "tilt": 10}]


def test_suggestion_overrides_all_runs_and_keeps_other_options():
    lesson = parse_minimal_lesson(
        '[[try]]\ntext = "a"\nbutton = "b"\nexplanation = "c"\noptions = { lr = 0.1 }'
    )
    base_experiment, suggested_experiment = (example.document.experiment for example in lesson.examples)
    assert [suggested_experiment.get_explicit_options(run_index) for run_index in (0, 1)] == [
        {**base_experiment.get_explicit_options(run_index), "lr": 0.1} for run_index in (0, 1)
    ]
    assert suggested_experiment.source is base_experiment.source


@pytest.mark.parametrize(
    ("claim", "expected_error"),
    [
        ('run = "Fast", params = [1.1, 0.5], train_loss = 5.9', None),
        ('run = "Fast", train_loss = 6', None),
        ('run = "Fast", train_loss = 6.0', "Fast: train_loss is 5.89667, not 6."),
        ('run = "Fast", train_loss = 6.0, within = 0.02', None),
        ('run = "Fast", train_loss = 6, within = 0.01', "Fast: train_loss is 5.89667, not 6."),
        ("params = 0.22", "Slow: params is 0.22, 0.1, not 0.22."),
        ("step = 0, gradient = [-22, 10]", "Slow: gradient at step 0 is -22, -10, not -22, 10."),
        ("step = 2, train_loss = 1", "Slow: train_loss at step 2 is undefined, not 1."),
        ('status = "converged"', "Slow: status is unfinished, not converged."),
        ('run = "Fast", params = { above = 0.4, below = 1.2 }', None),
        ('run = "Fast", params = { above = 0.6 }', "Fast: params is 1.1, 0.5, not above 0.6."),
        ('run = "Fast", largest_weight = 1.1, zero_weights = 0, parameters = 2', None),
        ("test_fit = { below = 1 }", "Slow: test_fit is undefined, not below 1."),
        ("arrival = 1", "Slow: arrival is never, not 1."),
        ('rising = "distance", runs = ["Fast", "Slow"]', None),
        ('rising = "steps", runs = ["Fast", "Slow"]', "Fast, Slow: steps is 1, 1, not rising."),
    ],
)
def test_false_claim_is_reported(claim, expected_error):
    assert parse_minimal_lesson(f"claims = [{{ {claim} }}]").false_claims() == (
        [expected_error] if expected_error else []
    )


@pytest.mark.parametrize(
    ("run_name", "steps"),
    [("Plain, η 0.1", 1), ("Plain, η 0.2", 2), ("Gradient descent", 3), ("Given steps", 4)],
)
def test_claim_accepts_run_name_from_earlier_release(run_name, steps):
    text = re.sub("(?m)^(data|options|runs) = .*", "", MINIMAL_LESSON)
    text += f"""
        options = {{ formula = "w^2" }}
        runs = [
            {{ options = {{ lr = 0.1, epochs = 1 }} }},
            {{ options = {{ lr = 0.2, epochs = 2 }} }},
            {{ name = "Gradient descent", options = {{ lr = 0.1, epochs = 3 }} }},
            {{ options = {{ path = [[0, 1], [4, 0]] }} }},
        ]
        claims = [{{ run = "{run_name}", steps = {steps} }}]"""
    assert parse_lesson(text.encode()).false_claims() == []


def test_every_measure_evaluates_or_is_undefined():
    landscape = (
        re.sub("(?m)^(data|options) = .*", "", MINIMAL_LESSON) + 'options = { formula = "x", epochs = 0 }\n'
    )
    measures = [*MEASURES, *BACKPROP_MEASURES]
    claims = "claims = [{" + ", ".join(f"{name} = -7" for name in measures) + "}]"
    for text in (MINIMAL_LESSON, landscape):
        assert len(parse_lesson((text + claims).encode()).false_claims()) == len(measures)


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ('title = "Small"', "", "'title' is missing"),
        ("question", "qestion", "'qestion' is not a key of a lesson"),
        ("answer = 2", "answer = 0", "from 1 to 2, got 0"),
        ("answer = 2", "answer = ", "not valid TOML.*line 6"),
        ('"Yes", ', "", "2 to 6 texts"),
        ("'x^2'", "3", "'formula' must be non-empty text, got 3"),
        ("epochs", "epoch", "Did you mean epochs"),
        ("options = { lr = 0.01 }", "lr = 0.01", "'lr' is not a key of a run"),
        ("[3, 6, 6]", "[3, 6]", "'x' has 3 values"),
        ("data =", 'claims = [{ run = "Adam", steps = 1 }]\ndata =', "the runs are: Slow, Fast"),
        ("data =", "claims = [{ speed = 1 }]\ndata =", "cannot measure 'speed'"),
        ("data =", "claims = [{ steps = nan }]\ndata =", "text, a number, a list"),
        ("data =", "claims = [{ steps = { over = 1 } }]\ndata =", "such as { above"),
        ("data =", 'panels = ["map"]\ndata =', "'panels' must be a subset of data, surface"),
        ("answer = 2", "answer = 2\ngoal = 1", "'choices' is not a key of a question with a goal"),
        ('"Yes"', '{ text = "Yes", replay = "" }', "'replay' is not a key of a choice"),
        (CHOICES_TOML, "", "A question needs"),
        (CHOICES_TOML, 'answer = "two"', "'answer' must be a number, got 'two'"),
        (CHOICES_TOML, "answer = 1\nreplies = [{ number = 2 }]", "'reply' is missing"),
        ("data =", '[[try]]\ntext = "a"\ndata =', r"'data' is not a key of a \[\[try\]\]"),
    ],
)
def test_invalid_lesson_error_names_cause(old_text, new_text, message, tmp_path):
    (path := tmp_path / "custom.toml").write_text(MINIMAL_LESSON.replace(old_text, new_text), "utf-8")
    with pytest.raises(InputError, match=f"custom.toml.*{message}"):
        read_lesson(path)


def test_missing_file_error_names_file(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read missing\.toml"):
        read_lesson(tmp_path / "missing.toml")


MALFORMED_LESSONS = {
    "200,000 bytes": b"#" * (MAX_BYTES + 1),
    "UTF-8": MINIMAL_LESSON.encode("utf-16"),
    "full stops": b"a." * 90_000 + b"a = 1",
    "nested too deeply": b"a = " + b"[" * 90_000,
    "too long": MINIMAL_LESSON.replace("epochs = 1", "epochs = 0x" + "f" * 90_000).encode(),
}


@pytest.mark.parametrize("message", MALFORMED_LESSONS)
def test_malformed_lesson_raises_with_bounded_memory(message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            parse_lesson(MALFORMED_LESSONS[message])
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("resource_limits")
def test_corrupted_lesson_parses_or_raises_input_error():
    rng, parsed_count = random.Random(0), 0
    texts = [path.read_text("utf-8") for path in sorted(get_resource_path("lessons").glob("*.toml"))]
    values = [
        "[]",
        "{}",
        "[[]]",
        "[{}]",
        '""',
        '"x"',
        "true",
        "-1",
        "0",
        "1e400",
        "nan",
        "2020-01-31",
        "[1, 2]",
    ]
    value_pattern = re.compile(r'(?<== )("[^"\n]+"|[-\w.]+|\[[^][]*\]|\{[^{}]*\})')
    for _ in range(600):
        text = rng.choice(texts)
        start, stop = rng.choice(list(value_pattern.finditer(text))).span()
        cut_index, random_line = rng.randrange(len(text)), rng.choice(text.splitlines())
        text = rng.choice(
            [
                text[:start] + rng.choice(values) + text[stop:],
                text[:start] + rng.choice(value_pattern.findall(text)) + text[stop:],
                text[:cut_index]
                + rng.choice(["", '"', "\0", "[", random_line])
                + text[cut_index + rng.randrange(9) :],
                text.replace(random_line, "", 1),
            ]
        )
        with suppress(InputError):
            parsed_count += bool(parse_lesson(text.encode()).blocks)
    assert 40 < parsed_count < 560
