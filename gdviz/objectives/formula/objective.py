"""Objectives without data: formulas in one or two variables. `LANDSCAPES` lists the built-in ones."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gdviz.objectives.base import BaseObjective, Minimum
from gdviz.objectives.capabilities import Compiled, KnownMinima
from gdviz.objectives.formula import STACK_SIZE, Formula, evaluate_tape, parse_formula
from gdviz.objectives.formula.capabilities import Symbolic
from gdviz.objectives.formula.structure import compute_degree, has_underflow, is_nonsmooth
from gdviz.objectives.local_geometry import (
    NEIGHBORHOOD_RADIUS,
    build_grid,
    evaluate_losses,
    find_grid_minima,
    is_in_flat_region,
)
from gdviz.objectives.manifolds import (
    is_on_manifold,
    minimize_along_gradient,
    project_onto_manifold,
    with_manifold,
)
from gdviz.objectives.minima import find_minima_from
from gdviz.utils.arrays import Floats, Pair, compute_norm
from gdviz.utils.option_types import Number

# Grid points per axis, by variable count; odd, so that the center is included.
GRID_RESOLUTION = {1: 601, 2: 61}
MAX_CANDIDATES = 25  # lowest local minima of the grid that are refined
# Relative to the greatest curvature; a smaller least curvature may be rounding error.
MIN_CURVATURE_RATIO = 1e-13


@dataclass(frozen=True)
class FormulaSpec:
    """The specification of a landscape: its formula, limits, start and options."""

    label: str
    formula: str  # with {name} for each setting
    limits: tuple[Pair, ...]  # the range of each variable
    start: tuple[float, ...]
    lr: float | None = None  # for vanilla gradient descent; a quadratic's curvature gives a better one
    settings: tuple[Number, ...] = ()


CONDITION = Number(
    "condition", "Condition number", 10.0, "The ratio of the largest curvature to the smallest.", 1, 1e9
)
ROTATION = Number("tilt", "Rotation", 30.0, "The angle of the quadratic's long axis, in degrees.", -180, 180)

LANDSCAPES = {
    "bowl": FormulaSpec(
        "Quadratic",
        "((x cos({tilt} pi/180) + y sin({tilt} pi/180))^2"
        " + {condition} (y cos({tilt} pi/180) - x sin({tilt} pi/180))^2) / 2",
        ((-5, 5), (-5, 5)),
        (-4.0, 1.5),
        settings=(CONDITION, ROTATION),
    ),
    "rosenbrock": FormulaSpec("Rosenbrock", "(1-x)^2 + 100(y-x^2)^2", ((-2, 2), (-1, 3)), (-1.2, 2.2), 0.001),
    "himmelblau": FormulaSpec(
        "Himmelblau", "(x^2+y-11)^2 + (x+y^2-7)^2", ((-5.5, 5.5),) * 2, (0, -0.5), 0.005
    ),
    "beale": FormulaSpec(
        "Beale",
        "(1.5-x+x y)^2 + (2.25-x+x y^2)^2 + (2.625-x+x y^3)^2",
        ((-1.5, 4.5), (-2, 2)),
        (0.5, 1.4),
        0.02,
    ),
    "rastrigin": FormulaSpec(
        "Rastrigin",
        "20 + x^2 - 10cos(2 pi x) + y^2 - 10cos(2 pi y)",
        ((-2.6, 2.6),) * 2,
        (-1.6, 1.42),
        0.0005,
    ),
    "saddle": FormulaSpec("Saddle", "x^2 - y^2 + y^4/8", ((-3, 3), (-3.2, 3.2)), (-2.5, 0.01), 0.08),
    "plateau": FormulaSpec("Plateau", "1 - exp(-(x^2 + 2y^2)/2)", ((-4, 4), (-3, 3)), (-2.6, 1.3), 0.3),
    "two-wells": FormulaSpec(
        "Double well", "(x^2-1)^2 + 0.3x + y^2", ((-2, 2), (-1.5, 1.5)), (1.8, 1.0), 0.01
    ),
}


def compute_noisy_gradient(
    g: Floats, theta: Floats, noise: Floats, start: int, stop: int, kernel_args: Any
) -> None:
    """Fill `g` with the formula's gradient at `theta` plus `noise[start]`, a landscape's only row."""
    code, stack = kernel_args
    _, df_dx, df_dy = evaluate_tape(code, theta[0], theta[len(theta) - 1], stack)
    for j in range(len(g)):
        g[j] = (df_dy if j else df_dx) + noise[start, j]


def compute_formula_loss(theta: Floats, noise: Floats, start: int, stop: int, kernel_args: Any) -> float:
    """Return the formula's value at `theta`."""
    code, stack = kernel_args
    return evaluate_tape(code, theta[0], theta[len(theta) - 1], stack)[0]


