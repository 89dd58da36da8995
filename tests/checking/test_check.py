import numpy as np
import pandas as pd
import pytest

import gdviz
from gdviz.checking.hypotheses import Hypothesis
from gdviz.experiment.documents.file_format import load_document
from gdviz.training.bugs.registry import BUGS
from tests.checking import students

RNG = np.random.default_rng(1)
X = RNG.uniform(0, 4, (25, 1))
Y = 3 * X[:, 0] + 20 + RNG.normal(size=25)
BUG_CASES = [(loop, bug) for loop, (_, bugs) in students.LOOPS.items() for bug in bugs.split()]


def compute_path(loop, bug=None, lr=0.05, steps=40, start=(0, 0)):
    with np.errstate(all="ignore"):
        return np.array(list(loop(X, Y, lr, steps, start, bug)), float)


def get_test_id(value):
    return getattr(value, "__name__", str(value))


@pytest.mark.parametrize("loop", students.LOOPS, ids=get_test_id)
def test_correct_loop_has_no_false_positive(loop):
    for seed in range(12):
        steps, x, y, options, description, _ = students.make_case(loop, None, seed)
        assert gdviz.check(steps, x, y, **options).status == "correct", description


@pytest.mark.parametrize(("loop", "bug"), BUG_CASES, ids=get_test_id)
def test_bug_that_changes_steps_is_detected(loop, bug):
    steps, x, y, options, description, first_mismatch_row = students.make_case(
        loop, bug, BUG_CASES.index((loop, bug))
    )
    result = gdviz.check(steps, x, y, **options)
    assert bug in result.mistakes or (first_mismatch_row is None and result.status == "correct"), description


def test_student_loops_cover_all_bugs():
    assert {bug for _, bug in BUG_CASES} == set(BUGS)


@pytest.mark.parametrize(
    ("loop", "bug"),
    [
        bug_case
        for bug_case in BUG_CASES
        if bug_case[0] not in (students.train_logistic, students.train_float32)
    ],
    ids=get_test_id,
)
def test_result_reproduces_path_and_reports_first_mismatch(loop, bug):
    lr = 0.002 if loop is students.train_with_column_vectors else 0.05
    observed, reference = compute_path(loop, bug, lr), compute_path(loop, None, lr)
    result = gdviz.check(observed, X, Y, lr=lr, **students.LOOPS[loop][0])
    assert (result.status, result.mistake) == ("mistake", bug)
    assert result.step == np.flatnonzero(~np.isclose(observed, reference, rtol=1e-9).all(axis=1))[0]
    assert gdviz.fit(X, Y, **result.options).path == pytest.approx(observed, rel=1e-9)
    assert result.correct_run.path == pytest.approx(reference, rel=1e-9)
    assert BUGS[bug].correct_code in result.message


@pytest.mark.parametrize(
    ("loop", "lr", "expected_text"),
    [
        (students.train_with_design_matrix, 0.05, "halved"),
        (students.train_with_column_vectors, 0.002, "summed"),
    ],
    ids=get_test_id,
)
def test_loss_convention_is_reported_as_correct(loop, lr, expected_text):
    result = gdviz.check(compute_path(loop, lr=lr).round(5), X, Y, lr=lr)
    assert (result.status, result.mistake, result.step) == ("correct", None, None)
    assert expected_text in result.message and result.options["lr"] == lr


@pytest.mark.parametrize("stride", [1, 10])
def test_correct_loop_ending_in_nan_is_diagnosed_as_diverged(stride):
    observed = compute_path(students.train_with_design_matrix, lr=0.8, steps=800)[::stride]
    result = gdviz.check(observed, X, Y)
    assert np.isnan(observed[-1]).all() and result.status == "correct" and result.options["lr"] == 0.4
    assert result.run.status == "diverged" and result.run.message in result.message


