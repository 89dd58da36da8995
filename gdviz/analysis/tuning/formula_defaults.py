"""Axis limits for a typed formula, and a start from which gradient descent reaches its minimum."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from gdviz.objectives.base import Minimum
from gdviz.objectives.formula import Formula, parse_formula
from gdviz.objectives.formula.objective import FormulaObjective, FormulaSpec
from gdviz.objectives.formula.structure import VariableScale, infer_variable_scales
from gdviz.objectives.local_geometry import POSITION_TOLERANCE, evaluate_losses, find_grid_minima
from gdviz.objectives.minima import MINIMUM_TOLERANCE, find_local_minimum
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.config import TrainingConfig
from gdviz.training.trainer import Trainer
from gdviz.utils.arrays import Floats, compute_norm
from gdviz.utils.formatting import round_to_difference
from gdviz.utils.option_types import MAX_MAGNITUDE

DEFAULT_HALF_WIDTH = 5.0  # of the default axis limits, in a variable's units
DEFAULT_START_OFFSET = np.array([-0.6, 0.4])  # in half-widths from the center; (−3, 2) by default
MAX_SCALE_CANDIDATES = 4  # per variable
# Tried if no minimum is found at the formula's inferred scale.
ZOOM_FACTORS = (10, 0.1, 100, 0.01, 1000, 0.001)
MAX_HALVINGS = 8  # of the distance from the start to the minimum
MIN_START_DISTANCE = 0.025  # fraction of the half-width; a shorter trajectory would be barely visible
# A start is accepted if `TRIAL_STEPS` steps reduce its distance to the minimum to the fraction
# `TRIAL_TOLERANCE`. Rosenbrock needs most of these steps, and on x⁴ the last percent takes 100 times more.
TRIAL_STEPS, TRIAL_TOLERANCE = 200_000, 0.03


@lru_cache(maxsize=32)
def build_formula_objective(text: str, as_surface: bool) -> FormulaObjective:
    """Parse a formula and return its objective, with default axis limits and start.

    The result is cached, so that the search for minima runs only once.

    Parameters
    ----------
    text : str
        The formula as typed.
    as_surface : bool
        Whether to treat it as a function of two variables.
    """
    formula = parse_formula(text, as_surface)
    with np.errstate(all="ignore"):
        objective = _select_limits(formula)
        start = _select_start(objective)
        best_minimum = objective.find_nearest_best_minimum(start)
    # Zoom in on a narrow basin. On a constant function the start is itself a minimum, at distance 0.
    if (
        best_minimum
        and not objective.curvature_range
        and _is_too_close(objective, start, best_minimum)
        and any(start != best_minimum.point)
    ):
        zoom = 2 * np.abs((start - best_minimum.point) / objective.parameter_scale).max()
        return _build_with_limits(formula, best_minimum.point, zoom * objective.parameter_scale, start)
    objective.default_start = tuple(start.tolist())
    return objective


def _build_with_limits(
    formula: Formula, center: Floats, half_widths: Floats, start: Floats | None = None
) -> FormulaObjective:
    start = center + half_widths * DEFAULT_START_OFFSET[: len(center)] if start is None else start
    limits = tuple(zip((center - half_widths).tolist(), (center + half_widths).tolist(), strict=True))
    return FormulaObjective(FormulaSpec("Formula", formula.text, limits, tuple(start.tolist())), formula)


def _select_limits(formula: Formula) -> FormulaObjective:
    """Return the objective of `formula` with the best axis limits.

    The default limits are kept unless the inferred scale shows a lower minimum, or shows one better.
    """
    variable_count = len(formula.variables)
    default_objective = _build_with_limits(
        formula, np.zeros(variable_count), np.full(variable_count, DEFAULT_HALF_WIDTH)
    )
    if default_objective.curvature_range:
        return default_objective
    candidates = []
    scale_candidates = [
        scales[:MAX_SCALE_CANDIDATES] or [VariableScale(0, 1)] for scales in infer_variable_scales(formula)
    ]
    for combination in product(*scale_candidates):
        center, scales = np.transpose(combination)
        is_resolvable = (np.abs(center) * MINIMUM_TOLERANCE < scales).all()
        if is_resolvable and np.abs(np.log10(scales)).max() < np.log10(MAX_MAGNITUDE):
            candidates.append(_build_with_limits(formula, center, DEFAULT_HALF_WIDTH * scales))
    best_candidate = min(candidates, key=_estimate_min_loss, default=default_objective)
    selected_objective = default_objective
    if (
        _estimate_min_loss(best_candidate) < np.inf
        and best_candidate.default_limits != default_objective.default_limits
        and _has_better_limits(best_candidate, default_objective)
    ):
        selected_objective = best_candidate
    zoomed_objectives = (
        _build_with_limits(formula, best_candidate.center, zoom * best_candidate.parameter_scale)
        for zoom in ZOOM_FACTORS
    )
    if not selected_objective.minima:
        selected_objective = next(filter(_has_interior_minimum, zoomed_objectives), default_objective)
    return _include_best_minimum(formula, selected_objective)


def _has_interior_minimum(objective: FormulaObjective) -> bool:
    return _estimate_min_loss(objective) < np.inf and bool(objective.minima)


def _include_best_minimum(formula: Formula, objective: FormulaObjective) -> FormulaObjective:
    """Return `objective`, with its limits widened or moved if its best minimum is far outside them."""
    best_minimum = objective.find_nearest_best_minimum(objective.center)
    if best_minimum is None or _is_inside(objective, best_minimum, 2):
        return objective
    half_widths = np.maximum(objective.parameter_scale, 2 * np.abs(best_minimum.point - objective.center))
    widened_objective = _build_with_limits(formula, objective.center, half_widths)
    if widened_objective.minima and objective.is_best_loss(widened_objective.minima[0].loss):
        return widened_objective
    return _build_with_limits(formula, best_minimum.point, objective.parameter_scale)


def _estimate_min_loss(objective: FormulaObjective) -> float:
    """Return the lowest interior grid minimum of the loss, or inf; boundary minima do not count."""
    grid = objective.build_search_grid()
    grid_minima = find_grid_minima(grid, evaluate_losses(objective, grid), max_count=grid.size)
    max_offsets = (1 - POSITION_TOLERANCE) * objective.parameter_scale
    interior_minima = grid_minima[(np.abs(grid_minima - objective.center) < max_offsets).all(axis=1)]
    return float(objective.compute_loss(interior_minima[0])) if len(interior_minima) else np.inf


def _has_better_limits(candidate: FormulaObjective, default_objective: FormulaObjective) -> bool:
    best_minimum = candidate.find_nearest_best_minimum(candidate.center)
    default_minimum = default_objective.find_nearest_best_minimum(default_objective.center)
    if best_minimum is None or default_minimum is None:
        return best_minimum is not None
    # On x cos x, for example, any wider limits have a lower minimum outside them.
    if not _is_inside(candidate, best_minimum, 1):
        return False
    if not (
        candidate.is_best_loss(default_minimum.loss) and default_objective.is_best_loss(best_minimum.loss)
    ):
        return best_minimum.loss < default_minimum.loss
    has_different_scale = (
        np.abs(np.log10(candidate.parameter_scale / default_objective.parameter_scale)).max() > 1
    )
    return bool(has_different_scale or not _is_inside(default_objective, default_minimum, 1))


def _is_inside(objective: FormulaObjective, minimum: Minimum, half_widths: float) -> bool:
    return bool((np.abs(minimum.point - objective.center) <= half_widths * objective.parameter_scale).all())


def _is_too_close(objective: FormulaObjective, start: Floats, best_minimum: Minimum) -> bool:
    return bool((np.abs(start - best_minimum.point) < MIN_START_DISTANCE * objective.parameter_scale).all())


def _select_start(objective: FormulaObjective) -> Floats:
    """Return the first start from which gradient descent converges, else the first in the best basin."""
    finite_starts, basin_starts = [], []
    for radius_index, starts in enumerate(_iter_start_candidates(objective)):
        for start in starts[np.isfinite(objective.compute_loss(starts))]:
            finite_starts.append(start)
            minimum = find_local_minimum(objective, start) if objective.minima else None
            if (
                minimum
                and objective.is_best_loss(minimum.loss)
                and minimum.loss < objective.compute_loss(start)
            ):
                if objective.curvature_range or _can_converge(objective, start, minimum):
                    return np.asarray(start)
                basin_starts.append(start)
                if radius_index:  # the other starts at this distance would be as slow
                    break
    return np.asarray([*basin_starts, *finite_starts, objective.default_start][0])


def _iter_start_candidates(objective: FormulaObjective) -> Iterator[Floats]:
    """Yield the default start and its reflections, then the same at halved offsets from the best minimum."""
    variable_count = objective.parameter_count
    reflections = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])[: 2**variable_count, :variable_count]
    offsets = reflections * DEFAULT_START_OFFSET[:variable_count] * objective.parameter_scale
    default_starts = _round_starts(objective.center + offsets, offsets)
    nearest_minima = [objective.find_nearest_best_minimum(start) for start in default_starts]
    pairs = zip(default_starts, nearest_minima, strict=True)
    yield default_starts[
        [not (minimum and _is_too_close(objective, start, minimum)) for start, minimum in pairs]
    ]
    center = nearest_minima[0].point if nearest_minima[0] else objective.center
    for _ in range(MAX_HALVINGS):
        offsets = offsets / 2
        yield _round_starts(center + offsets, offsets)


def _round_starts(starts: Floats, offsets: Floats) -> Floats:
    """Round `starts` to the fewest digits that preserve `offsets`."""
    return np.array(
        [list(map(round_to_difference, start, offsets[0], strict=False)) for start in starts.tolist()]
    )


def _can_converge(objective: FormulaObjective, start: Floats, minimum: Minimum) -> bool:
    max_curvature = max(np.abs(objective.compute_curvatures(point)).max() for point in (start, minimum.point))
    if not max_curvature > 0:
        return False
    config = replace(_TRIAL_CONFIG, start=tuple(start.tolist()), lr=1 / max_curvature)
    run, radius = Trainer(objective, config), TRIAL_TOLERANCE * compute_norm(start - minimum.point)
    while run.stop_reason is None:
        run.run_chunk()
        best_minimum = objective.find_nearest_best_minimum(final_point := run.get_points(-1))
        if best_minimum and compute_norm(final_point - best_minimum.point) < radius:
            return True
    return False


_TRIAL_CONFIG = TrainingConfig(
    start=(),
    optimizer=OPTIMIZERS["plain"],
    settings=(),
    lr=0.0,
    schedule=SCHEDULES["constant"],
    schedule_settings=(),
    batch_size=None,
    order="file",
    noise=0.0,
    seed=0,
    steps=TRIAL_STEPS,
    until_converged=True,
    tolerance=None,
)
