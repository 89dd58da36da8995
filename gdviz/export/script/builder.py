"""The sections of an exported script, filled in from the objective and the training configuration."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from gdviz.jit.compiler import Kernel
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.common.supervised import Model

GRADIENT_CALL = "g = compute_gradient(theta)"


@runtime_checkable
class ScriptableModel(Supervised, Penalized, LinearTerms, Protocol):
    """The capabilities that a script needs of an objective that is fitted to data."""

    model: Model
    delta: float  # Huber's δ in the data's units
    loss_scale: float
    is_summed: bool

    @property
    def parameter_count(self) -> int:
        """The length of the parameter vector."""


@dataclass
class Script:
    """The sections of a script under construction.

    User text enters only through `add_constant`, as the repr of a string, and never in a comment.
    """

    imports: set[str] = field(default_factory=set)
    constants: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)  # generated for this script; emitted before `main`
    # Copied from the engine; emitted after `main`.
    engine_functions: list[Kernel] = field(default_factory=list)
    setup_lines: list[str] = field(default_factory=list)  # lines of `main` before the loop
    final_lines: list[str] = field(default_factory=list)
    is_proximal: bool = False  # if True, the L1 penalty is in `proximal_lines` instead of `penalty_lines`
    # Source code in terms of `theta` and the batch.
    gradient_lines: list[str] = field(default_factory=list)  # compute `g`
    penalty_lines: list[str] = field(default_factory=list)  # add the penalty gradient to `g`
    # Apply the L1 proximal operator to `theta` after the update.
    proximal_lines: list[str] = field(default_factory=list)
    loss_lines: list[str] = field(default_factory=list)  # compute `loss`
    hessian_lines: list[str] = field(default_factory=list)  # compute `H` after `g`; empty if not analytic

    def add_constant(self, name: str, value: Any, comment: str = "") -> None:
        """Add the module constant `name` with `value` and an optional trailing `comment`."""
        self.constants.append(f"{name} = {format_literal(value)}" + (f"  # {comment}" if comment else ""))

    def define_gradient(self) -> None:
        """Wrap the gradient lines in a function, for optimizers that evaluate it at additional points."""
        if self.gradient_lines == [GRADIENT_CALL]:
            return
        body = [*self.gradient_lines, *self.penalty_lines, "return g"]
        self.add_local_function("compute_gradient(theta)", *body)
        self.gradient_lines, self.penalty_lines = [GRADIENT_CALL], []

    def define_loss(self) -> None:
        """Add a function that evaluates `loss_lines` to `setup_lines`."""
        self.add_local_function("compute_loss(theta)", *self.loss_lines, "return loss")

    def add_local_function(self, signature: str, *body: str) -> None:
        """Add a function to `setup_lines`, where it can read the current batch."""
        separator = [""] if self.setup_lines[-1] else []
        self.setup_lines += [*separator, *format_function(signature, *body).splitlines(), ""]


def format_function(signature: str, *body: str) -> str:
    """Return the source of a function with `signature` and the lines `body`."""
    return "\n".join([f"def {signature}:", *indent_lines(body)])


def format_literal(value: Any) -> str:
    """Return Python source for `value`, including non-finite floats."""
    if isinstance(value, tuple):
        return f"({', '.join(map(format_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float | np.floating):
        return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
    return repr(value)


def indent_lines(lines: Iterable[str]) -> list[str]:
    """Return `lines` indented by one level, leaving blank lines empty."""
    return [f"    {line}" if line else "" for line in lines]
