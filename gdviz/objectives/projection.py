"""Planes through parameter space, which make loss plots independent of the parameter count.

A `point` holds all parameters, in the optimizer's space. `coords` are coordinates in the plane.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gdviz.objectives.base import BaseObjective
from gdviz.utils.arrays import Floats, Pair

SAMPLES_PER_PATH = 60  # for the principal component analysis


class Plane(ABC):
    """A one- or two-dimensional slice of parameter space."""

    objective: BaseObjective
    names: tuple[str, ...]
    symbols: tuple[str, ...]
    coordinate_scale: Floats  # characteristic scale of each coordinate
    key: Hashable  # equal for identical planes
    is_projection = True  # points can lie outside the plane
    in_data_units = False
    # Fraction of the paths' variance in the plane, if it was fitted to them.
    explained_variance_ratio: float | None = None
    default_limits: tuple[Pair, ...] | None = None  # predefined axis ranges

    @abstractmethod
    def project_points(self, points: ArrayLike) -> Floats:
        """Map `points` to plane coordinates."""

    @abstractmethod
    def inverse_transform(self, coords: ArrayLike) -> Floats:
        """Map the plane coordinates `coords` to points."""

    def move_point(self, point: Floats, coords: Floats) -> Floats | None:
        """Return `point` moved parallel to the plane to `coords`, or None if that would change the plane."""
        return None

    def compute_loss(self, coords: ArrayLike) -> Floats:
        """Return the loss at the plane coordinates `coords`."""
        return self.objective.compute_loss(self.inverse_transform(coords))


class ParameterPlane(Plane):
    """The plane of one or two parameters, with all others fixed at `anchor_point`."""

    def __init__(
        self,
        objective: BaseObjective,
        indices: Sequence[int],
        anchor_point: Floats,
        in_data_units: bool = False,
    ) -> None:
        self.objective, self.indices, self.in_data_units = objective, list(indices), in_data_units
        self.names = tuple(objective.parameter_names[index] for index in indices)
        self.symbols = tuple(objective.symbols[index] for index in indices)
        self.is_projection = len(indices) < objective.parameter_count
        self._anchor_point = anchor_point
        self.key = (
            objective,
            tuple(indices),
            in_data_units,
            anchor_point.tobytes() if self.is_projection else b"",
        )
        axis_offsets = np.zeros((len(indices), objective.parameter_count))
        axis_offsets[range(len(indices)), indices] = objective.parameter_scale[self.indices]
        self.coordinate_scale = np.abs(
            self.project_points(axis_offsets) - self.project_points(np.zeros(objective.parameter_count))
        ).max(axis=0)
        self.default_limits = None if self.is_projection or in_data_units else objective.default_limits

    def _to_plane_units(self, points: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            return (
                self.objective.transform.to_data(points) if self.in_data_units else np.asarray(points, float)
            )

    def project_points(self, points: ArrayLike) -> Floats:
        return self._to_plane_units(points)[..., self.indices]

    def inverse_transform(self, coords: ArrayLike) -> Floats:
        return self.move_point(self._anchor_point, np.asarray(coords, float))

    def move_point(self, point: Floats, coords: Floats) -> Floats:
        values = np.empty((*coords.shape[:-1], self.objective.parameter_count))
        values[...] = self._to_plane_units(point)
        values[..., self.indices] = coords
        return self.objective.transform.from_data(values) if self.in_data_units else values


class PrincipalPlane(Plane):
    """The plane through `origin` along the principal directions of `paths` (Li et al., 2018)."""

    names = symbols = ("principal direction 1", "principal direction 2")

    def __init__(self, objective: BaseObjective, paths: Sequence[Floats], origin: Floats) -> None:
        self.objective, self.origin, self.key = objective, origin, self
        # The row of zeros gives two directions even for a run with no steps.
        offsets = np.concatenate([*(_resample_by_arc_length(path) - origin for path in paths), [0 * origin]])
        # Use the points' Gram matrix, since there may be far more parameters than points.
        normalized_offsets = offsets / (np.abs(offsets).max() or 1.0)
        variances, eigenvectors = np.linalg.eigh(normalized_offsets @ normalized_offsets.T)
        directions = np.linalg.svd(eigenvectors[:, -2:].T @ normalized_offsets, full_matrices=False)[2]
        # Fix the arbitrary signs so that a path starts at the upper left, regardless of edits.
        self._basis = directions * np.where(directions @ offsets[0] * [-1, 1] < 0, -1, 1)[:, None]
        self.explained_variance_ratio = (
            min(float(variances[-2:].sum() / variances.sum()), 1.0) if offsets.any() else 1.0
        )
        self.coordinate_scale = np.full(
            2, np.abs(offsets @ self._basis[0]).max() or np.median(objective.parameter_scale)
        )

    def project_points(self, points: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray((np.asarray(points) - self.origin) @ self._basis.T)

    def inverse_transform(self, coords: ArrayLike) -> Floats:
        return np.asarray(self.origin + np.asarray(coords) @ self._basis)


def _resample_by_arc_length(path: Floats) -> Floats:
    """Resample `path` uniformly by arc length, so that many steps near its end do not dominate."""
    arc_lengths = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    positions = np.interp(
        np.linspace(0, arc_lengths[-1], SAMPLES_PER_PATH), arc_lengths, np.arange(len(path))
    )
    lower_indices = positions.astype(int)
    upper_indices = np.minimum(lower_indices + 1, len(path) - 1)
    return np.asarray(
        path[lower_indices]
        + (positions - lower_indices)[:, None] * (path[upper_indices] - path[lower_indices])
    )
