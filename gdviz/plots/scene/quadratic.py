"""Quadratic approximation of a loss: q(θ) = L + g·d + ½ dᵀHd, where d = θ − center."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gdviz.utils.arrays import Floats

CONTOUR_POINTS = 120


class Valley(NamedTuple):
    """The center line of a valley, as a direction and a point on it."""

    direction: Floats
    point: Floats


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A quadratic function, defined by its value, gradient and Hessian at `center`."""

    center: Floats
    value: float
    gradient: Floats
    hessian: Floats

    @classmethod
    def from_function(
        cls, loss_fn: Callable[[Floats], Floats], center: Floats, step_size: Floats
    ) -> Quadratic:
        """Approximate the 2D `loss_fn` at `center` by central differences; exact for a quadratic."""
        offsets = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1], indexing="ij"), axis=-1)
        with np.errstate(all="ignore"):
            f = loss_fn(center + offsets * step_size)
            gradient = np.array([f[2, 1] - f[0, 1], f[1, 2] - f[1, 0]]) / 2
            mixed_difference = (f[2, 2] - f[2, 0] - f[0, 2] + f[0, 0]) / 4
            second_differences = [
                [f[2, 1] - 2 * f[1, 1] + f[0, 1], mixed_difference],
                [mixed_difference, f[1, 2] - 2 * f[1, 1] + f[1, 0]],
            ]
            return cls(
                center,
                float(f[1, 1]),
                gradient / step_size,
                np.array(second_differences) / step_size / step_size[:, None],
            )

    def __call__(self, points: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            offset = np.asarray(points) - self.center
            mean_gradient = self.gradient + offset @ self.hessian / 2
            return np.asarray(self.value + (mean_gradient * offset) @ np.ones(len(self.center)))

    @property
    def _is_finite(self) -> bool:
        return bool(np.isfinite(self.hessian).all() and np.isfinite(self.gradient).all())

    def find_stationary_point(self) -> Floats:
        """Return the point of zero gradient, center − H⁻¹g, or NaNs if it is not unique."""
        if not self._is_finite or not np.linalg.det(self.hessian):
            return self.center * np.nan
        return np.asarray(self.center - np.linalg.solve(self.hessian, self.gradient))

    def find_valley(self, extent: Floats) -> Valley | None:
        """Return the line that minimizes along the axis of higher curvature, with axes scaled by `extent`."""
        steep_axis = int(np.argmax(np.diag(self.hessian) * extent**2))
        if not (self._is_finite and self.hessian[steep_axis, steep_axis] > 0):
            return None
        newton_direction = np.eye(2)[steep_axis] / self.hessian[steep_axis, steep_axis]
        direction = np.eye(2)[1 - steep_axis] - newton_direction * self.hessian[steep_axis, 1 - steep_axis]
        return Valley(direction, self.center - newton_direction * self.gradient[steep_axis])

    def compute_contour(self, level: float, radius: Floats) -> list[Floats]:
        """Return the contour at `level`: an ellipse, or two hyperbola branches extending to `radius`."""
        stationary_point = self.find_stationary_point()
        if not np.isfinite([*stationary_point, level]).all():
            return []
        eigenvalues, eigenvectors = np.linalg.eigh(self.hessian * radius * radius[:, None])
        with np.errstate(all="ignore"):
            squared_semi_axes = 2 * (level - self(stationary_point)) / eigenvalues  # in units of `radius`
            order = np.argsort(-squared_semi_axes)
            axes = (eigenvectors * np.sqrt(np.abs(squared_semi_axes))).T[order] * radius
            if squared_semi_axes.min() > 0:
                t = np.linspace(0, 2 * np.pi, CONTOUR_POINTS)
                return [stationary_point + np.column_stack([np.cos(t), np.sin(t)]) @ axes]
            t = np.linspace(-1, 1, CONTOUR_POINTS) * np.arcsinh(2 / np.sqrt(np.abs(squared_semi_axes).max()))
            branch = np.column_stack([np.cosh(t), np.sinh(t)]) @ axes
        return [stationary_point + branch, stationary_point - branch] if squared_semi_axes.max() > 0 else []