def test_unexpected_nan_is_unexplained():
    result = gdviz.check([*compute_path(students.train_row_by_row), (np.nan, np.nan)], X, Y)
    assert (result.status, result.step) == ("unexplained", 41) and "you have NaN" in result.message


@pytest.mark.parametrize("lr", [0.05, None])
@pytest.mark.parametrize("bug", [None, "sequential"])
def test_single_wrong_digit_is_unexplained(bug, lr):
    observed = compute_path(students.train_row_by_row, bug).round(4)
    observed[17, 1] = round(observed[17, 1] + 0.0003, 4)
    result = gdviz.check(observed, X, Y, lr=lr)
    assert (result.status, result.mistake, result.step) == ("unexplained", None, 1 if bug else 17)
    assert result.run.path.tolist() == observed.tolist()


def test_unexplained_step_message_shows_expected_update():
    result = gdviz.check([(0, 0), (0.7, 0.9), (1.1, 1.5)], [1, 2, 3], [2, 4, 6], lr=0.1)
    assert "slope:  0 − 0.1 × (-18.6667) = 1.86667, you have 0.7" in result.message
    assert "intercept:  0 − 0.1 × (-8) = 0.8, you have 0.9" in result.message


def test_lr_mismatch_is_reported():
    result = gdviz.check(compute_path(students.train_row_by_row), X, Y, lr=0.015)
    assert result.status == "unexplained" and "at a learning rate of 0.05" in result.message


def test_indistinguishable_bugs_are_all_listed():
    x, y = [-1.0, 1.0], [-1.0, 3.0]  # with two rows, skipping the first leaves only the last
    steps = [(0.0, 0.0), (0.3, 0.3), (0.54, 0.54), (0.732, 0.732)]
    result = gdviz.check(steps, x, y, lr=0.1)
    assert result.mistake == "last-row" and result.mistakes == ["last-row", "skipped-row"]
    assert "skipped-row" in result.message


def test_constant_path_is_not_correct():
    assert gdviz.check([(0.25, 0.75)] * 9, X, Y).status == "unexplained"
    assert gdviz.check(np.ones((9, 2), int), X, Y).mistake == "truncated"
    assert gdviz.check(np.ones((9, 2)), X, Y).status == "unexplained"


def test_bug_is_detected_when_gradient_cancels():
    steps, x, y, options, *_ = students.make_case(students.train_logistic, "missing-x", 7045)
    assert "missing-x" in gdviz.check(steps, x, y, **options).mistakes


@pytest.mark.parametrize("bug", [None, "uncorrected"])
def test_adam_stride_and_lr_are_inferred(bug):
    result = gdviz.check(compute_path(students.train_adam, bug, 0.01, 300)[::10], X, Y, optimizer="adam")
    assert (result.status, result.mistake) == ("mistake" if bug else "correct", bug)


@pytest.mark.parametrize("initial_value", [np.nan, np.inf, -1e200])
def test_out_of_range_first_step_raises(initial_value):
    with pytest.raises(gdviz.InputError, match="first row of steps"):
        gdviz.check([(initial_value, 0), (1, 2), (2, 3)], X, Y)


def test_large_stride_exceeds_search_budget(monkeypatch):
    monkeypatch.setattr("gdviz.checking.hypotheses.BACKGROUND_BUDGET", 10**6)
    with pytest.raises(gdviz.InputError, match="Print every one of the first steps"):
        gdviz.check([(0, 0, 0), (50_000, 1.5, 2.5), (100_000, 0.5, 7.5)], X, Y)


def test_rounded_start_has_bounded_replay_count(monkeypatch):
    x = np.random.default_rng(2).normal(size=(40, 30))
    steps = np.array(
        list(students.train_with_design_matrix(x, x[:, 0], 0.01, 9, np.zeros(31), "frozen"))
    ).round(9)
    replay_calls, original_method = [], Hypothesis.replay_points
    monkeypatch.setattr(
        Hypothesis, "replay_points", lambda *args: replay_calls.append(1) or original_method(*args)
    )
    # 11,000 with one replay per parameter.
    assert gdviz.check(steps, x, x[:, 0]).mistake == "frozen" and len(replay_calls) < 3000


