"""The option changes of those fix rules whose values depend on the run.

Each function may assume the capabilities that its entry in `rules.FIX_RULES` requires.
"""

import math
from collections.abc import Iterator

import numpy as np

from gdviz.analysis.tuning.mlp_defaults import DEFAULT_STEPS
from gdviz.experiment.experiment import Options
from gdviz.experiment.fixes.conditions import FixContext, is_lasso, is_separable, is_unscaled
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.models.mlp.options import LAYERS, MAX_UNITS
from gdviz.utils.formatting import round_significant
from gdviz.utils.option_types import AUTO

SEPARATION_PENALTY = 0.01  # for standardized features; just enough to give separable classes a minimum
PENALTY_DIVISORS = (10, 100)  # divide a penalty that is too strong
LR_DIVISOR = 10  # divides a learning rate that is too high
EPOCH_GROWTH_FACTOR = 4  # multiplies the epochs of a run that reached its step limit
NOISY_EPOCH_GROWTH_FACTOR = 10  # multiplies the epochs, to average out noise
MIN_WIDENED_UNITS = 8  # minimum width of a widened layer
# Offset of a new start from the minimum, as a fraction of `parameter_scale`, so the descent stays visible.
RESTART_OFFSET = 0.05

# Multiples of the `l2` at which the penalty on the run's weights equals the best constant predictor's loss.
PENALTY_FACTORS = 10.0 ** np.arange(-2, 7)
# Above this, each minimization is expensive, so only every third penalty is tried, on one fold.
MAX_FULL_SEARCH_PARAMETERS = 200
DEFAULT_PENALTIES = (0.01, 0.001)  # applied to scaled weights, so they suit any data


def propose_separation_penalty(context: FixContext) -> Iterator[Options]:
    """Yield an L2 penalty proportional to the lower median of the feature variances.

    A penalty sized for a large-scale feature would suppress the other features' weights.
    """
    objective = context.run.objective
    assert isinstance(objective, Supervised)
    x = objective.train[:, :-1]
    is_varying = np.ptp(x, axis=0) > 0
    variances = np.var(x, axis=0)[is_varying] if is_varying.any() else np.ones(1)
    median_variance = float(np.quantile(variances, 0.5, method="lower"))
    yield {"l2": round_significant(SEPARATION_PENALTY * median_variance, 1)}


def propose_weaker_penalties(context: FixContext) -> Iterator[Options]:
    """Yield both penalties divided by each of `PENALTY_DIVISORS`."""
    objective = context.run.objective
    assert isinstance(objective, Penalized)
    for divisor in PENALTY_DIVISORS:
        yield {
            "l1": round_significant(objective.l1 / divisor, 2),
            "l2": round_significant(objective.l2 / divisor, 2),
        }


def propose_rescalings(context: FixContext) -> Iterator[Options]:
    """Yield the scalings that condition the loss better than the current one."""
    objective = context.run.objective
    assert isinstance(objective, Supervised)
    if is_unscaled(context):
        yield {"scale": "standard"}
    has_multiple_inputs = objective.rows.shape[1] > 2
    if objective.scale != "whiten" and objective.is_convex and has_multiple_inputs:
        yield {"scale": "whiten"}


def propose_lower_lr(context: FixContext) -> Iterator[Options]:
    """Yield the learning rate divided by `LR_DIVISOR`."""
    yield {"lr": round_significant(context.run.config.lr / LR_DIVISOR, 2)}


def propose_more_epochs(context: FixContext) -> Iterator[Options]:
    """Yield the epochs multiplied by `EPOCH_GROWTH_FACTOR`."""
    yield {"epochs": EPOCH_GROWTH_FACTOR * max(_count_epochs(context), 1)}


def propose_averaging_epochs(context: FixContext) -> Iterator[Options]:
    """Yield enough epochs to average out gradient noise."""
    yield {"epochs": NOISY_EPOCH_GROWTH_FACTOR * max(_count_epochs(context), NOISY_EPOCH_GROWTH_FACTOR)}


def _count_epochs(context: FixContext) -> int:
    return context.run.config.steps // context.run.batches.steps_per_epoch


def propose_forecast_epochs(context: FixContext) -> Iterator[Options]:
    """Yield the epochs at which convergence is forecast; some optimizers leave the minimum again later."""
    run = context.run
    if remaining_steps := context.diagnosis.remaining_steps:
        yield {"epochs": math.ceil((run.steps + remaining_steps) / run.batches.steps_per_epoch)}


