"""Detection of the rows that a linear classifier separates when its loss has no minimum.

Each statement is backed by an explicit separating direction, so a failed search only yields a weaker
statement.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.formatting import format_count, format_number
from gdviz.utils.progress import report_progress

if TYPE_CHECKING:
    from gdviz.models.common.supervised import SupervisedObjective

MAX_ITERATIONS = 500  # of L-BFGS, per decision boundary
MIN_MARGIN = 0.5  # the hinge loss targets a margin of 1; rounding error cannot produce half of that
MAX_NAMED_CLASSES = 3


def describe_separation(supervised: SupervisedObjective) -> str:
    """Return a clause that names the largest separable subset of the training rows of `supervised`."""
    scaled_objective = replace(supervised, scale=None, fitted_scaling=None)
    inputs, labels = scaled_objective.rows[:, :-1], scaled_objective.rows[:, -1].astype(np.int64)
    if supervised.has_intercept:
        inputs = np.column_stack([inputs, np.ones(len(inputs))])

    def is_separable(targets: Ints) -> bool:
        # Overlap within a subset of the rows rules out separation, at a fraction of the cost.
        strides = dict.fromkeys([max(len(inputs) // supervised.subsample_size, 1), 1])
        return all(_has_strict_boundary(inputs[::stride], targets[::stride]) for stride in strides)

    if is_separable(labels):
        return "The classes are separable"
    candidates = enumerate(supervised.class_names if supervised.class_count > 2 else ())
    if names := [name for index, name in candidates if is_separable((labels == index).astype(np.int64))]:
        if len(names) > MAX_NAMED_CLASSES:
            return (
                f"{len(names):,} of the {supervised.class_count:,} classes are each separable from the rest"
            )
        subject = f"Class {names[0]} is" if len(names) == 1 else f"Classes {', '.join(names)} are each"
        return f"{subject} separable from the rest"
    return _describe_pure_group(supervised, labels) or "Some training rows are separable from another class"


def _has_strict_boundary(inputs: Floats, labels: Ints) -> bool:
    """Return whether `labels` are linearly separable: their squared hinge loss can reach zero."""
    from scipy.optimize import minimize

    true_class = np.arange(len(labels)), labels

    def compute_violations(weights: Floats) -> Floats:
        logits = inputs @ weights.reshape(inputs.shape[1], -1)
        violations: Floats = np.maximum(1 + logits - logits[true_class][:, None], 0)
        violations[true_class] = 0
        return violations

    def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        report_progress()
        violations = compute_violations(weights)
        if violations.max() < 1 - MIN_MARGIN:  # a zero gradient ends the search
            return 0.0, np.zeros_like(weights)
        loss = float(np.vdot(violations, violations)) / 2
        violations[true_class] = -violations.sum(axis=1)
        return loss, (inputs.T @ violations).ravel()

    start = np.zeros(inputs.shape[1] * (labels.max() + 1))
    options = {"maxiter": MAX_ITERATIONS, "ftol": 0, "gtol": 0}
    return bool(
        minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).fun == 0
    )


def _describe_pure_group(supervised: SupervisedObjective, labels: Ints) -> str | None:
    """Describe the largest group of rows that is selected by one column and lacks a class, or return None."""
    groups = (
        (np.bincount(labels[mask], minlength=supervised.class_count), condition)
        for mask, condition in _iter_groups(supervised)
    )
    pure_groups = [(counts, condition) for counts, condition in groups if counts.any() and not counts.all()]
    if not pure_groups:
        return None
    counts, condition = max(pure_groups, key=lambda group: group[0].sum())
    is_single_class = np.count_nonzero(counts) == 1
    name = supervised.class_names[counts.argmax() if is_single_class else counts.argmin()]
    rows_text = f"The {format_count(int(counts.sum()), 'training row')} {condition}"
    if counts.sum() == 1:
        return f"{rows_text} is of class {name}"
    return (
        f"{rows_text} are all of class {name}"
        if is_single_class
        else f"{rows_text} include none of class {name}"
    )


def _iter_groups(supervised: SupervisedObjective) -> Iterator[tuple[NDArray[np.bool_], str]]:
    """Yield (mask, condition) for each group whose logits can shift without affecting other rows."""
    indicators: dict[str, list[Floats]] = {}
    for name, values in zip(supervised.feature_names, supervised.train[:, :-1].T, strict=True):
        low, high = float(values.min()), float(values.max())
        is_binary = bool(np.all((values == low) | (values == high)))
        column, separator, _ = name.partition("=")
        if is_indicator := bool(separator) and is_binary and (low, high) == (0, 1):
            indicators.setdefault(column, []).append(values)
        for fixed_value, other_value, relation in ((low, high, ">"), (high, low, "<")):
            if not (supervised.has_intercept or fixed_value == 0):
                continue
            if is_indicator:
                condition = f"with {name}" if other_value else f"without {name}"
            elif is_binary:
                condition = f"with {name} = {format_number(other_value)}"
            else:
                condition = f"with {name} {relation} {format_number(fixed_value)}"
            yield values != fixed_value, condition
    for column, columns in indicators.items():
        total = np.sum(columns, axis=0)
        if supervised.has_intercept and total.max() == 1:
            yield total == 0, f"in the first category of {column}"
