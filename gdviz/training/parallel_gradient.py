"""Multithreaded gradients for very large datasets, which are passed to the single-threaded loop."""

from functools import lru_cache
from typing import Any

import numpy as np

from gdviz.jit.compiler import interpret_kernel
from gdviz.jit.vectors import DIRECTION_ROW, copy_into
from gdviz.objectives.base import BaseObjective
from gdviz.training.batches import SEQUENTIAL_ORDER, BatchSource
from gdviz.training.config import TrainingConfig
from gdviz.training.l1_term import get_step_kernel_args
from gdviz.training.loop import get_scheduled_lr
from gdviz.utils.arrays import Floats


def copy_precomputed_gradient(
    g: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any
) -> None:
    """Copy the precomputed gradient from `rows[0]` to `g`."""
    copy_into(g, rows[0])


def copy_precomputed_hessian(
    hessian: Floats, theta: Floats, rows: Floats, start: int, stop: int, kernel_args: Any, buffer: Floats
) -> None:
    """Copy the precomputed Hessian from `rows[1:]` to `hessian`."""
    for i in range(len(theta)):
        copy_into(hessian[i], rows[1 + i])


class ParallelEvaluator:
    """Multithreaded evaluation of an objective's derivatives and line search. Thread-safe."""

    def __init__(self, objective: BaseObjective, config: TrainingConfig) -> None:
        self._objective, self._optimizer = objective, config.optimizer
        self.slots: dict[str, Any] = {
            "gradient_fn": copy_precomputed_gradient,
            "hessian_fn": copy_precomputed_hessian,
        }
        if config.optimizer.step_size_fn:
            self.slots |= {"step_size_fn": get_scheduled_lr, "MODIFIES_GRADIENT": True}
        # The next step starts at a line search's last trial point, so cache the latest gradient and loss.
        self._cached_gradient = lru_cache(1)(
            lambda point: objective.compute_gradient(
                np.frombuffer(point), kernel_args=get_step_kernel_args(objective, config)
            )
        )
        self._cached_loss = lru_cache(1)(
            lambda point: objective.compute_loss_on(
                np.frombuffer(point), objective.full_batch, objective.build_kernel_args()
            )[()]
        )

    def compute_derivatives(self, point: Floats) -> BatchSource:
        """Return a `BatchSource` whose rows are the gradient and, if needed, the Hessian at `point`."""
        derivatives = [self._cached_gradient(point.tobytes())[None]]
        if self._optimizer.needs_hessian:
            derivatives.append(self._objective.compute_hessian(point))
        return BatchSource(np.concatenate(derivatives), (0, 0, 1, 1, SEQUENTIAL_ORDER))

    def find_step_size(self, theta: Floats, buffer: Floats) -> float:
        """Run the optimizer's line search from `theta` along the direction that a step left in `buffer`."""
        d = buffer[DIRECTION_ROW]

        def evaluate_on_line(eta: float, line_args: Any) -> tuple[Any, Any]:
            point = (theta - eta * d).tobytes()
            return self._cached_loss(point), -self._cached_gradient(point) @ d

        assert self._optimizer.step_size_fn
        search_fn = interpret_kernel(
            self._optimizer.step_size_fn, evaluate_on_line=evaluate_on_line, dot=np.dot
        )
        with np.errstate(all="ignore"):
            return float(search_fn(d, theta, 1.0, None, 0, 0, None, buffer))
