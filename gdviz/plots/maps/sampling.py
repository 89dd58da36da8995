"""Adaptive sampling of run outcomes: a coarse grid, refined where neighboring cells differ."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gdviz.analysis.tuning.sweep import MAX_CELL_STEPS, OUTCOME_DTYPE, Sweep, SweepStatus
from gdviz.objectives.base import BaseObjective
from gdviz.plots.drawing.limits import AxisLimits
from gdviz.training.config import TrainingConfig
from gdviz.utils.arrays import Floats
from gdviz.utils.budgets import BACKGROUND_BUDGET, RUN_BUDGET, TRIAL_BUDGET
from gdviz.utils.formatting import format_count, format_number
from gdviz.utils.progress import map_parallel

# Points per side; each refinement halves the cell size.
INITIAL_GRID_SIZE, MAX_DENSE_GRID_SIZE, MAX_GRID_SIZE = 9, 129, 1025
STEP_LIMITS = (500, 1000, 2000, 5000, 10_000, MAX_CELL_STEPS)  # candidates for runs that stop on convergence
# Costs are counted in the objective's cost units (1 to 2 ns each), not timed, so that every machine draws the
# same map.
STEP_OVERHEAD_COST = 12  # per step, excluding the gradient
# Cost multiplier for non-quadratic losses, which evaluate powers or exponentials.
NONQUADRATIC_COST_FACTOR = 3
PREVIEW_BUDGET = 5 * TRIAL_BUDGET  # a grid is not emitted if the next one completes within this cost
# Maximum ratio of steps or losses between neighboring cells that still allows interpolation.
MAX_INTERPOLATION_RATIO = 1.1

CellBuilder = Callable[[Floats], Floats]  # maps plot coordinates to the input of `Sweep.compute_outcomes`


@dataclass(frozen=True, eq=False)
class OutcomeGrid:
    """Run outcomes on a square grid over `limits`."""

    limits: AxisLimits
    outcomes: np.ndarray  # indexed by row from the bottom and column from the left, edges included
    steps: int  # step limit of each run
    minima: Floats
    global_minimum_count: int  # number of `minima` that have the lowest loss
    is_subsampled: bool  # computed on subsampled rows

    @property
    def metric(self) -> str:
        """The field of `outcomes` that determines the color: "steps" or "loss"."""
        return _choose_metric(self.minima)

    def get_outcome(self, point: Floats) -> np.void | None:
        """Return the outcome of the cell nearest to `point`, or None if it is outside `limits`."""
        fractions = (point - np.array(self.limits)[:, 0]) / np.ptp(self.limits, axis=1)
        if not np.all((fractions >= 0) & (fractions <= 1)):
            return None
        column, row = np.rint(fractions * (len(self.outcomes) - 1)).astype(int)
        outcome: np.void = self.outcomes[row, column]
        return outcome

    def describe_outcome(self, outcome: np.void, location: str) -> str:
        """Return hover text for `outcome`; `location` names the point where the run ends."""
        steps_text = format_count(float(outcome["steps"]), "step")
        limit_text = format_count(self.steps, "step")
        if self.metric == "loss" and outcome["status"] != SweepStatus.DIVERGED:
            return f"loss about {format_number(float(outcome['loss']), 2)} after {limit_text}"
        return (
            f"reaches {location} in about {steps_text}",
            f"stalls at {location} after about {steps_text}",
            f"near {location}, not converged in {limit_text}",
            f"not converged in {limit_text}",
            "diverges",
        )[outcome["status"]]


def _choose_metric(minima: Floats) -> str:
    """Return the outcome field that compares runs: "steps", or "loss" if `minima` is empty."""
    return "steps" if len(minima) else "loss"


def make_config_key(objective: BaseObjective, config: TrainingConfig) -> Hashable:
    """Return the cache key of a map, given a `config` whose swept options are cleared."""
    # Use repr, because an auto setting is NaN, which is unequal to itself.
    return objective, repr(config.settings), replace(config, settings=(), tolerance=None)


def iter_outcome_grids(
    objective: BaseObjective, config: TrainingConfig, limits: AxisLimits, build_cells: CellBuilder
) -> Iterator[OutcomeGrid]:
    """Yield successively finer grids, up to `MAX_GRID_SIZE` or until `BACKGROUND_BUDGET` is reached."""
    can_extend_steps = config.until_converged and bool(objective.minima)
    sweep = Sweep(objective, replace(config, steps=STEP_LIMITS[0]) if config.until_converged else config)
    sampler = _Sampler(sweep, limits, build_cells)
    sampler.run_initial_grid()
    if can_extend_steps:
        yield from sampler.refine_grid(PREVIEW_BUDGET)
        steps = _choose_step_limit(sampler, Sweep(objective, config))
        if steps > sweep.steps:
            sampler = _Sampler(Sweep(objective, replace(config, steps=steps)), limits, build_cells)
            sampler.run_initial_grid()
    yield from sampler.refine_grid(BACKGROUND_BUDGET)


def _choose_step_limit(short_sampler: _Sampler, full_sweep: Sweep) -> int:
    """Return a step limit of a few times what the faster runs need on a coarse grid of `full_sweep`."""
    full_sampler = _Sampler(full_sweep, short_sampler.limits, short_sampler.build_cells)
    full_sampler.run_initial_grid()
    convergence_steps = full_sampler.outcomes["steps"][full_sampler.outcomes["status"] <= SweepStatus.STALLED]
    short_limit_fraction, full_limit_fraction = (
        np.mean(sampler.outcomes["status"] == SweepStatus.STEP_LIMIT)
        for sampler in (short_sampler, full_sampler)
    )
    # If no run converges, more steps are worthwhile only if they bring many runs near a minimum.
    required_steps = (
        3 * np.percentile(convergence_steps, 25)
        if len(convergence_steps)
        else MAX_CELL_STEPS * (full_limit_fraction < short_limit_fraction - 0.1)
    )
    return min(
        next((steps for steps in STEP_LIMITS if steps >= required_steps), MAX_CELL_STEPS), full_sweep.steps
    )


class _Sampler:
    def __init__(self, sweep: Sweep, limits: AxisLimits, build_cells: CellBuilder) -> None:
        self.sweep, self.limits, self.build_cells = sweep, limits, build_cells
        self.outcomes = np.empty((INITIAL_GRID_SIZE, INITIAL_GRID_SIZE), OUTCOME_DTYPE)
        self._step_cost = (sweep.cost + STEP_OVERHEAD_COST) * (
            1 if sweep.objective.curvature_range else NONQUADRATIC_COST_FACTOR
        )
        # The cost of one run; an upper bound until some cells are evaluated.
        self._run_cost = float(self._step_cost * max(sweep.steps, 1))
        self._total_cost = 0.0
        self._is_emitted = False

    def run_initial_grid(self) -> None:
        self._run_cells(self.outcomes, np.ones((INITIAL_GRID_SIZE, INITIAL_GRID_SIZE), bool))

    def refine_grid(self, budget: float) -> Iterator[OutcomeGrid]:
        while len(self.outcomes) < MAX_GRID_SIZE:
            fine_outcomes, needs_run = _subdivide_grid(self.outcomes, _choose_metric(self.sweep.minima))
            # A costlier grid is evaluated only where neighboring cells differ.
            dense_cost = 0.75 * fine_outcomes.size * self._run_cost
            if len(fine_outcomes) <= MAX_DENSE_GRID_SIZE and dense_cost < 4 * RUN_BUDGET:
                needs_run[:] = True
            needs_run[::2, ::2] = False
            projected_cost = self._total_cost + needs_run.sum() * self._run_cost
            if projected_cost > budget:
                break
            if projected_cost > PREVIEW_BUDGET or len(fine_outcomes) > MAX_DENSE_GRID_SIZE:
                yield from self._emit_grid()
            self._run_cells(fine_outcomes, needs_run)
            self.outcomes, self._is_emitted = fine_outcomes, False
        yield from self._emit_grid()

    def _emit_grid(self) -> Iterator[OutcomeGrid]:
        if not self._is_emitted:
            self._is_emitted, sweep = True, self.sweep
            global_minimum_count = len(sweep.objective.best_minima)
            yield OutcomeGrid(
                self.limits,
                self.outcomes,
                sweep.steps,
                sweep.minima,
                global_minimum_count,
                sweep.is_subsampled,
            )

    def _run_cells(self, outcomes: np.ndarray, mask: NDArray[np.bool_]) -> None:
        rows, columns = np.nonzero(mask)
        if not len(rows):
            return
        fractions = np.column_stack([columns, rows]) / (len(outcomes) - 1)
        points = np.array(self.limits)[:, 0] + fractions * np.ptp(self.limits, axis=1)
        chunk_count = min(int(len(points) * self._run_cost / TRIAL_BUDGET) + 2, len(points))
        # Assign points round-robin, so that slow runs are balanced across chunks.
        chunks = [points[offset::chunk_count] for offset in range(chunk_count)]
        results = map_parallel(lambda chunk: self.sweep.compute_outcomes(self.build_cells(chunk)), chunks)
        for index, chunk_outcomes in enumerate(results):
            outcomes[rows[index::chunk_count], columns[index::chunk_count]] = chunk_outcomes
        self._run_cost = float(self._step_cost * (outcomes["executed_steps"][mask].mean() + 1))
        self._total_cost += self._run_cost * len(points)


def _subdivide_grid(outcomes: np.ndarray, metric: str) -> tuple[np.ndarray, NDArray[np.bool_]]:
    """Return `outcomes` with interpolated midpoints, and a mask of those between differing cells."""
    fields = [np.ascontiguousarray(outcomes[name]) for name in ("status", "minimum", metric)]
    needs_run = np.zeros(outcomes.shape, bool)
    for _ in range(2):  # once per axis
        status, minimum, values = fields
        low, high = np.minimum(values[:-1], values[1:]), np.maximum(values[:-1], values[1:])
        with np.errstate(all="ignore"):
            exceeds_ratio = high > MAX_INTERPOLATION_RATIO * low + (metric == "steps")
            midpoints = (low + high) / 2
        exceeds_ratio &= status[1:] != SweepStatus.DIVERGED
        is_different = (status[:-1] != status[1:]) | (minimum[:-1] != minimum[1:]) | exceeds_ratio
        needs_run = _interleave_rows(needs_run, is_different | needs_run[:-1] | needs_run[1:])
        fields = [
            _interleave_rows(status, status[1:]),
            _interleave_rows(minimum, minimum[1:]),
            _interleave_rows(values, midpoints),
        ]
    fine_outcomes = np.zeros(needs_run.shape, OUTCOME_DTYPE)
    fine_outcomes["status"], fine_outcomes["minimum"], fine_outcomes[metric] = fields
    return fine_outcomes, needs_run


def _interleave_rows(rows: np.ndarray, midpoints: np.ndarray) -> np.ndarray:
    """Interleave `rows` with `midpoints` and transpose, so that the next call does the other axis."""
    interleaved = np.empty((len(rows) + len(midpoints), rows.shape[1]), rows.dtype)
    interleaved[::2], interleaved[1::2] = rows, midpoints
    return interleaved.T