def test_standardized_path_is_accepted_in_both_units():
    x, y = (X - X.mean()) / X.std(), (Y - Y.mean()) / Y.std()
    scaled_path = np.array(list(students.train_row_by_row(x, y, 0.1, 20, (0, 0)))).round(6)
    result = gdviz.check(scaled_path, X, Y, scale="standard")
    assert result.status == "correct" and gdviz.check(scaled_path, X, Y).status == "unexplained"
    assert gdviz.check(result.run.path.round(6), X, Y, scale="standard").options["lr"] == 0.1


def test_adam_rounding_amplification_is_not_bug():
    result = gdviz.check(compute_path(students.train_adam, lr=1.0, steps=15_000), X, Y, optimizer="adam")
    assert result.status == "correct" and "only approximately" in result.message


def test_sgd_epoch_log_with_named_columns_is_correct():
    w = b = 0.0
    log = []
    for epoch in range(1, 9):
        for x, y in zip(X[:, 0], Y, strict=True):
            w, b = w - 0.01 * (w * x + b - y) * x, b - 0.01 * (w * x + b - y)
        log.append({"epoch": epoch, "bias": round(b, 3), "weight": round(w, 3)})
    result = gdviz.check(pd.DataFrame(log), X, Y, method="sgd", lr=0.01)
    assert result.status == "correct" and (result.options["epochs"], result.options["start"]) == (8, (0, 0))


def test_univariate_formula_is_checked():
    assert gdviz.check([10, 6, 3.6, 2.16], formula="x^2").options["lr"] == 0.2
    assert gdviz.check([10, 14, 19.6, 27.44], formula="x^2", lr=0.2).mistake == "uphill"


def test_external_path_round_trips_with_reference_run(tmp_path):
    observed = "\n".join(f"step {5 * i}: w = {i**0.5:.3f}, b = {i * i / 7:.3f}" for i in range(6))
    result = gdviz.check(observed, X, Y, lr=0.01)
    assert result.run.params_at([0, 5, 7]) == pytest.approx(np.array([(0, 0), (1, 0.143), (1.1656, 0.3142)]))
    assert result.run.fix is None
    document = load_document(result.export(tmp_path / "observed.gdviz").path)
    assert [document.experiment.get_run_name(run_index) for run_index in (0, 1)] == ["Correct", "Yours"]
    assert (document.playhead, document.experiment.get_value("path", 1)) == (5, result.options["path"])
    with pytest.raises(gdviz.InputError, match="no training loop to export"):
        result.export(tmp_path / "observed.py")


def test_nonconverging_bug_has_limited_step_count():
    buggy_run = gdviz.fit(X, Y, mistake="accumulated")
    assert (
        buggy_run.steps == max(200, 2 * gdviz.fit(X, Y).steps)
        and BUGS["accumulated"].description[:30] in buggy_run.message
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"mistake": "uncorrected"}, "needs Adam"),
        ({"mistake": "penalised-intercept"}, "needs a penalty"),
        ({"mistake": "last-row", "method": "sgd"}, "several rows"),
        ({"mistake": "missing-x", "model": "sine"}, "linear or two-class logistic"),
        ({"mistake": "uphill", "optimizer": "newton"}, "learning rate"),
        ({"mistake": "frozen", "variant": 3}, "at most 2"),
        ({"path": [(0, 1, 2), (0, 2, 3)]}, "increase from 0"),
        ({"path": [(0, 1), (1, 2)]}, "the model has 2"),
    ],
    ids=str,
)
def test_inapplicable_bug_raises_with_reason(options, expected_message):
    with pytest.raises(gdviz.InputError, match=expected_message):
        gdviz.fit(X, Y, **options)
