"""Learning-rate schedules: the factor on the learning rate at step t of `total_steps`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gdviz.optimizers.base import Values
from gdviz.utils.option_types import Number


@dataclass(frozen=True)
class Schedule:
    """The specification of a learning-rate schedule."""

    name: str
    label: str
    factor_fn: Callable[[int, int, Values], float]
    help: str
    settings: tuple[Number, ...] = ()
    needs_total_steps: bool = True


def compute_constant_factor(t: int, total_steps: int, settings: Values) -> float:
    """Return 1 at every step."""
    return 1.0


def compute_step_factor(t: int, total_steps: int, settings: Values) -> float:
    """Return the step decay factor: `drop_factor` per completed stage."""
    stages, drop_factor = settings
    return float(drop_factor ** np.floor(stages * t / total_steps))


def compute_exponential_factor(t: int, total_steps: int, settings: Values) -> float:
    """Return the exponential decay factor, from 1 to `final_factor`."""
    (final_factor,) = settings
    return float(np.exp(np.log(final_factor) * t / total_steps))


def compute_power_factor(t: int, total_steps: int, settings: Values) -> float:
    """Return the inverse scaling factor (t + 1) ** -exponent."""
    (exponent,) = settings
    return float((t + 1.0) ** -exponent)


def compute_cosine_factor(t: int, total_steps: int, settings: Values) -> float:
    """Return the cosine annealing factor, from 1 to 0."""
    return float(1 + np.cos(np.pi * t / total_steps)) / 2


def compute_warmup_cosine_factor(t: int, total_steps: int, settings: Values) -> float:
    """Return the factor for linear warmup followed by cosine annealing."""
    (warmup,) = settings
    warmup_steps = int(warmup * total_steps)
    return (
        (t + 1) / warmup_steps
        if t < warmup_steps
        else compute_cosine_factor(t - warmup_steps, total_steps - warmup_steps, settings)
    )


STAGES = Number("stages", "Stages", 5, "The number of equal parts of the run.", 1, 1e6, is_integer=True)
DROP_FACTOR = Number(
    "drop", "Decay factor", 0.5, "Multiplies the learning rate at each new stage.", high=1, excludes_low=True
)
FINAL_FACTOR = Number(
    "final",
    "Final LR factor",
    0.01,
    "The final learning rate, as a fraction of the initial one.",
    high=1,
    excludes_low=True,
)
POWER = Number("power", "Exponent", 0.25, "The learning rate is divided by (t + 1) to this power.", high=10)
WARMUP = Number(
    "warmup",
    "Warm-up",
    0.1,
    "The fraction of the run in which the learning rate rises.",
    high=1,
    excludes_high=True,
)

SCHEDULES = {
    schedule.name: schedule
    for schedule in (
        Schedule(
            "constant",
            "Constant",
            compute_constant_factor,
            "The learning rate never changes.",
            needs_total_steps=False,
        ),
        Schedule(
            "step",
            "Step decay",
            compute_step_factor,
            "Reduces the learning rate at equal intervals.",
            (STAGES, DROP_FACTOR),
        ),
        Schedule(
            "exponential",
            "Exponential",
            compute_exponential_factor,
            "Multiplies the learning rate by the same factor at each step.",
            (FINAL_FACTOR,),
        ),
        Schedule(
            "power",
            "Inverse scaling",
            compute_power_factor,
            "Decays quickly at first, then ever more slowly.",
            (POWER,),
            needs_total_steps=False,
        ),
        Schedule(
            "cosine", "Cosine", compute_cosine_factor, "Anneals the learning rate to zero at the last step."
        ),
        Schedule(
            "warmup-cosine",
            "Warm-up, cosine",
            compute_warmup_cosine_factor,
            "Rises linearly, then anneals to zero.",
            (WARMUP,),
        ),
    )
}
