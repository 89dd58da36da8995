"""Exact stability analysis of full-batch descent on a quadratic, for updates linear in the gradient."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdviz.objectives.base import BaseObjective
from gdviz.objectives.local_geometry import POSITION_TOLERANCE
from gdviz.training.config import TrainingConfig
from gdviz.training.l1_term import uses_proximal_operator
from gdviz.utils.arrays import Floats, Pair
from gdviz.utils.formatting import round_down, round_significant

# Condition number from which ill-conditioning is reported and can explain oscillation.
ILL_CONDITIONED_THRESHOLD = 100
LINEAR_RANGE = 1e-7  # below this product of learning rate and curvature, progress is proportional to it
LR_LIMIT_TOLERANCE = 1e-12  # relative; this close to the limit, steps neither grow nor shrink


def compute_condition_number(objective: BaseObjective) -> float | None:
    """Return the condition number of the Hessian of `objective`, at its minimum if not quadratic.

    Returns
    -------
    float or None
        None if the curvatures are unknown or the smallest is not positive.
    """
    curvatures = objective.curvature_range or _compute_minimum_curvatures(objective.subsampled)
    return float(curvatures[1] / curvatures[0]) if curvatures and curvatures[0] > 0 else None


def _compute_minimum_curvatures(objective: BaseObjective) -> Pair | None:
    """Return the smallest and largest curvature at the best minimum of `objective`, or None.

    For a manifold of minima or a degenerate minimum such as that of x⁴, the smallest is only numerical error.
    """
    if not (objective.is_smooth and objective.minima) or objective.minima[0].manifold is not None:
        return None
    point = objective.minima[0].point
    curvatures = objective.compute_curvatures(point)
    min_curvature = curvatures[len(objective.flat_directions)]
    if not objective.is_convex:
        flattest_direction = np.linalg.eigh(objective.compute_hessian(point))[1][:, 0]
        offset = POSITION_TOLERANCE * objective.parameter_scale * flattest_direction
        if objective.compute_curvatures(point + offset)[0] > 2 * min_curvature:
            return None
    return min_curvature, curvatures[-1]


def has_linear_update(config: TrainingConfig) -> bool:
    """Return whether the update of `config` is linear in the gradient, as this module assumes."""
    return config.optimizer.lr_limit_fn is not None and not config.clip and not config.step_override


def compute_lr_limit_at(config: TrainingConfig, curvature: float) -> float | None:
    """Return the learning rate above which the steps of `config` grow along one eigenvector.

    Parameters
    ----------
    curvature
        Hessian eigenvalue, in the optimizer's space.

    Returns
    -------
    float or None
        None if the update is not linear or there is no finite positive limit.
    """
    if not has_linear_update(config) or config.optimizer.lr_limit_fn is None or not curvature > 0:
        return None
    limit = config.optimizer.lr_limit_fn(curvature, *config.settings)
    # Rounding keeps floating-point error from turning 1 into 0.9999.
    return round_significant(limit, 14) if 0 < limit < np.inf else None


def compute_max_curvature(hessian: Floats) -> float:
    """Return the largest absolute eigenvalue of `hessian`.

    Parameters
    ----------
    hessian : ndarray of shape (n_parameters, n_parameters)
        Symmetric matrix.
    """
    return float(np.abs(np.linalg.eigvalsh(hessian)).max())


def compute_lr_limit(objective: BaseObjective, config: TrainingConfig) -> float | None:
    """Return the learning rate above which full-batch descent on `objective` diverges.

    Returns
    -------
    float or None
        None unless `objective` is quadratic and the update of `config` has a known limit.
    """
    return compute_lr_limit_at(config, objective.curvature_range[1]) if objective.curvature_range else None


def compute_contraction(config: TrainingConfig, lrs: ArrayLike, curvatures: ArrayLike) -> Floats:
    """Return the asymptotic per-step contraction factor for each pair of `lrs` and `curvatures`.

    This is the spectral radius of the update matrix. The update is linear in (θ, state), so applying it to
    the unit vectors gives the matrix's columns.
    """
    lrs, curvatures = np.broadcast_arrays(np.atleast_1d(lrs), curvatures)
    update_fn, size = config.optimizer.update_fn, 1 + len(config.optimizer.state_names)
    matrices = np.empty((len(lrs), size, size))
    for column, (theta, *state) in enumerate(np.eye(size)):
        theta, next_state = update_fn(theta, curvatures * theta, lrs, tuple(state), config.settings)  # type: ignore[arg-type]
        matrices[:, :, column] = np.column_stack(np.broadcast_arrays(theta, *next_state))
    return np.asarray(np.abs(np.linalg.eigvals(np.nan_to_num(matrices).clip(-1e300, 1e300))).max(axis=1))


def compute_optimal_lr(objective: BaseObjective, config: TrainingConfig) -> float | None:
    """Return the learning rate that minimizes the worst-case contraction factor on `objective`.

    Returns
    -------
    float or None
        Rounded down to 3 significant digits; None if `compute_lr_limit` returns None.
    """
    limit = compute_lr_limit(objective, config)
    if limit is None or objective.curvature_range is None:
        return None
    # This is exact for gradient descent and momentum.
    balanced_lr = compute_lr_limit_at(config, sum(objective.curvature_range)) or limit
    lrs = np.r_[balanced_lr, limit * np.arange(1, 400) / 400]
    max_contraction = np.max(
        [compute_contraction(config, lrs, curvature) for curvature in objective.curvature_range], axis=0
    )
    return round_down(lrs[np.argmax(max_contraction <= max_contraction.min() + 1e-12)], 3)


def compute_decay_rates(config: TrainingConfig, lrs: ArrayLike, curvatures: ArrayLike) -> Floats:
    """Return the per-step decay rates −log(contraction factor) of the update of `config`.

    Parameters
    ----------
    lrs, curvatures : array_like
        Learning rates and Hessian eigenvalues, broadcast together.

    Returns
    -------
    ndarray
        Negative where the distance to the minimum grows.
    """
    lrs, curvatures = np.asarray(lrs, float), np.asarray(curvatures, float)
    with np.errstate(all="ignore"):
        # Scaling up avoids losing a tiny decay rate to rounding.
        scale_factor = np.maximum(1.0, LINEAR_RANGE / (lrs * curvatures))
        return np.asarray(
            np.nan_to_num(-np.log(compute_contraction(config, lrs, curvatures * scale_factor)) / scale_factor)
        )


def is_unstable(objective: BaseObjective, config: TrainingConfig) -> bool:
    """Return whether full-batch steps at the constant `config.lr` provably diverge on `objective`.

    Returns
    -------
    bool
        False also if the analysis does not apply.
    """
    # Weights that a proximal operator holds at zero are inactive, so a learning rate above the limit may be
    # stable.
    if (
        objective.curvature_range is None
        or not has_linear_update(config)
        or uses_proximal_operator(objective, config)
    ):
        return False
    limit = compute_lr_limit(objective, config)
    # Near the limit, its formula is more accurate than the decay rate. For a stateless optimizer it is
    # sufficient.
    if limit and (config.lr > limit / 2 or not config.optimizer.state_names):
        return config.lr > limit * (1 + LR_LIMIT_TOLERANCE)
    return bool(is_ascending(objective, config, config.lr)[0])


def is_ascending(objective: BaseObjective, config: TrainingConfig, lrs: ArrayLike) -> NDArray[np.bool_]:
    """Return whether the steps of `config` grow on the quadratic `objective`, for each of `lrs`.

    A damped optimizer does so at learning rates that are too small, which no upper limit detects.

    Returns
    -------
    ndarray of bool, shape (n_lrs,)
    """
    decay_rates = [
        compute_decay_rates(config, lrs, curvature) for curvature in objective.curvature_range or ()
    ]
    return np.asarray(np.min(decay_rates, axis=0) < 0)
