"""Adapts any `Objective` to the engine. Its methods run as plain Python, and nothing of it is compiled."""

from typing import Any, Self

import numpy as np

from gdviz.objectives.base import PYTHON_CALL_COST, BaseObjective, Minimum
from gdviz.objectives.protocol import Objective
from gdviz.utils.arrays import Floats, Ints, Pair
from gdviz.utils.errors import InputError


def _write_gradient(g: Floats, theta: Floats, rows: Floats, start: int, stop: int, adapter: Any) -> None:
    gradient = adapter.source.compute_gradient(theta.copy(), adapter.get_batch(rows, start, stop))
    g[:] = check_shape(gradient, g.shape, "compute_gradient")


def _compute_loss(theta: Floats, rows: Floats, start: int, stop: int, adapter: Any) -> Any:
    loss = adapter.source.compute_loss(theta.copy(), adapter.get_batch(rows, start, stop))
    return check_shape(loss, (), "compute_loss")[()]


def check_shape(result: Any, expected_shape: tuple[int, ...], function_name: str) -> Floats:
    """Return `result` as a float array.

    Raises
    ------
    InputError
        If its shape is not `expected_shape`. The message names `function_name`, which returned it.
    """
    array = np.asarray(result, float)
    if array.shape != expected_shape:
        raise InputError(f"{function_name} must return shape {expected_shape}, got {array.shape}.")
    return array


class CustomObjective(BaseObjective):
    """The adapter for `source`, with no optional capability. Each of its `rows` is a sample index.

    Parameters
    ----------
    source
        The objective to minimize. It receives copies of the parameters, from any thread.
    """

    gradient_latex = r"g = \nabla L"
    call_cost = PYTHON_CALL_COST

    def __init__(self, source: Objective) -> None:
        self.source = source
        self.parameter_names = self.symbols = tuple(source.parameter_names)
        self.slots = {"gradient_fn": _write_gradient, "loss_fn": _compute_loss}
        self.rows = self.full_batch = np.arange(max(source.sample_count, 1), dtype=float)[:, None]
        self.parameter_scale = np.ones(self.parameter_count)
        self.default_start = tuple(self.get_default_starts(0)[0].tolist())

    @property
    def sample_count(self) -> int:
        return self.source.sample_count

    @property
    def minima(self) -> tuple[Minimum, ...]:
        return ()

    @property
    def curvature_range(self) -> Pair | None:
        return None

    def build_kernel_args(self, is_full_batch: bool = True) -> Self:
        return self

    def get_default_starts(self, seed: int) -> Floats:
        parameters = self.source.initialize_parameters(seed)
        return check_shape(parameters, (self.parameter_count,), "initialize_parameters")[None]

    def get_batch(self, rows: Floats, start: int, stop: int) -> Ints | None:
        """Return the sample indices in ``rows[start:stop]``, or None for the full batch."""
        is_full_batch = rows is self.full_batch and stop - start == len(rows)
        return None if is_full_batch else rows[start:stop, 0].astype(np.int64)
