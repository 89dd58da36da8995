"""Color values and contour lines of the loss within axis limits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from contourpy import LineType, contour_generator

from gdviz.objectives.base import BaseObjective
from gdviz.objectives.projection import Plane
from gdviz.plots.drawing.limits import AxisLimits, contains_points
from gdviz.plots.drawing.scales import (
    FALLBACK_TICK_COUNT,
    LogScale,
    Ticks,
    compute_tick_values,
    format_tick_labels,
)
from gdviz.plots.scene.loss_approximation import LossApproximation
from gdviz.plots.scene.quadratic import Quadratic, Valley
from gdviz.plots.scene.scene import Scene
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import BACKGROUND_BUDGET, CHUNK_BUDGET, RUN_BUDGET, TRIAL_BUDGET
from gdviz.utils.formatting import round_significant
from gdviz.utils.progress import map_parallel

MAX_CELLS = 200  # per side
LEVEL_COUNT = 13  # contours, evenly spaced in color
LEVEL_OFFSET = 0.7  # of the first contour, as a fraction of that spacing
MAX_TICKLESS_FRACTION = 0.35  # of the colorbar; a longer gap below the first tick gets finer ticks
INTERPOLATION_THRESHOLD = 64  # cells per side; a coarser grid gives jagged contours, so it is upsampled
MIN_CELLS, MIN_EXACT_CELLS = 14, 28


@dataclass(frozen=True)
class SampleGrid:
    """A grid over axis limits, sheared so that one grid line follows the valley's center line.

    This keeps the contours of any narrow valley continuous; a rectangular grid would fragment them.
    """

    origin: Floats
    column_step: Floats
    row_step: Floats
    shape: tuple[int, int]

    @classmethod
    def from_limits(cls, limits: AxisLimits, cell_count: int, valley: Valley | None) -> SampleGrid:
        """Return a grid that covers `limits` with `cell_count` cells per side, aligned with `valley`."""
        low, extent = np.array(limits)[:, 0], np.ptp(limits, axis=1)
        basis, anchor = np.eye(2), np.zeros(2)
        if valley is not None:
            direction = valley.direction / extent
            major_axis = int(np.argmax(np.abs(direction)))
            basis = np.array([basis[1 - major_axis], direction / direction[major_axis]])
            anchor = (valley.point - low) / extent * cell_count
        corners = (np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * cell_count - anchor) @ np.linalg.inv(basis)
        first_index = np.floor(corners.min(axis=0)) - 1
        columns, rows = (
            np.clip(np.ceil(corners.max(axis=0)) - first_index + 2, 2, 2 * cell_count + 5)
            .astype(int)
            .tolist()
        )
        column_step, row_step = basis * extent / cell_count
        return cls(
            low + (anchor + first_index @ basis) * extent / cell_count, column_step, row_step, (rows, columns)
        )

    def to_coords(self, indices: Floats) -> Floats:
        """Convert possibly fractional (column, row) `indices` to plane coordinates."""
        return np.asarray(self.origin + indices @ np.array([self.column_step, self.row_step]))

    def compute_points(self) -> Floats:
        """Return the grid points, of shape (rows, columns, 2)."""
        rows, columns = (np.arange(count) for count in self.shape)
        points = np.empty((*self.shape, 2))
        for k in (0, 1):
            np.add(
                self.origin[k] + columns * self.column_step[k],
                rows[:, None] * self.row_step[k],
                out=points[..., k],
            )
        return points

    def upsample_losses(self, losses: Floats, factor: int) -> tuple[SampleGrid, Floats]:
        """Return a grid `factor` times finer and the spline-interpolated `losses` on it.

        Positive losses are interpolated in log space, so that they stay positive.
        """
        from scipy.interpolate import RectBivariateSpline

        is_positive = losses.min() > 0
        coarse_indices = [np.arange(count) for count in self.shape]
        rows, columns = (np.arange((count - 1) * factor + 1) / factor for count in self.shape)
        fine_losses = RectBivariateSpline(*coarse_indices, np.log(losses) if is_positive else losses)(
            rows, columns
        )
        fine_grid = SampleGrid(
            self.origin, self.column_step / factor, self.row_step / factor, fine_losses.shape
        )
        return fine_grid, np.exp(fine_losses) if is_positive else fine_losses

    def compute_contours(self, values: Floats, levels: Floats) -> list[Floats]:
        """Return the contour lines of `values` at `levels`, in plane coordinates."""
        generator = contour_generator(z=values, line_type=LineType.Separate)
        return [self.to_coords(np.asarray(line)) for level in levels for line in generator.lines(level)]


@dataclass(frozen=True)
class LossNorm:
    """A normalization of losses to [0, 1], logarithmic in the excess over `vmin`."""

    vmin: float
    vmax: float
    log_gain: float  # ratio of the full range to the approximately linear range near `vmin`

    @classmethod
    def from_losses(cls, losses: Floats, known_minimum: float = np.inf) -> LossNorm:
        """Fit the normalization to the finite values of `losses` and to `known_minimum`."""
        finite_losses = losses[np.isfinite(losses)]
        if not len(finite_losses):
            return cls(0.0, 1.0, 1.0)
        # Exclude the extreme percentiles, because a pole would dominate the scale.
        low, median, high = np.percentile(
            finite_losses[:: len(finite_losses) // 4000 | 1], [0.5, 50, 99.5]
        ).tolist()
        minimum = min(float(finite_losses.min()), known_minimum)
        low = minimum if low - minimum < high - low else low
        high = max(high, low + 1e-13 * abs(low) + 1e-290)
        # A basin is mostly far below its maximum and needs a logarithmic scale; a plateau does not.
        skewness_ratio = (high - low) / max(median - low, 1e-6 * (high - low))
        return cls(low, high, float(np.clip(4 * skewness_ratio**2.2, 4, 3e4)))

    def normalize_losses(self, losses: Floats) -> Floats:
        """Map `losses` to [0, 1], clipping to `vmin` and `vmax`."""
        with np.errstate(all="ignore"):
            fraction = ((losses - self.vmin) / (self.vmax - self.vmin)).clip(0, 1)
        return np.asarray(np.log1p(self.log_gain * fraction) / np.log1p(self.log_gain))

    def to_losses(self, normalized_losses: Floats) -> Floats:
        """Map `normalized_losses` back to losses."""
        return np.asarray(
            self.vmin
            + np.expm1(normalized_losses * np.log1p(self.log_gain)) / self.log_gain * (self.vmax - self.vmin)
        )

    def compute_ticks(self) -> Ticks:
        """Return colorbar ticks: a 1-2-5 series if the loss spans decades, else evenly spaced."""
        values = compute_tick_values(self.vmin, self.vmax, 6).tolist()
        low = float(self.to_losses(np.array(0.05)))
        if 0 < 5 * low < self.vmax:
            values = [
                round_significant(10**exponent, 6)
                for exponent, _ in LogScale().compute_ticks((np.log10(low), np.log10(self.vmax)), 9)
            ]
        if values and self.normalize_losses(np.array(values[0])) > MAX_TICKLESS_FRACTION:
            values[:0] = compute_tick_values(self.vmin, values[0], FALLBACK_TICK_COUNT).tolist()[:-1]
        return list(
            zip(self.normalize_losses(np.array(values)).tolist(), format_tick_labels(values), strict=True)
        )


@dataclass(frozen=True)
class ContourLayer:
    """The losses on a grid, with their normalization and contour lines."""

    grid: SampleGrid
    norm: LossNorm
    normalized_losses: Floats  # NaN outside the function's domain
    contours: list[Floats]
    losses: Floats
    is_sampled: bool  # computed on subsampled rows

    @classmethod
    def from_losses(
        cls, grid: SampleGrid, losses: Floats, limits: AxisLimits, min_loss: float, is_sampled: bool
    ) -> ContourLayer:
        """Normalize `losses` by their range within `limits` and compute the contours on `grid`."""
        points = grid.compute_points()
        (left, right), (bottom, top) = limits
        x, y = points[..., 0], points[..., 1]
        norm = LossNorm.from_losses(losses[(x >= left) & (x <= right) & (y >= bottom) & (y <= top)], min_loss)
        levels = norm.to_losses((np.arange(LEVEL_COUNT) + LEVEL_OFFSET) / LEVEL_COUNT) - norm.vmin
        # The square root of a quadratic is a cone, which linear interpolation follows exactly.
        with np.errstate(all="ignore"):
            contours = grid.compute_contours(np.sqrt((losses - norm.vmin).clip(0)), np.sqrt(levels))
        return cls(grid, norm, norm.normalize_losses(losses), contours, losses, is_sampled)


def find_valley(
    approximation: LossApproximation, plane: Plane, limits: AxisLimits, minimum: Floats | None
) -> Valley | None:
    """Return the valley line through `minimum`, or None unless the objective is convex."""
    if minimum is None or not plane.objective.is_convex:
        return None
    extent = np.ptp(limits, axis=1)
    quadratic = Quadratic.from_function(
        lambda coords: approximation.compute_loss(plane.inverse_transform(coords)), minimum, extent / 50
    )
    valley = quadratic.find_valley(extent)
    return valley and Valley(valley.direction, minimum)


def evaluate_plane_losses(source: BaseObjective | LossApproximation, plane: Plane, coords: Floats) -> Floats:
    """Return the losses of `source` at `coords` in `plane`.

    Chunks bound the cancellation latency and the memory for any number of rows or parameters.
    """
    flat_coords = coords.reshape(-1, coords.shape[-1])
    chunks = np.array_split(
        flat_coords, min(len(flat_coords), len(flat_coords) * source.evaluation_cost // CHUNK_BUDGET + 1)
    )
    losses = map_parallel(lambda chunk: source.compute_loss(plane.inverse_transform(chunk)), chunks)
    return np.concatenate(list(losses)).reshape(coords.shape[:-1])


def _iter_passes(scene: Scene) -> Iterator[tuple[BaseObjective | LossApproximation, int]]:
    """Yield the loss source and the cell count of each pass, in order of increasing quality."""
    objective, approximation, previous_cell_count = scene.objective, scene.approximation, 0

    def compute_cell_count(budget: int, cost: int, min_cells: int) -> int:
        return int(np.clip(np.sqrt(budget / cost), min_cells, MAX_CELLS))

    # A preview skips the exact pass, leaving the CPU cores to the runs that are still training.
    has_exact_pass = (
        approximation.is_sampled
        and not scene.is_preview
        and objective.evaluation_cost * MIN_EXACT_CELLS**2 <= BACKGROUND_BUDGET
    )
    pass_count = 1 if scene.is_preview else 2 if has_exact_pass else 3
    for budget in (3 * CHUNK_BUDGET // 4, 4 * TRIAL_BUDGET, 2 * RUN_BUDGET)[:pass_count]:
        cell_count = compute_cell_count(budget, approximation.evaluation_cost, MIN_CELLS)
        if cell_count > 1.2 * previous_cell_count:
            previous_cell_count = cell_count
            yield approximation, cell_count
    if has_exact_pass:
        yield objective, compute_cell_count(2 * RUN_BUDGET, objective.evaluation_cost, MIN_EXACT_CELLS)


def compute_contour_layers(
    scene: Scene, plane: Plane, limits: AxisLimits, minimum: Floats | None
) -> Iterator[ContourLayer]:
    """Yield a quick contour layer, then finer ones if the first is below full resolution."""
    valley = find_valley(scene.approximation, plane, limits, minimum)
    for source, cell_count in _iter_passes(scene):
        grid = SampleGrid.from_limits(limits, cell_count, valley)
        losses = evaluate_plane_losses(source, plane, grid.compute_points())
        if cell_count < INTERPOLATION_THRESHOLD and min(grid.shape) > 3 and np.isfinite(losses).all():
            grid, losses = grid.upsample_losses(losses, 2 * INTERPOLATION_THRESHOLD // cell_count)
        min_loss = np.inf
        if minimum is not None and contains_points(limits, minimum):
            min_loss = float(source.compute_loss(plane.inverse_transform(minimum)))
        is_sampled = source is scene.approximation and scene.approximation.is_sampled
        yield ContourLayer.from_losses(grid, losses, limits, min_loss, is_sampled)
