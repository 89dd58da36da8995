"""The specification and registry of optimizers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gdviz.jit.compiler import Kernel
from gdviz.utils.option_types import Number

Values = tuple[float, ...]
UpdateResult = tuple[float, Values]
UpdateFn = Callable[[float, float, float, Values, Values], UpdateResult]


@dataclass(frozen=True)
class Optimizer:
    """An optimizer. Each step applies `direction_fn`, then `step_size_fn`, then `update_fn` per parameter."""

    name: str
    label: str
    update_fn: UpdateFn
    help: str
    latex: tuple[str, ...]
    state_names: tuple[str, ...] = ()  # per-parameter state variables
    settings: tuple[Number, ...] = ()
    has_momentum: bool = False  # if so, the first state variable holds it
    is_proportional: bool = False  # the step is proportional to the gradient
    is_proximal: bool = False  # the L1 penalty is excluded from the gradient and applied after the step
    # A quadratic with curvature λ is stable for η below lr_limit_fn(λ, *settings).
    lr_limit_fn: Callable[..., float] | None = None
    direction_fn: Kernel | None = None  # None uses the gradient
    step_size_fn: Kernel | None = None  # None uses the scheduled learning rate
    needs_hessian: bool = False
    passes_per_step: int = 1  # passes over the batch in a typical step, excluding those for a Hessian

    @property
    def is_per_coordinate(self) -> bool:
        """Whether each parameter is updated independently of the others."""
        return self.direction_fn is None and self.step_size_fn is None

    @property
    def has_line_search(self) -> bool:
        return self.step_size_fn is not None


OPTIMIZERS: dict[str, Optimizer] = {}


def register_optimizer(
    name: str, label: str, help: str, *latex: str, **attributes: Any
) -> Callable[[UpdateFn], UpdateFn]:
    """Return a decorator that registers an update function as optimizer `name` in the GUI, CLI and API."""

    def register_update_fn(update_fn: UpdateFn) -> UpdateFn:
        OPTIMIZERS[name] = Optimizer(name, label, update_fn, help, latex, **attributes)
        return update_fn

    return register_update_fn
