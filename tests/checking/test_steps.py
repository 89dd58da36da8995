import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gdviz import InputError
from gdviz.checking.steps import read_steps

ROWS = [(0.0, 0.0), (0.51, -0.12), (1.25, -0.2), (1.5, -0.31)]
ARRAY = np.array(ROWS)
DATA_FRAME = pd.DataFrame(ROWS, columns=["w", "b"])


def format_lines(template):
    return "\n".join(
        template.format(i=10 * i, w=w, b=b, a=np.array([w, b]), c=np.array([[w], [b]]))
        for i, (w, b) in enumerate(ROWS)
    )


NUMBERED_LOGS = [
    format_lines("epoch {i}: w = {w}, b = {b}, cost = 4.2"),
    format_lines(
        "Iteration {i:4}: Cost 1.41e+04  dj_dw: -6.5e+02, dj_db: -4.0e+02  w: {w: 0.3e}, b:{b: 0.5e}"
    ),
    format_lines("Epoch [{i}/100], Loss: 0.3, w: tensor([{w}]) b: tensor({b}, grad_fn=<AddBackward0>)"),
    format_lines("After {i} iterations m = {w}, b = {b}, error = 112.6"),
    format_lines("2024-01-05 10:11:12,345 INFO step={i} theta={a} loss=3 grad=[1. 2.]"),
    format_lines("Epoch {i}\n  slope: {w}\n  intercept: {b}\n  MSE: 12.5\n"),
    format_lines("iter {i} of 100: {c}"),
    format_lines("{i} {w} {b}"),
    format_lines("{i}: y = {w}x + {b}").replace("+ -", "- "),
    format_lines("epoch {i}: {w} {b}"),
    format_lines("epoch {i}: k = {w}, b = {b}"),
    format_lines("k = {i}, beta = {w}, alpha = {b}"),
    format_lines("k = {i}, w = {w}, alpha = 0.01, b = {b}"),
    "learning rate: 0.01\nTraining on 50 rows\n"
    + format_lines("step {i} w={w} b={b}")
    + "\nFinal w=1.5 b=-0.31\nR2 = 0.9",
    "epoch,loss,w,b\n" + format_lines("{i},4.2,{w},{b}"),
    "| step | w | b | cost |\n|---|---|---|---|\n" + format_lines("| {i} | {w} | {b} | 3.5 |"),
    "Schritt;w;b\r\n" + format_lines("{i};{w};{b}\r").replace(".", ","),
    [{"epoch": 10 * i, "loss": 3.0, "w": w, "b": b} for i, (w, b) in enumerate(ROWS)],
    json.dumps([{"epoch": 10 * i, "w": w, "b": b} for i, (w, b) in enumerate(ROWS)], indent=1),
    [(10 * i, w, b) for i, (w, b) in enumerate(ROWS)],
    DATA_FRAME.set_index(DATA_FRAME.index * 10).to_csv(),
    DATA_FRAME.set_index(DATA_FRAME.index * 10).to_string(),
]
UNNUMBERED_LOGS = [
    ROWS,
    ARRAY,
    ARRAY[:, :, None],
    DATA_FRAME,
    DATA_FRAME.to_dict("list"),
    [(np.array([w]), np.float64(b)) for w, b in ROWS],
    str(ROWS),
    str([(np.float64(w), np.float64(b)) for w, b in ROWS]),
    str(ARRAY),
    repr(ARRAY),
    str(list(ARRAY)),
    format_lines("{a}"),
    format_lines("{c}"),
    format_lines("{w},{b}"),
    format_lines("{w}\t{b}"),
    format_lines("w = {w}\nb = {b}"),
    format_lines("θ₁ = {w}, θ₂ = {b}").replace("-", "−"),
    format_lines("theta[1]={w} theta[2]={b}").splitlines(),
    pd.DataFrame(ROWS).to_csv(index=False),
]


@pytest.mark.parametrize("log_index", range(len(NUMBERED_LOGS)))
def test_numbered_log_is_parsed(log_index):
    steps = read_steps(NUMBERED_LOGS[log_index], 2)
    assert steps.values.tolist() == ARRAY.tolist() and steps.labels.tolist() == [0, 10, 20, 30]


