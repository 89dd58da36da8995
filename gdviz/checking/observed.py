"""Interpretations of the student's columns as a path in the optimizer's space."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gdviz.checking.steps import ParsedSteps
from gdviz.models.common.capabilities import LinearTerms
from gdviz.objectives.base import BaseObjective
from gdviz.objectives.capabilities import Predictor
from gdviz.training.bugs.kernels import FROZEN_PHASE, BugFlags
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.errors import InputError
from gdviz.utils.option_types import MAX_MAGNITUDE

# Relative rounding error of one step. The float64 value is generous, because summation order affects
# cancellation and no bug has so small an effect.
FLOAT32_PRECISION, FLOAT64_PRECISION = 2.0**-24, 1e-13
INITIAL_ERROR_STEPS = 8  # error already in the first step, from the data and the sums, in steps
SIGNIFICANT_MOVE_RATIO = 10  # multiple of the printing error
OVERFLOW_THRESHOLD = 1e290  # above this, overflow depends on the order of a loop's operations


@dataclass(frozen=True, eq=False)
class ObservedPath:
    """The student's parameters in the optimizer's space, with their rounding errors."""

    points: Floats  # rows before the first overflow
    errors: Floats
    row_count: int  # including overflowed rows
    precision: float  # relative error of one step's arithmetic
    parameter_scale: Floats  # size of a significant change in each parameter
    origin: Floats  # the point at which the student's parameters are all zero
    columns: tuple[int, ...]  # the student's column indices, in gdviz's parameter order
    is_unscaled: bool = False  # the data was scaled, but these steps were printed in data units

    @cached_property
    def first_moved_row(self) -> int:
        """The first row that differs significantly from row 0, else the farthest; 0 if all are equal."""
        with np.errstate(all="ignore"):
            displacements = np.nan_to_num(
                np.abs(self.points - self.points[0]) / (self.errors + self.errors[0])
            )
        return int(np.minimum(displacements.max(axis=1), SIGNIFICANT_MOVE_RATIO).argmax())

    def is_compatible_with(self, flags: BugFlags) -> bool:
        """Return False if the points rule out the bug `flags` without a replay."""
        frozen_indices = np.flatnonzero(np.equal(flags.update_phases, FROZEN_PHASE))
        is_constant = np.all(
            np.ptp(self.points[:, frozen_indices], axis=0) <= 2 * self.errors[:, frozen_indices].max(axis=0)
        )
        return bool(is_constant and not (flags.truncates and np.any(self.points[1:] % 1)))

    def compute_step_scale(self, steps: Ints) -> Floats:
        """Return the running maximum of the update size, in each parameter's scale.

        The rounding error of the gradient is proportional to it.
        """
        displacements = (
            np.diff(self.points, axis=0, prepend=self.points[:1]) / np.diff(steps, prepend=-1)[:, None]
        )
        max_updates = np.abs(displacements * self.parameter_scale).max(axis=1)
        max_updates[0] = max_updates[: self.first_moved_row + 1].max()
        return np.asarray(np.maximum.accumulate(max_updates)[:, None] / self.parameter_scale)

    def compute_tolerance(self, steps: Ints) -> Floats:
        """Return the allowed error of each value at `steps`, from printing and accumulated rounding."""
        steps = steps[: len(self.points)]
        scale = np.maximum(np.maximum.accumulate(np.abs(self.points)), self.compute_step_scale(steps))
        arithmetic_error: Floats = self.precision * (steps[:, None] + INITIAL_ERROR_STEPS) * scale
        # Stationary steps are constant only up to the cancellation error of the gradient's terms.
        cancellation_error: Floats = np.spacing(self.parameter_scale) * (steps[:, None] + INITIAL_ERROR_STEPS)
        return self.errors + arithmetic_error + cancellation_error


def build_interpretations(steps: ParsedSteps, objective: BaseObjective) -> list[ObservedPath]:
    """Return the possible interpretations of `steps`, most likely first.

    A loop on scaled data usually prints scaled parameters.
    """
    transform = objective.transform
    zero_params = np.zeros(objective.parameter_count)
    has_intercept = (
        objective.is_convex
        and isinstance(objective, LinearTerms)
        and objective.has_intercept
        and isinstance(objective, Predictor)
        and objective.class_count <= 2
    )
    interpretations, precision = [], FLOAT32_PRECISION if steps.can_be_float32 else FLOAT64_PRECISION
    for columns in steps.list_column_orders(objective.parameter_count, has_intercept):
        finite_count = int(
            np.argmin([*np.all(np.abs(steps.values[:, columns]) < OVERFLOW_THRESHOLD, axis=1), False])
        )
        if not finite_count or np.abs(steps.values[0, columns]).max() > MAX_MAGNITUDE:  # not a valid start
            continue
        values, errors = steps.values[:finite_count, columns], steps.errors[:finite_count, columns]
        interpretations.append(
            ObservedPath(
                values, errors, len(steps.values), precision, objective.parameter_scale, zero_params, columns
            )
        )
        if not transform.is_identity:
            origin = transform.from_data(zero_params)
            error_gain = np.abs(transform.from_data(np.eye(objective.parameter_count)) - origin)
            errors = (errors + INITIAL_ERROR_STEPS * precision * np.abs(values)) @ error_gain
            scaled_points = transform.from_data(values)
            interpretations.append(
                replace(
                    interpretations[-1], points=scaled_points, errors=errors, origin=origin, is_unscaled=True
                )
            )
    if not interpretations:
        raise InputError(
            "The first row of steps is NaN or beyond 1e100, so there is nothing to compare. Print every step "
            "from the start, and look for a missing value in the data.",
            "steps",
        )
    return interpretations
