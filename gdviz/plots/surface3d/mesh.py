"""Triangle mesh of the loss surface in the camera's box."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gdviz.objectives.projection import Plane
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.plots.drawing.scales import LinearScale, Ticks
from gdviz.plots.scene.scene import Scene
from gdviz.plots.surface.contours import LossNorm, SampleGrid, compute_contour_layers, find_valley
from gdviz.plots.surface3d.camera import compute_view_basis
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import FRAME_BUDGET

# Fraction by which the box may extend above the color scale, which excludes the highest losses.
MAX_HEIGHT_OVERSHOOT = 0.5
EDGE_TOLERANCE = 0.04  # in box units; vertices this far outside the box still define the mesh's edge
BOX_HEIGHT_RANGE = (0.3, 0.52)
MAX_SLOPE = 1.7  # bound on the slope of most of the mesh, so that the inside of basins is visible
ELEVATIONS = (26, 34, 42)  # degrees; at higher elevations, heights are indistinguishable
# Multiple of the median height; it includes a quadratic's corners and clips steeper losses.
MAX_HEIGHT_FACTOR = 3.2
# Oblique, so that both axes are readable, but never exactly diagonal, which hides a symmetry.
AZIMUTHS = tuple(quadrant + offset for quadrant in (0, 90, -90, 180) for offset in (32, -32, 15, -15))


@dataclass(frozen=True, eq=False)
class Mesh:
    """The loss sampled on `grid`, as a surface in the camera's box."""

    xy_limits: AxisLimits
    grid: SampleGrid
    points: Floats  # grid points, some snapped to the boundary of the function's domain
    losses: Floats
    norm: LossNorm
    is_logarithmic: bool
    is_sampled: bool  # computed on subsampled rows
    max_initial_loss: float  # over all runs

    def to_box_coords(self, points: Floats) -> Floats:
        """Map `points` from `xy_limits` to box coordinates in [−0.5, 0.5]."""
        return np.asarray((points - np.mean(self.xy_limits, axis=1)) / np.ptp(self.xy_limits, axis=1))

    def from_box_coords(self, coords: Floats) -> Floats:
        """Map box `coords` to plane coordinates."""
        return np.asarray(coords * np.ptp(self.xy_limits, axis=1) + np.mean(self.xy_limits, axis=1))

    def _normalize_losses(self, losses: Floats, is_logarithmic: bool) -> Floats:
        """Map `losses` so that the color scale spans [0, 1], without clipping at 1."""
        norm = self.norm
        with np.errstate(all="ignore"):
            height = ((losses - norm.vmin) / (norm.vmax - norm.vmin)).clip(0, 1e9)
        return np.asarray(
            np.log1p(norm.log_gain * height) / np.log1p(norm.log_gain) if is_logarithmic else height
        )

    @cached_property
    def _max_height(self) -> float:
        visible_losses = self.losses[(np.abs(self.to_box_coords(self.points)) <= 0.51).all(axis=-1)]
        normalized_height = self._normalize_losses(visible_losses, self.is_logarithmic)
        top = min(np.nanmax(normalized_height, initial=1), 1 + MAX_HEIGHT_OVERSHOOT)
        if not self.is_logarithmic and np.isfinite(normalized_height).any():
            initial_height = float(
                self._normalize_losses(np.array(self.max_initial_loss), is_logarithmic=False)
            )
            top = min(
                top, max(MAX_HEIGHT_FACTOR * np.nanmedian(normalized_height), 1.4 * initial_height) or top
            )
        return float(top) * 1.002

    @cached_property
    def _unit_vertices(self) -> Floats:
        """The vertices in a box of unit height."""
        heights = self._normalize_losses(self.losses, self.is_logarithmic) / self._max_height - 0.5
        return np.dstack([self.to_box_coords(self.points), heights.clip(None, 3)])

    @cached_property
    def _unit_normals(self) -> Floats:
        """Upward, unnormalized normals of `_unit_vertices`, using one-sided differences next to NaN."""
        tangents = []
        for axis in (0, 1):
            differences = np.diff(self._unit_vertices, axis=axis, prepend=np.nan, append=np.nan)
            differences[np.isnan(differences[..., 2])] = 0
            tangents.append(np.delete(differences, 0, axis) + np.delete(differences, -1, axis))
        normals = np.cross(tangents[0], tangents[1])
        return np.asarray(normals * np.sign(normals[..., 2:]))

    @cached_property
    def box_height(self) -> float:
        """The box height in `BOX_HEIGHT_RANGE` that keeps most slopes below `MAX_SLOPE`, if possible."""
        normal_x, normal_y, normal_z = self._unit_normals[
            (np.abs(self._unit_vertices[..., :2]) <= 0.5).all(axis=-1)
        ].T
        slope = np.percentile(np.hypot(normal_x, normal_y) / normal_z.clip(1e-30), 93)
        return float(np.clip(MAX_SLOPE / max(slope, 1), *BOX_HEIGHT_RANGE))

    def compute_ticks(self, max_count: float) -> Ticks:
        """Return about `max_count` ticks for the loss axis, with positions in box coordinates."""
        norm = self.norm
        if self.is_logarithmic:
            ticks = norm.compute_ticks()
        else:
            extent = norm.vmax - norm.vmin
            values = LinearScale().compute_ticks(
                (norm.vmin - 1e-3 * extent, norm.vmin + self._max_height * extent), max_count
            )
            ticks = [((value - norm.vmin) / extent, text) for value, text in values]
        return [
            ((normalized_height / self._max_height - 0.5) * self.box_height, text)
            for normalized_height, text in ticks
        ]

    @cached_property
    def vertices(self) -> Floats:
        """The vertices in box coordinates, of shape (rows, columns, 3)."""
        return np.asarray(self._unit_vertices * [1, 1, self.box_height])

    @cached_property
    def triangles(self) -> NDArray[np.int32]:
        """Vertex indices of the triangles in the box and the domain, counterclockwise from above."""
        index = np.arange(self.losses.size, dtype=np.int32).reshape(self.losses.shape)
        a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
        triangles = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
        is_defined = ~np.isnan(self.losses.ravel())
        is_near = (np.abs(self.vertices[..., :2]) < 0.5 + EDGE_TOLERANCE).all(axis=-1).ravel()
        triangles = triangles[is_defined[triangles].all(axis=1) & is_near[triangles].any(axis=1)]
        (column_dx, column_dy), (row_dx, row_dy) = self.grid.column_step, self.grid.row_step
        return np.ascontiguousarray(triangles[:, :: 1 if column_dx * row_dy > column_dy * row_dx else -1])

    @cached_property
    def normalized_losses(self) -> Floats:
        """The color value of each vertex, on the logarithmic scale."""
        return self._normalize_losses(self.losses, is_logarithmic=True)

    @cached_property
    def normals(self) -> Floats:
        """The unit normal at each vertex."""
        normals = self._unit_normals * [self.box_height, self.box_height, 1]
        return np.asarray(normals / np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-30))

    def project_to_surface(self, points: Floats) -> Floats:
        """Return the 3D box coordinates of plane `points` on the mesh, with NaN height outside it."""
        grid, heights = self.grid, self.vertices[..., 2]
        basis = np.array([grid.column_step, grid.row_step]) / np.ptp(self.xy_limits, axis=1)
        with np.errstate(all="ignore"):
            coords = self.to_box_coords(points)
            is_inside = np.asarray(np.maximum(np.abs(coords[..., 0]), np.abs(coords[..., 1])) <= 0.5 + 1e-9)
            indices = (
                np.where(is_inside[..., None], coords, 0) - self.to_box_coords(grid.origin)
            ) @ np.linalg.inv(basis)
        cell_indices = indices.astype(int).clip(0, np.array(grid.shape[::-1]) - 2)
        (column, row) = np.moveaxis(cell_indices, -1, 0)
        (column_fraction, row_fraction) = np.moveaxis(indices - cell_indices, -1, 0)
        lower_height, upper_height = (
            heights[row_index, column] * (1 - column_fraction)
            + heights[row_index, column + 1] * column_fraction
            for row_index in (row, row + 1)
        )
        height = lower_height * (1 - row_fraction) + upper_height * row_fraction
        height = np.where(is_inside & (height <= self.box_height / 2), height, np.nan)
        return np.concatenate([coords.clip(-9, 9), height[..., None]], axis=-1)

    def find_best_view(self, trajectory: Floats, markers: Floats) -> tuple[float, float]:
        """Return the azimuth and elevation that best show `trajectory` and `markers`.

        Prefers views with little occlusion in which the trajectory descends toward the camera.
        """
        surface_points = self.project_to_surface(np.r_[trajectory, markers])
        weights = np.r_[
            np.full(len(trajectory), 1 / len(trajectory)), np.full(len(markers), 0.5 / len(markers))
        ]
        views = [(azimuth, elevation) for elevation in ELEVATIONS for azimuth in AZIMUTHS]
        axes = np.array([compute_view_basis(*view) for view in views])
        rays = surface_points[:, None] + axes[:, None, None, 2] * np.geomspace(0.03, 0.8, 12)[:, None]
        is_occluded = (
            self.project_to_surface(self.from_box_coords(rays[..., :2]))[..., 2] > rays[..., 2]
        ).any(axis=-1)
        screen_x, screen_y, _ = (
            axes @ np.nan_to_num(surface_points[0] - surface_points[len(trajectory) - 1])
        ).T
        azimuths, elevations = np.array(views).T
        scores = 0.12 * screen_y + 0.08 * np.abs(screen_x) - is_occluded @ weights - 0.006 * elevations
        scores += 0.04 * np.abs(np.sin(np.radians(2 * azimuths))) + 0.03 * np.cos(np.radians(azimuths))
        return views[int(scores.argmax())]