@Symbolic.register
class FormulaObjective(BaseObjective, Compiled, KnownMinima):
    """The objective defined by a formula in one or two variables."""

    def __init__(self, spec: FormulaSpec, formula: Formula) -> None:
        self.label, self.formula = spec.label, formula
        self.parameter_names = self.symbols = tuple(variable.symbol for variable in formula.variables)
        arguments = ", ".join(variable.latex for variable in formula.variables)
        self.function_latex = f"f({arguments}) = {formula.latex}"
        self.gradient_latex = r"g = \nabla f" if self.parameter_count > 1 else f"g = df/d{{{arguments}}}"
        self.default_limits, self.suggested_lr = spec.limits, spec.lr
        self.default_start = tuple(map(float, spec.start))
        self.slots = {"gradient_fn": compute_noisy_gradient, "loss_fn": compute_formula_loss}
        self.rows = self.full_batch = np.zeros((1, self.parameter_count))
        self.is_smooth = not is_nonsmooth(formula)
        lows, highs = np.array(spec.limits, float).T
        self.center, self.parameter_scale = (lows + highs) / 2, (highs - lows) / 2

    @property
    def sample_count(self) -> int:
        return 0

    def build_kernel_args(self, is_full_batch: bool = True) -> tuple[Floats, Floats]:
        return self.formula.tape, np.empty(STACK_SIZE)

    def build_search_grid(self) -> Floats:
        """Return the grid over the default limits on which minima are searched."""
        return build_grid(
            self.center - self.parameter_scale,
            self.center + self.parameter_scale,
            GRID_RESOLUTION[self.parameter_count],
        )

    @cached_property
    def _constant_hessian(self) -> Floats | None:
        if compute_degree(self.formula) > 2:
            return None
        origin_gradient = self.compute_gradient(np.zeros(self.parameter_count))
        with np.errstate(all="ignore"):
            hessian: Floats = np.array(
                [
                    self.compute_gradient(basis_vector) - origin_gradient
                    for basis_vector in np.eye(self.parameter_count)
                ]
            )
        return hessian if np.isfinite(hessian).all() else None

    @cached_property
    def curvature_range(self) -> Pair | None:
        if self._constant_hessian is None:
            return None
        min_curvature, max_curvature = np.linalg.eigvalsh(self._constant_hessian)[[0, -1]].tolist()
        return (
            (min_curvature, max_curvature)
            if min_curvature > MIN_CURVATURE_RATIO * max_curvature > 0
            else None
        )

    @cached_property
    def minima(self) -> tuple[Minimum, ...]:
        if self._constant_hessian is not None and self.curvature_range is not None:
            point = np.zeros(self.parameter_count)
            for _ in range(3):  # far from zero, the first Newton step has significant rounding error
                point = point - np.linalg.solve(self._constant_hessian, self.compute_gradient(point))
            return (Minimum(point, float(self.compute_loss(point))),)
        grid = self.build_search_grid()
        minima: list[Minimum] = []
        traced_losses: list[float] = []
        for candidate in find_minima_from(
            self, find_grid_minima(grid, evaluate_losses(self, grid), MAX_CANDIDATES)
        ):
            if not is_in_flat_region(self, candidate.point):
                minima.append(candidate)
            elif candidate.loss not in traced_losses and not any(
                is_on_manifold(self, known_minimum, candidate.point) for known_minimum in minima
            ):
                traced_losses.append(candidate.loss)
                minima += filter(None, [self.trace_minimum_manifold(candidate, self.center)])
        return tuple(minima)

    def trace_minimum_manifold(self, minimum: Minimum, center: Floats) -> Minimum | None:
        """Trace the manifold around `center`, or return None if only underflow makes the loss flat."""
        points = (minimum.point, minimize_along_gradient(self, minimum.point))
        is_underflow = any(
            has_underflow(self.formula, point + NEIGHBORHOOD_RADIUS * self.parameter_scale)
            for point in points
        )
        return None if is_underflow else with_manifold(self, minimum, center)

    def find_nearest_best_minimum(self, point: Floats) -> Minimum | None:
        return self._find_nearest(self.best_minima, point)

    def find_nearest_minimum(self, point: Floats) -> Minimum | None:
        return self._find_nearest(self.minima, point)

    def _find_nearest(self, minima: tuple[Minimum, ...], point: Floats) -> Minimum | None:
        projections = (project_onto_manifold(self, minimum, point) for minimum in minima)
        return min(
            projections, key=lambda known_minimum: compute_norm(known_minimum.point - point), default=None
        )


@lru_cache(maxsize=32)
def build_landscape_objective(spec: FormulaSpec, formula: str) -> FormulaObjective:
    """Return the objective for `formula`, cached so that its minima are searched for only once.

    Parameters
    ----------
    spec : FormulaSpec
        Supplies the label, limits, start and learning rate.
    formula : str
        Formula text with all settings substituted.

    Raises
    ------
    InputError
        If `formula` cannot be parsed.
    """
    return FormulaObjective(spec, parse_formula(formula))
