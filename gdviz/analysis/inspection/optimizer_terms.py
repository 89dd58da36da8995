"""An optimizer's intermediate values between gradient and update, keyed by the symbols in its formulas.

An optimizer with no entry in `TERM_FUNCTIONS` shows its state before and after the step.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from gdviz.objectives.base import BaseObjective
from gdviz.optimizers import Optimizer, Values
from gdviz.optimizers.full_vector import LBFGS_HISTORY_SIZE
from gdviz.utils.arrays import Floats
from gdviz.utils.formatting import format_subscript

MAX_HESSIAN_SIZE = 6  # parameters; a larger system is impractical to solve by hand


class Update(NamedTuple):
    """The inputs and outputs of one optimizer step."""

    objective: BaseObjective
    settings: Values
    g: Floats  # gradient after clipping
    old_state: dict[str, Floats]
    new_state: dict[str, Floats]
    lr: float
    point_before: Floats
    point_after: Floats

    @property
    def direction(self) -> Floats:
        """The direction d in θ ← θ − η d."""
        return np.asarray((self.point_before - self.point_after) / self.lr if self.lr else 0 * self.g)


@dataclass
class OptimizerTerms:
    """The intermediate vectors and scalars of one optimizer step, keyed by label."""

    vectors: dict[str, Floats] = field(default_factory=dict)  # one value per parameter
    scalars: dict[str, float] = field(default_factory=dict)

    def __or__(self, other: OptimizerTerms) -> OptimizerTerms:
        return OptimizerTerms(self.vectors | other.vectors, self.scalars | other.scalars)


def compute_optimizer_terms(optimizer: Optimizer, update: Update) -> OptimizerTerms:
    """Return the state and intermediate values of `optimizer` during `update`."""
    state_terms = OptimizerTerms()
    for name in optimizer.state_names if optimizer.is_per_coordinate else ():
        if name in _find_counter_states(optimizer):
            state_terms.scalars[name] = float(update.new_state[name][0])
        else:
            state_terms.vectors |= {
                f"old {name}": update.old_state[name],
                f"new {name}": update.new_state[name],
            }
    with np.errstate(all="ignore"):
        return state_terms | TERM_FUNCTIONS.get(optimizer.name, lambda _: OptimizerTerms())(update)


@cache
def _find_counter_states(optimizer: Optimizer) -> list[str]:
    """Return the names of the state variables that depend only on the step count, not the gradient."""
    zero_state, settings = (0.0,) * len(optimizer.state_names), (0.5,) * len(optimizer.settings)
    state_a, state_b = (
        optimizer.update_fn(0.0, gradient, 1.0, zero_state, settings)[1] for gradient in (1.0, -3.0)
    )
    return [
        name
        for name, value_a, value_b in zip(optimizer.state_names, state_a, state_b, strict=True)
        if value_a == value_b
    ]


def _compute_m_hat(update: Update) -> OptimizerTerms:
    return OptimizerTerms({"m̂": update.new_state["m"] / update.new_state["1−β₁ᵗ"]})


def _compute_v_hat(update: Update, state_name: str = "v") -> OptimizerTerms:
    return OptimizerTerms({"v̂": update.new_state[state_name] / update.new_state["1−β₂ᵗ"]})


def _compute_adam_terms(update: Update) -> OptimizerTerms:
    return _compute_m_hat(update) | _compute_v_hat(update)


def _compute_nadam_terms(update: Update) -> OptimizerTerms:
    """Return NAdam's m̂ and v̂; the Nesterov term m̂ is recovered from the update."""
    v_hat, (*_, eps) = _compute_v_hat(update), update.settings
    return OptimizerTerms({"m̂": update.direction * (np.sqrt(v_hat.vectors["v̂"]) + eps)}) | v_hat


def _compute_radam_terms(update: Update) -> OptimizerTerms:
    m_hat = _compute_m_hat(update)
    return m_hat | OptimizerTerms({"r": update.direction / m_hat.vectors["m̂"]})


def _compute_direction_terms(update: Update) -> OptimizerTerms:
    return OptimizerTerms({"direction d": update.direction})


def _compute_newton_terms(update: Update) -> OptimizerTerms:
    objective = update.objective
    hessian = (
        objective.compute_hessian(update.point_before)
        if objective.parameter_count <= MAX_HESSIAN_SIZE
        else np.empty(0)
    )
    rows = {
        "H" + format_subscript(row + 1) * (objective.parameter_count > 1): hessian_row
        for row, hessian_row in enumerate(hessian)
    }
    return OptimizerTerms(rows) | _compute_direction_terms(update)


def _compute_line_search_terms(update: Update, d: Floats, name: str) -> OptimizerTerms:
    """Return terms showing that the line search ends where the gradient is orthogonal to `d`."""
    next_g = update.objective.compute_gradient(update.point_after)
    return OptimizerTerms(
        {"next g": next_g}, {f"g·{name}": float(update.g @ d), f"next g·{name}": float(next_g @ d)}
    )


def _compute_conjugate_gradient_terms(update: Update) -> OptimizerTerms:
    g, p, old_d, d = update.g, update.old_state["p"], update.old_state["d"], update.new_state["d"]
    beta = 0.0 if np.array_equal(d, g) else float(g @ (g - p) / (p @ p))
    terms = OptimizerTerms({"old p": p, "old d": old_d, "new d": d}, {"β": beta})
    return terms | _compute_line_search_terms(update, d, "d")


def _compute_lbfgs_terms(update: Update) -> OptimizerTerms:
    """Return the L-BFGS terms, with the newest of the pairs (update s, gradient change y) that form B."""
    s, y = update.new_state["s1"], update.new_state["y1"]
    pair_count = sum(bool(update.new_state[f"s{age + 1}"].any()) for age in range(LBFGS_HISTORY_SIZE))
    latest_terms = OptimizerTerms(
        {"last update s": s, "g difference y": y}, {"pairs": pair_count, "γ": float(s @ y / (y @ y))}
    )
    return latest_terms | _compute_direction_terms(update)


TERM_FUNCTIONS: dict[str, Callable[[Update], OptimizerTerms]] = {
    "adadelta": _compute_direction_terms,
    "adam": _compute_adam_terms,
    "amsgrad": lambda update: _compute_m_hat(update) | _compute_v_hat(update, state_name="u"),
    "adamw": _compute_adam_terms,
    "adamax": _compute_m_hat,
    "nadam": _compute_nadam_terms,
    "radam": _compute_radam_terms,
    "qhadam": _compute_adam_terms,
    "newton": _compute_newton_terms,
    "line-search": lambda update: _compute_line_search_terms(update, update.g, "g"),
    "conjugate-gradient": _compute_conjugate_gradient_terms,
    "lbfgs": _compute_lbfgs_terms,
}
