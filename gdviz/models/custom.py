"""Regression models that are written in NumPy. They run as plain Python, under any regression loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdviz.models.common.batch_kernels import get_batch_fraction
from gdviz.models.common.losses import compute_residual
from gdviz.models.common.scaling import Scaling
from gdviz.models.common.supervised import Model, SupervisedObjective
from gdviz.objectives.base import PYTHON_CALL_COST, Minimum
from gdviz.objectives.custom import check_shape
from gdviz.utils.arrays import Floats


def _write_gradient(g: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any) -> None:
    objective, loss_args = kernel_args
    x, y = rows[start:stop, :-1], rows[start:stop, -1]
    derivatives = objective.loss_derivative_fn(objective.compute_outputs(theta, x)[:, 0], y, loss_args.delta)
    jacobian = check_shape(objective.model.jacobian_fn(theta.copy(), x), (len(x), len(g)), "jacobian_fn")
    g[:] = derivatives @ jacobian * (loss_args.weight * get_batch_fraction(len(x), loss_args) / len(x))


def _compute_loss(theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any) -> Any:
    objective, loss_args = kernel_args
    x, y = rows[start:stop, :-1], rows[start:stop, -1]
    losses = objective.loss_spec.value_fn(objective.compute_outputs(theta, x)[:, 0], y, loss_args.delta)
    return losses.sum() * (loss_args.weight * get_batch_fraction(len(x), loss_args) / len(x))


class CustomModelObjective(SupervisedObjective):
    """The loss of a `CustomModel`. Nothing is scaled, since the units of its parameters are unknown."""

    model: CustomModel
    call_cost = PYTHON_CALL_COST

    def _fit_scaling(self) -> Scaling:
        self.scale = "none"
        return Scaling.from_data(self.train, self.scale)

    def _initialize_model(self) -> None:
        self.parameter_names = self.symbols = self.model.parameter_names
        self.slots = {"gradient_fn": _write_gradient, "loss_fn": _compute_loss}
        self.parameter_scale = np.ones(self.parameter_count)
        self.default_start = tuple(self.get_default_starts(0)[0].tolist())
        self.gradient_latex = rf"g = {self.loss_spec.latex}\,\nabla \hat{{y}}_i"
        derivative_fn = self.loss_spec.derivative_fn  # the others branch on a scalar
        self.loss_derivative_fn = (
            derivative_fn if derivative_fn is compute_residual else np.vectorize(derivative_fn, [float])
        )

    @property
    def minima(self) -> tuple[Minimum, ...]:
        return ()

    def get_default_starts(self, seed: int) -> Floats:
        parameters = self.model.initialize_fn(self.train[:, :-1], self.train[:, -1], seed)
        return check_shape(parameters, (self.parameter_count,), "initialize_fn")[None]

    def compute_outputs(self, point: Floats, inputs: Floats) -> Floats:
        return check_shape(self.model.predict_fn(point.copy(), inputs), (len(inputs),), "predict_fn")[:, None]

    def _make_kernel_args(
        self, weight: float, summed_rows: int, delta: float, smoothing: float | None = 0.0
    ) -> Any:
        return self, super()._make_kernel_args(weight, summed_rows, delta, smoothing)


@dataclass(frozen=True, kw_only=True)
class CustomModel(Model):
    """A regression model for `register_model`. Its functions must not modify `x` or `y`.

    Attributes
    ----------
    parameter_names
        One name for each parameter.
    predict_fn
        ``predict_fn(parameters, x)`` returns ŷ of shape (rows,), for `x` of shape (rows, features).
    jacobian_fn
        ``jacobian_fn(parameters, x)`` returns the derivatives of ŷ, of shape (rows, parameters).
    initialize_fn
        ``initialize_fn(x, y, seed)`` returns the initial parameters for these training rows.
    """

    parameter_names: tuple[str, ...]
    predict_fn: Callable[[Floats, Floats], Floats]
    jacobian_fn: Callable[[Floats, Floats], Floats]
    initialize_fn: Callable[[Floats, Floats, int], Floats]
    objective_type: type[SupervisedObjective] = CustomModelObjective
    supports_scaling: bool = False