def build_preview_mesh(
    scene: Scene, plane: Plane, xy_limits: AxisLimits, minimum: Floats | None, is_logarithmic: bool
) -> Mesh | None:
    """Return a coarse mesh for choosing a view, or None if it would take over a few milliseconds."""
    approximation = scene.approximation
    cell_count = min(int(np.sqrt(FRAME_BUDGET / approximation.evaluation_cost)), 60)
    if cell_count < 8:
        return None
    grid = SampleGrid.from_limits(
        xy_limits, cell_count, find_valley(approximation, plane, xy_limits, minimum)
    )
    losses = approximation.compute_loss(plane.inverse_transform(coords := grid.compute_points()))
    mesh = Mesh(
        xy_limits,
        grid,
        coords,
        losses,
        LossNorm.from_losses(losses),
        is_logarithmic,
        True,
        get_max_initial_loss(scene),
    )
    return replace(
        mesh, norm=LossNorm.from_losses(losses[(np.abs(mesh.to_box_coords(coords)) <= 0.5).all(axis=-1)])
    )


def get_max_initial_loss(scene: Scene) -> float:
    """Return the highest initial training loss of the runs in `scene`."""
    return max(float(series.downsampled.train_curve.values[0]) for series in scene.series_list)


def build_meshes(
    scene: Scene, plane: Plane, xy_limits: AxisLimits, minimum: Floats | None, is_logarithmic: bool
) -> Iterator[Mesh]:
    """Yield a mesh for each contour layer, so that the colors match the contour plot."""
    for layer in compute_contour_layers(scene, plane, xy_limits, minimum):
        coords, losses = layer.grid.compute_points(), layer.losses
        _snap_to_domain_boundary(
            lambda query_coords: scene.approximation.compute_loss(plane.inverse_transform(query_coords)),
            coords,
            losses,
        )
        yield Mesh(
            xy_limits,
            layer.grid,
            coords,
            losses,
            layer.norm,
            is_logarithmic,
            layer.is_sampled,
            get_max_initial_loss(scene),
        )


def _snap_to_domain_boundary(loss_fn: Callable[[Floats], Floats], points: Floats, losses: Floats) -> None:
    """Move `points` just outside the domain of `loss_fn` onto its boundary, to avoid a jagged edge.

    Modifies `points` and `losses` in place.
    """
    is_defined = ~np.isnan(losses)
    padded_mask = np.pad(is_defined, 1)
    for row_offset, column_offset in ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)):
        has_defined_neighbor = np.roll(padded_mask, (-row_offset, -column_offset), (0, 1))[1:-1, 1:-1]
        rows, columns = np.nonzero(np.isnan(losses) & has_defined_neighbor)
        inner_points, outer_points = points[rows + row_offset, columns + column_offset], points[rows, columns]
        for _ in range(14 if len(rows) else 0):
            midpoints = (inner_points + outer_points) / 2
            is_undefined = np.isnan(loss_fn(midpoints))[:, None]
            inner_points = np.where(is_undefined, inner_points, midpoints)
            outer_points = np.where(is_undefined, midpoints, outer_points)
        points[rows, columns], losses[rows, columns] = inner_points, loss_fn(inner_points)
