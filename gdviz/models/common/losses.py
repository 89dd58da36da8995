"""Loss functions: the loss of one row and its derivatives with respect to the model's output.

Each has a value, a derivative and a curvature (second derivative). The value and curvature functions also
accept arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdviz.utils.option_types import Number

SampleFunction = Callable[[Any, Any, float], Any]


@dataclass(frozen=True)
class LossSpec:
    """A loss: its per-sample functions, reduction and options."""

    name: str
    label: str
    value_fn: SampleFunction
    derivative_fn: SampleFunction
    curvature_fn: SampleFunction
    latex: str  # the gradient, without the model's own derivatives
    weight: float = 1.0
    is_summed: bool = False
    degree: int = 2  # degree of homogeneity: scaling y by k scales the loss by k ** degree
    settings: tuple[Number, ...] = ()


def compute_half_squared_error(output: Any, y: Any, delta: float) -> Any:
    """Return (`output` − `y`)² / 2 elementwise; `delta` is unused."""
    return (output - y) * (output - y) / 2


def compute_residual(output: float, y: float, delta: float) -> float:
    """Return `output - y`, the derivative of the half squared error."""
    return output - y


def compute_squared_error_curvature(output: Any, y: Any, delta: float) -> Any:
    """Return 1, the second derivative of the half squared error."""
    return 1.0


def compute_absolute_error(output: Any, y: Any, delta: float) -> Any:
    """Return |output − y|, smoothed over the width `delta`, which is 0 except in the search for a minimum."""
    error = np.abs(output - y)
    return error + (error < delta) * (delta - error) * (delta - error) / (2 * delta) if delta else error


def compute_absolute_error_derivative(output: float, y: float, delta: float) -> float:
    """Return the sign of `output - y`, linear within `delta` of zero."""
    return (output - y) / delta if abs(output - y) < delta else float(int(output > y) - int(output < y))


def compute_absolute_error_curvature(output: Any, y: Any, delta: float) -> Any:
    """Return the second derivative of the absolute error smoothed over `delta`."""
    return (np.abs(output - y) < delta) / (delta or 1.0)


def compute_huber_loss(output: Any, y: Any, delta: float) -> Any:
    """Return the Huber loss: quadratic for errors up to `delta`, linear beyond."""
    error = np.abs(output - y)
    clipped_error = np.minimum(error, delta)
    return clipped_error * (error - clipped_error / 2)


def compute_huber_derivative(output: float, y: float, delta: float) -> float:
    """Return `output - y` clipped to ±`delta`."""
    return max(-delta, min(delta, output - y))


def compute_huber_curvature(output: Any, y: Any, delta: float) -> Any:
    """Return 1 for errors smaller than `delta`, else 0."""
    return 1.0 * (np.abs(output - y) < delta)


def compute_log_loss(logit: Any, y: Any, delta: float) -> Any:
    """Return the binary cross-entropy of `logit` and `y`, in a form that cannot overflow."""
    return np.maximum(logit, 0.0) - y * logit + np.log1p(np.exp(-np.abs(logit)))


def compute_log_loss_derivative(logit: float, y: float, delta: float) -> float:
    """Return sigmoid(logit) − y, in a form that cannot overflow."""
    min_probability = np.exp(-abs(logit))
    min_probability /= 1 + min_probability
    return float((1 - y) - min_probability if logit > 0 else min_probability - y)


def compute_log_loss_curvature(logit: Any, y: Any, delta: float) -> Any:
    """Return p (1 − p), where p = sigmoid(logit)."""
    odds = np.exp(-np.abs(logit))
    return odds / ((1 + odds) * (1 + odds))


DELTA = Number(
    "delta", "Huber δ", 1.0, "The loss is linear in errors larger than this, in y's units.", excludes_low=True
)
L1 = Number("l1", "L1 penalty", 0.0, "Adds this times each |weight| to the loss; it can set weights to zero.")
L2 = Number("l2", "L2 penalty", 0.0, "Adds this times each weight² to the loss, which shrinks the weights.")

SUM_LATEX = r"\sum_{i \in B}"
MEAN_LATEX = r"\frac{1}{|B|}" + SUM_LATEX
SQUARED_ERROR_FUNCTIONS = compute_half_squared_error, compute_residual, compute_squared_error_curvature
RESIDUAL_LATEX = r"(\hat{y}_i - y_i)"

LOSSES = {
    loss.name: loss
    for loss in (
        LossSpec(
            "mse",
            "Mean squared error",
            *SQUARED_ERROR_FUNCTIONS,
            r"\frac{2}{|B|}" + SUM_LATEX + RESIDUAL_LATEX,
            weight=2,
        ),
        LossSpec(
            "half-mse", "Half mean squared error", *SQUARED_ERROR_FUNCTIONS, MEAN_LATEX + RESIDUAL_LATEX
        ),
        LossSpec(
            "sse",
            "Sum of squared errors",
            *SQUARED_ERROR_FUNCTIONS,
            "2" + SUM_LATEX + RESIDUAL_LATEX,
            weight=2,
            is_summed=True,
        ),
        LossSpec(
            "mae",
            "Mean absolute error",
            compute_absolute_error,
            compute_absolute_error_derivative,
            compute_absolute_error_curvature,
            MEAN_LATEX + r"\text{sign}" + RESIDUAL_LATEX,
            degree=1,
        ),
        LossSpec(
            "huber",
            "Huber",
            compute_huber_loss,
            compute_huber_derivative,
            compute_huber_curvature,
            MEAN_LATEX + r"\text{clip}_\delta" + RESIDUAL_LATEX,
            settings=(DELTA,),
        ),
        LossSpec(
            "log",
            "Cross-entropy",
            compute_log_loss,
            compute_log_loss_derivative,
            compute_log_loss_curvature,
            MEAN_LATEX + r"(p_i - y_i)",
        ),
    )
}
LOG_LOSS = LOSSES["log"]
