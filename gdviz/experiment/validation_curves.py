"""Validation curves: a linear model's exact minimum at each penalty weight or degree, without training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdviz.jit.prng import SUBSAMPLE_STREAM, generate_permutation
from gdviz.models.common.polynomials import DEGREE, build_term_names, count_terms, expand_polynomial
from gdviz.models.common.supervised import SupervisedObjective
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

PENALTY_GRID_SIZE = 41  # 1 + a multiple of `PREVIEW_STRIDE`, so that the preview includes both endpoints
PREVIEW_STRIDE = 4
DEFAULT_MAX_DEGREE = 12
MAX_WEIGHTS = 200  # limits the degree, since a fit's cost is about cubic in the weight count
MAX_ELEMENTS = 500_000  # rows times weights; above this, rows are subsampled
MIN_ROWS_PER_WEIGHT = 20  # keeps subsampling from causing overfitting
MAX_PENALTY_RATIO = 1e16  # largest penalty weight over smallest
PENALTY_RANGE_MARGIN = 100.0  # factor by which the grid extends past the range where the weights change most


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    """Losses and weights with one row per value of `option`. NaN marks a missing minimum or weight."""

    option: str
    values: Floats
    train_losses: Floats  # excluding the penalty, to be comparable with the test loss
    test_losses: Floats | None
    weights: Floats  # in data units
    weight_names: tuple[str, ...]
    sampled_rows: int  # 0 if all rows were used

    @property
    def best_index(self) -> int | None:
        """The index of the lowest test loss, or None if there is none."""
        if self.test_losses is None or np.isnan(self.test_losses).all():
            return None
        return int(np.nanargmin(self.test_losses))


def get_active_penalty(supervised: SupervisedObjective) -> str:
    """Return the penalty option to sweep: "l1" if `supervised` has an L1 penalty, else "l2"."""
    return "l1" if supervised.l1 else "l2"


def get_max_degree(supervised: SupervisedObjective) -> int:
    """Return the highest degree to sweep for `supervised`, limited by `MAX_WEIGHTS`."""
    degrees = range(1, min(max(DEFAULT_MAX_DEGREE, supervised.degree), int(DEGREE.high)) + 1)
    return max((degree for degree in degrees if _count_weights(supervised, degree) <= MAX_WEIGHTS), default=1)


def sweep_penalty(supervised: SupervisedObjective) -> Iterator[ValidationCurve]:
    """Yield the regularization path of `supervised`: first a low-resolution preview, then the full grid."""
    option = get_active_penalty(supervised)
    subsample, loss_fraction = _subsample_rows(supervised, supervised.degree)
    penalty_weights = _build_penalty_grid(subsample, option)
    fits: dict[int, _FitResult] = {}
    for stride in (PREVIEW_STRIDE, 1):
        indices = range(0, PENALTY_GRID_SIZE, stride)
        for index in indices:
            report_progress(len(fits) / PENALTY_GRID_SIZE)
            fits[index] = fits.get(index) or _fit_model(subsample, **{option: penalty_weights[index]})
        yield _build_curve(
            supervised,
            subsample,
            loss_fraction,
            option,
            penalty_weights[::stride] / loss_fraction,
            [fits[fit_index] for fit_index in indices],
        )


def sweep_degree(supervised: SupervisedObjective) -> Iterator[ValidationCurve]:
    """Yield one validation curve of `supervised`, over degrees 1 to `get_max_degree`."""
    degrees = np.arange(1, get_max_degree(supervised) + 1)
    subsample, loss_fraction = _subsample_rows(supervised, int(degrees[-1]))
    fits = []
    for degree in degrees.tolist():
        report_progress(degree / (len(degrees) + 1))
        fits.append(_fit_model(subsample, options={**subsample.options, "degree": degree}))
    yield _build_curve(supervised, subsample, loss_fraction, "degree", degrees.astype(float), fits)


@dataclass(frozen=True, eq=False)
class _FitResult:
    train_loss: float
    test_loss: float
    weights: Floats  # one row per output


def _count_weights(supervised: SupervisedObjective, degree: int) -> int:
    return supervised.output_count * count_terms(len(supervised.feature_names), degree)


def _subsample_rows(supervised: SupervisedObjective, degree: int) -> tuple[SupervisedObjective, float]:
    """Return `supervised` subsampled to `MAX_ELEMENTS` at `degree`, and its fraction of the full loss."""
    weight_count = _count_weights(supervised, degree)
    max_rows = max(MAX_ELEMENTS // weight_count, MIN_ROWS_PER_WEIGHT * weight_count)
    if len(supervised.train) <= max_rows:
        return supervised, 1.0
    loss_fraction = max_rows / len(supervised.train)
    train_indices, test_indices = (
        generate_permutation(len(rows), 0, SUBSAMPLE_STREAM)[: int(np.ceil(loss_fraction * len(rows)))]
        for rows in (supervised.train, supervised.test)
    )
    loss_fraction = loss_fraction if supervised.is_summed else 1.0
    subsample = replace(
        supervised,
        train=supervised.train[train_indices],
        test=supervised.test[test_indices],
        row_numbers=supervised.row_numbers[train_indices],
        l1=supervised.l1 * loss_fraction,
        l2=supervised.l2 * loss_fraction,
    )
    return subsample, loss_fraction


def _build_penalty_grid(supervised: SupervisedObjective, option: str) -> Floats:
    """Return log-spaced values of penalty `option`, from negligible to shrinking all weights to zero."""
    terms, y = expand_polynomial(supervised.train[:, :-1].T, supervised.degree), supervised.train[:, -1]
    targets = (
        (y[:, None] == np.arange(supervised.class_count)).astype(float)
        if supervised.class_count
        else y[:, None]
    )
    if supervised.has_intercept:
        terms, targets = terms - terms.mean(axis=1, keepdims=True), targets - targets.mean(axis=0)
    # The loss derivative's scale at unit error, and the curvatures along the terms' principal directions.
    target_std = float(targets.std()) or 1.0
    gradient_scale = (
        1.0
        if supervised.class_count
        else supervised.loss_weight / target_std ** (2 - supervised.loss_spec.degree)
    )
    singular_values = np.linalg.svd(terms, compute_uv=False)
    curvatures = gradient_scale * singular_values**2 / len(y) * (0.25 if supervised.class_count else 1)
    condition_number = curvatures[0] / curvatures[curvatures > curvatures[0] / MAX_PENALTY_RATIO].min()
    if option == "l1":  # all weights are zero once the penalty exceeds the largest gradient component at zero
        high = 3 * gradient_scale * (float(np.abs(terms @ targets).max()) / len(y) or target_std)
        low = high / (10 * PENALTY_RANGE_MARGIN * condition_number**0.75)
    else:
        high = PENALTY_RANGE_MARGIN * curvatures[0] / 2
        low = high / (10 * PENALTY_RANGE_MARGIN**2 * condition_number)
    return np.geomspace(max(low, high / MAX_PENALTY_RATIO), high, PENALTY_GRID_SIZE)


def _fit_model(supervised: SupervisedObjective, **changes: Any) -> _FitResult:
    empty_result = _FitResult(np.nan, np.nan, np.empty((supervised.output_count, 0)))
    try:
        objective = replace(supervised, scale=None, fitted_scaling=None, **changes)
    except InputError:  # polynomial terms overflowed
        return empty_result
    if not objective.minima:
        return empty_result
    minimum = objective.minima[0]
    weights = objective.transform.to_data(minimum.point)[: objective.weight_count]
    penalty = objective.l1 * np.abs(weights).sum() + objective.l2 * weights @ weights
    test_loss = objective.compute_test_loss(minimum.point)
    return _FitResult(
        max(minimum.loss - penalty, 0.0),
        np.nan if test_loss is None else float(test_loss),
        weights.reshape(objective.output_count, -1),
    )


def _build_curve(
    full_objective: SupervisedObjective,
    subsample: SupervisedObjective,
    loss_fraction: float,
    option: str,
    values: Floats,
    fits: list[_FitResult],
) -> ValidationCurve:
    terms = build_term_names(
        full_objective.feature_names, int(values[-1]) if option == "degree" else full_objective.degree
    )
    weights = np.full((len(fits), full_objective.output_count, len(terms)), np.nan)
    for index, fit in enumerate(fits):  # a higher degree only appends terms
        weights[index, :, : fit.weights.shape[1]] = fit.weights
    names = (
        [f"{label}: {term}" for label in full_objective.class_names for term in terms]
        if full_objective.class_count > 2
        else terms
    )
    return ValidationCurve(
        option,
        values,
        np.array([fit.train_loss for fit in fits]) / loss_fraction,
        np.array([fit.test_loss for fit in fits]) / loss_fraction if len(full_objective.test) else None,
        weights.reshape(len(fits), -1),
        tuple(names),
        0 if subsample is full_objective else len(subsample.train),
    )
