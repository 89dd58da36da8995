"""Non-unique minima of linear models: collinear columns, softmax invariance and flat regions of the MAE."""

from collections.abc import Sequence

import numpy as np

from gdviz.models.common.column_statistics import compute_triangular_factor
from gdviz.models.common.scaling import RANK_TOLERANCE, Scaling
from gdviz.utils.arrays import Floats

MIN_NULL_COMPONENT = 1e-6  # a smaller component of a column in a null direction is rounding error
# The loss is flat if a move of `PROBE_DISTANCE` times the parameter scale changes it by a fraction below
# `FLATNESS_TOLERANCE`.
PROBE_DISTANCE, FLATNESS_TOLERANCE = 1e-4, 1e-11
MAX_LISTED_NAMES = 4


def compute_null_space(rows: Floats) -> Floats:
    """Return a basis, as rows, of the null space of the standardized inputs of `rows`."""
    _, singular_values, axes = np.linalg.svd(compute_triangular_factor(rows[:, :-1]))
    return np.asarray(axes[singular_values < 10 * RANK_TOLERANCE])


def compute_flat_directions(
    null_space: Floats, output_count: int, has_intercept: bool, is_penalized: bool
) -> Floats:
    """Return orthonormal rows along which the loss is constant, given the `null_space` of one output."""
    term_count = null_space.shape[1]
    weights = [np.kron(np.eye(output_count), null_space)]
    if output_count > 1 and not is_penalized:  # softmax is invariant to adding the same value to every logit
        weights.append(np.kron(np.ones(output_count), np.eye(term_count)))
    directions = np.pad(np.concatenate(weights), ((0, 0), (0, output_count * has_intercept)))
    if output_count > 1 and has_intercept:
        directions = np.vstack(
            [directions, np.r_[np.zeros(output_count * term_count), np.ones(output_count)]]
        )
    _, singular_values, axes = np.linalg.svd(directions, full_matrices=False)
    return np.asarray(axes[singular_values > 0.5])


def build_pivot_perturbations(closest_rows: Floats, parameter_scale: Floats) -> Floats:
    """Return small perturbations, each of which changes the prediction at only one of `closest_rows`."""
    perturbations = np.linalg.pinv(closest_rows * parameter_scale).T
    perturbations = perturbations[perturbations.any(axis=1)]
    perturbations = (
        PROBE_DISTANCE
        * parameter_scale
        * perturbations
        / np.linalg.norm(perturbations, axis=1, keepdims=True)
    )
    return np.concatenate([perturbations, -perturbations])


def describe_degenerate_columns(
    train: Floats, names: Sequence[str], term_count: int, has_intercept: bool
) -> tuple[str, ...]:
    """Return notes on constant or collinear columns of `train`, or on an underdetermined fit."""
    if term_count >= len(train):
        return (
            f"{term_count:,} columns and only {len(train):,} rows make the fit underdetermined, "
            "so many solutions have the same loss.",
        )
    if len(names) == 1:
        return ()
    null_space = compute_null_space(
        Scaling.from_data(train, "features", with_mean=has_intercept).transform_rows(train)
    )
    dependent_indices = np.flatnonzero(
        np.abs(null_space).max(axis=0, initial=0) > MIN_NULL_COMPONENT
    ).tolist()
    constant_names = [
        names[index] for index in dependent_indices if has_intercept and not np.ptp(train[:, index])
    ]
    collinear_names = [names[index] for index in dependent_indices if names[index] not in constant_names]
    notes = []
    if constant_names:
        verb, weight_text = ("is", "its weight") if len(constant_names) == 1 else ("are", "their weights")
        notes.append(
            f"{_format_names(constant_names)} {verb} constant, so the data does not determine {weight_text}."
        )
    if collinear_names:
        notes.append(f"{_format_names(collinear_names)} are collinear, so their weights are not unique.")
    return tuple(notes)


def _format_names(names: list[str]) -> str:
    if len(names) > MAX_LISTED_NAMES:
        names = [*names[: MAX_LISTED_NAMES - 1], f"{len(names) - MAX_LISTED_NAMES + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