@pytest.mark.parametrize("log_index", range(len(UNNUMBERED_LOGS)))
def test_unnumbered_log_is_parsed(log_index):
    steps = read_steps(UNNUMBERED_LOGS[log_index], 2)
    assert steps.values.tolist() == ARRAY.tolist() and steps.labels is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_log_is_read_from_path(encoding, tmp_path):
    (tmp_path / "log.txt").write_text(NUMBERED_LOGS[0], encoding)
    assert read_steps(str(tmp_path / "log.txt"), 2).values.tolist() == ARRAY.tolist()


def test_separate_initial_point_is_first_row():
    steps = read_steps("Initial: w = 1.5, b = 2.5\nepoch 0: w = 1.6, b = 2.4\nepoch 1: w = 1.7, b = 2.3", 2)
    assert steps.values[0].tolist() == [1.5, 2.5] and steps.labels.tolist() == [-1, 0, 1]


def test_column_orders_use_names_and_allow_unnamed_loss():
    assert read_steps(format_lines("theta0={b} theta1={w}"), 2).list_column_orders(2, True) == [
        (1, 0),
        (0, 1),
    ]
    assert read_steps(format_lines("{w} {b} 4.5"), 2).list_column_orders(2, False) == [(0, 1), (1, 2)]


@pytest.mark.parametrize("template", ["{:.2f}", "{:.6f}", "{:.3e}", "{:g}", "{:.3g}", "round", "numpy"])
def test_rounding_error_bound_is_tight(template):
    exact_values = np.geomspace(1e-6, 1e7, 200)[:, None] * [1.2345678912, -0.7654321987]
    formatters = {"round": lambda row: str([round(v, 4) for v in row.tolist()]), "numpy": str}
    text = "\n".join(
        map(formatters.get(template, lambda row: " ".join(map(template.format, row))), exact_values)
    )
    steps = read_steps(text, 2)
    error_ratios = np.abs(steps.values - exact_values) / steps.errors
    assert error_ratios.max() <= 1.001 and np.median(error_ratios) > 0.3


@pytest.mark.parametrize(
    ("steps", "expected_message"),
    [
        ("", "No steps"),
        ([], "No steps"),
        ("epoch 1: cost = 3\nepoch 2: cost = 2", "No steps"),
        ("w = 1, b = 2", "Only one"),
        ([1.5, 2.5, 3.5], "has 2 parameters"),
        (np.ones((9, 9)), "9 numbers"),
        ("no-such-log.txt", "no such file"),
        (7, "a row of numbers"),
        ([[1, None], [2, 3]], "a row of numbers"),
        (np.zeros((1_000_001, 2)), "more than 2,000,000"),
        (itertools.repeat((1, 2)), "more than 2,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_log_error_states_requirement(steps, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_steps(steps, 2)


FUZZ_TOKENS = [
    *"[](){},;:=\t\n\n\n -+.e/|θ٣²",
    "epoch ",
    "w",
    "b",
    "nan",
    "inf",
    "0",
    "1",
    "2.5",
    "1e999",
    "...",
    "9" * 400,
]


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(FUZZ_TOKENS), max_size=40).map("".join).map(lambda text: f"{text}\n{text}")
    | st.recursive(st.floats() | st.integers() | st.text(max_size=3) | st.none(), st.lists, max_leaves=12)
)
def test_arbitrary_input_gives_steps_or_input_error(resource_limits, raw_steps):
    try:
        steps = read_steps(raw_steps, 2)
    except InputError:
        return
    assert steps.values.shape == steps.errors.shape and np.all(steps.errors >= 0)


@pytest.mark.parametrize("token", ["[", "1", " ", "\n", "w", "w ", "1,", "= 111,", "dtype=", "-\n", "."])
def test_repeated_token_parses_in_linear_time(resource_limits, token):
    with pytest.raises(InputError):
        read_steps("w=\n" + token * 100_000 + "=", 2)