def propose_default_epochs(context: FixContext) -> Iterator[Options]:
    """Yield the epochs of `DEFAULT_STEPS` if the run is far shorter, since it may still be on a plateau."""
    run = context.run
    if run.config.steps < DEFAULT_STEPS / 2:
        yield {"epochs": math.ceil(DEFAULT_STEPS / run.batches.steps_per_epoch)}


def propose_default_settings(context: FixContext) -> Iterator[Options]:
    """Yield the default of each optimizer setting that the user changed, and zero weight decay."""
    for setting in context.run.config.optimizer.settings:
        if setting.name == "weight_decay":  # it biases the run away from the minimum of the loss
            yield {setting.name: 0.0}
        elif setting.name in context.explicit_options:
            yield {setting.name: setting.default}


def propose_exact_gradient(context: FixContext) -> Iterator[Options]:
    """Yield the change that removes the gradient noise."""
    yield {"noise": 0.0} if context.run.config.noise else {"method": "batch"}


def propose_gradient_descent(context: FixContext) -> Iterator[Options]:
    """Yield vanilla gradient descent, or its proximal form under an L1 penalty."""
    yield {"optimizer": "proximal" if is_lasso(context) else "plain"}


def propose_larger_layers(context: FixContext) -> Iterator[Options]:
    """Yield hidden layers of twice the width and at least the default depth."""
    objective = context.run.objective
    assert isinstance(objective, Layered)
    sizes = [min(max(2 * size, MIN_WIDENED_UNITS), MAX_UNITS) for size in objective.layout.sizes[1:-1]]
    added_sizes = sizes[-1:] * (len(LAYERS.default) - len(sizes))
    yield {"layers": (*sizes, *added_sizes), "start": None}


def propose_restart(context: FixContext) -> Iterator[Options]:
    """Yield a start near the best minimum of a non-convex loss."""
    objective = context.run.objective
    best_minimum = objective.find_nearest_best_minimum(context.run.get_points(-1)) or objective.lowest_point
    if best_minimum and not objective.is_convex and not objective.curvature_range:
        start = objective.transform.to_data(best_minimum.point + RESTART_OFFSET * objective.parameter_scale)
        yield {"start": [round_significant(value, 3) for value in start]}


def propose_full_batch_lbfgs(context: FixContext) -> Iterator[Options]:
    """Yield full-batch L-BFGS on scaled data, without the options that could prevent convergence."""
    penalty = next(propose_separation_penalty(context)) if is_separable(context) else {}
    scale = {"scale": "standard"} if is_unscaled(context) else {}
    defaults = {"method": "batch", "schedule": "constant", "clip": None, "tolerance": None, "epochs": AUTO}
    yield {**penalty, **scale, **defaults, "optimizer": "lbfgs"}


def propose_early_stopping(context: FixContext) -> Iterator[Options]:
    """Yield the epoch with the lowest validation loss."""
    if curve := context.validation_curve:
        yield {"epochs": int(curve.steps[curve.losses.argmin()]) // context.run.batches.steps_per_epoch}


def propose_lower_degrees(context: FixContext) -> Iterator[Options]:
    """Yield each polynomial degree below the current one, lowest first."""
    objective = context.run.objective
    assert isinstance(objective, LinearTerms)
    yield from ({"degree": degree} for degree in range(1, objective.degree))


def propose_stronger_penalties(context: FixContext) -> Iterator[Options]:
    """Yield L2 penalties above the current one, sized for the run's final weights, weakest first."""
    objective = context.run.objective
    assert isinstance(objective, Supervised)
    assert isinstance(objective, Penalized)
    assert isinstance(objective, LinearTerms)
    weights = context.run.params_at(-1)[: objective.weight_count]
    stride = 1 if objective.parameter_count <= MAX_FULL_SEARCH_PARAMETERS else 3
    for penalty in PENALTY_FACTORS[::stride] * objective.baseline_loss / (weights @ weights):
        if objective.l2 < penalty < np.inf:
            yield {"l2": round_significant(penalty, 1)}


def propose_default_penalties(context: FixContext) -> Iterator[Options]:
    """Yield each of `DEFAULT_PENALTIES` as the L2 penalty."""
    yield from ({"l2": penalty} for penalty in DEFAULT_PENALTIES)
