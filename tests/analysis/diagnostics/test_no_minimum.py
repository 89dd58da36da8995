"""The no-minimum status and its separability message, checked against a linear program."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import gdviz


def find_separable_pairs(x, labels):
    """Return whether each (row, wrong class) margin can be increased without decreasing any margin."""
    inputs = np.column_stack([(x - x.mean(axis=0)) / x.std(axis=0), np.ones(len(x))])
    identity = np.eye(labels.max() + 1)
    margins = np.array(
        [
            np.kron(identity[label] - other_class, row)
            for row, label in zip(inputs, labels, strict=True)
            for other_class in np.delete(identity, label, axis=0)
        ]
    )
    pair_count, weight_count = margins.shape
    result = linprog(
        np.r_[np.zeros(weight_count), -np.ones(pair_count)],
        A_ub=np.column_stack([-margins, np.eye(pair_count)]),
        b_ub=np.zeros(pair_count),
        bounds=[(None, None)] * weight_count + [(0, 1)] * pair_count,
    )
    return result.x[weight_count:] > 0.5


def make_classification(seed):
    rng = np.random.default_rng(seed)
    row_count, class_count = rng.choice([20, 40, 80]), rng.choice([2, 2, 3])
    x = np.column_stack([rng.normal(size=(row_count, 2)), np.arange(row_count) < rng.choice([1, 3, 9])])
    scores = x[:, :2] @ rng.normal(size=2) + rng.choice([0, 0.2, 1]) * rng.normal(size=row_count)
    labels = scores.argsort().argsort() * class_count // row_count
    return (x + rng.choice([0, 1000], 3)) * 10.0 ** rng.integers(-4, 5, 3), labels


@pytest.mark.parametrize("seed", range(60))
def test_status_and_message_agree_with_linear_program(seed):
    x, labels = make_classification(seed)
    diagnosis = gdviz.fit(x, labels, model="logistic", optimizer="lbfgs", epochs=30).diagnosis
    is_separable = find_separable_pairs(x, labels)
    assert (diagnosis.status == "no-minimum") == is_separable.any(), diagnosis.message
    assert ("The classes are separable" in diagnosis.message) == is_separable.all()
    if labels.max() > 1 and not is_separable.all():
        expected = [str(k) for k in range(3) if find_separable_pairs(x, (labels == k).astype(int)).all()]
        subject, separator, _ = diagnosis.message.partition("separable from the rest")
        assert [character for character in subject if separator and character.isdigit()] == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["c", "c", *"aabb" * 7], "The 2 training rows with z=c are all of class yes,"),
        (["a", "a", *"bbcc" * 7], "The 2 training rows in the first category of z are all of class yes,"),
        ([5, 5, *[7] * 28], "The 2 training rows with z = 5 are all of class yes,"),
        ([0.3, 2.5, *[0] * 28], "The 2 training rows with z > 0 are all of class yes,"),
        ([1, *[0] * 29], "The 1 training row with z = 1 is of class yes,"),
    ],
    ids=str,
)
def test_message_names_separable_group(column, expected):
    x = pd.DataFrame({"x": np.arange(30) % 5, "z": column})
    labels = ["yes", "yes", *["no", "yes"] * 14]
    run = gdviz.fit(x, labels, model="logistic")
    assert (run.status, run.message[: len(expected)]) == ("no-minimum", expected)
    assert f"training accuracy of {np.floor(1000 * run.score(x, labels)) / 10:g} %" in run.message
    assert gdviz.fit(x, labels, model="logistic", **run.fix).status == "converged"
    assert run.fix["l2"] > 0


def test_tie_on_boundary_is_not_complete_separation():
    run = gdviz.fit([1, 2, 3, 3, 4, 5], [0, 0, 0, 1, 1, 1], model="logistic")
    assert run.message.startswith("Some training rows are separable")


def test_increasing_loss_is_not_no_minimum():
    x, labels = [1, 2, 3, 3, 3, 4, 5], [0, 0, 0, 1, 1, 1, 1]
    assert gdviz.fit(x, labels, model="logistic", lr=100).status == "oscillating"
    assert gdviz.fit(x, labels, model="logistic", mistake="uphill").status == "diverged"


@pytest.mark.parametrize("optimizer", ["plain", "adam", "newton", "lbfgs"])
@pytest.mark.parametrize(
    "formula",
    ["exp(x)", "log(1 + exp(-x)) + y^2", "atan(x)", "(1 + x^2)^(-0.1)", "1e9 exp(x/1000) - 1e12"],
)
def test_formula_with_finite_limit_has_no_minimum(formula, optimizer):
    run = gdviz.fit(formula=formula, optimizer=optimizer)
    assert (run.status, run.fix) == ("no-minimum", None)


@pytest.mark.parametrize("formula", ["x", "-log(1 + x^2)", "-(1 + x^2)^0.1", "1/x", "x + exp(-y)", "x^3"])
def test_formula_without_lower_bound_diverges(formula):
    assert gdviz.fit(formula=formula).status == "diverged"


@pytest.mark.parametrize("formula", ["max(0, x)", "x^2 y^2", "y^2 exp(-x^2)"])
def test_attained_limit_is_minimum(formula):
    assert gdviz.fit(formula=formula).status == "converged"
