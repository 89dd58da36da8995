"""A loss that is fast enough to draw interactively: exact, or computed on subsampled rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gdviz.objectives.base import BaseObjective
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import FRAME_BUDGET


class MinimumMarker(NamedTuple):
    """A minimum to draw in a plot."""

    point: Floats
    loss: float
    is_global: bool
    manifold: Floats | None  # polyline of a manifold of minima; NaN separates its branches


def build_minimum_markers(objective: BaseObjective) -> tuple[MinimumMarker, ...]:
    """Return a marker for each minimum of `objective`."""
    return tuple(
        MinimumMarker(minimum.point, minimum.loss, index < len(objective.best_minima), minimum.manifold)
        for index, minimum in enumerate(objective.minima)
    )


def format_sample_note(objective: BaseObjective) -> str:
    """Return the legend note with the subsample size of `objective`."""
    return f"computed on {len(objective.subsampled.rows):,} of {len(objective.rows):,} rows"


class LossApproximation:
    """An approximation of an objective's loss, whose `minima` are consistent with `compute_loss`.

    Construct it off the GUI thread; it is cheap to use afterward.

    The subsampled minimum is offset from the true one, so a run would appear to miss it. If the true minimum
    is known, an affine correction makes the loss and the gradient match there.
    """

    def __init__(self, objective: BaseObjective, is_preview: bool = False) -> None:
        """If `is_preview` is true, skip the search for the true minimum."""
        self._objective, self._subsampled = objective, objective.subsampled
        self.evaluation_cost = self._subsampled.evaluation_cost
        self.is_sampled = self._subsampled is not objective
        self._is_corrected = (
            self.is_sampled and not is_preview and objective.is_convex and bool(objective.minima)
        )
        self.has_true_minima = self._is_corrected or not self.is_sampled
        self.minima = build_minimum_markers(objective if self.has_true_minima else self._subsampled)
        if self._is_corrected:
            self._anchor_point, min_loss = self.minima[0].point, self.minima[0].loss
            exact_gradient = objective.compute_gradient(self._anchor_point)
            self._gradient_offset = exact_gradient - self._subsampled.compute_gradient(self._anchor_point)
            self._loss_offset = min_loss - float(self._subsampled.compute_loss(self._anchor_point))

    def compute_loss(self, points: ArrayLike) -> Floats:
        """Return the approximate loss at each of `points`."""
        losses = self._subsampled.compute_loss(points)
        if not self._is_corrected:
            return losses
        with np.errstate(all="ignore"):
            linear_correction = (
                (np.asarray(points) - self._anchor_point) @ self._gradient_offset * self._objective.loss_scale
            )
            return np.asarray(losses + self._loss_offset + linear_correction)

    def compute_gradient(self, point: Floats) -> Floats:
        """Return the approximate gradient at `point`, in the optimizer's space."""
        return self._subsampled.compute_gradient(point) + (self._gradient_offset if self._is_corrected else 0)

    def estimate_loss(self, point: Floats) -> tuple[float, bool]:
        """Return the loss at `point` and whether it is exact."""
        is_exact = not self.is_sampled or self._objective.evaluation_cost <= FRAME_BUDGET
        return float((self._objective if is_exact else self).compute_loss(point)), is_exact
