"""The hyperparameters of a run: everything except its objective."""

from dataclasses import dataclass
from typing import Any, Protocol

from gdviz.jit.compiler import Kernel
from gdviz.jit.registers import ALWAYS_STATIC_SIZE, LONG_RUN_STEPS, MAX_STATIC_SIZE
from gdviz.optimizers import Optimizer, Values
from gdviz.optimizers.schedules import Schedule


class StepOverride(Protocol):
    """The training loop's interface to an injected bug or an external path."""

    @property
    def step_fn(self) -> Kernel:
        """The kernel that replaces `loop.take_step`."""

    @property
    def extra_state_rows(self) -> int:
        """The number of rows that it appends to the state."""

    @property
    def needs_raw_rows(self) -> bool:
        """Whether it needs the original rows, rather than any rows with the same gradient."""

    @property
    def label(self) -> str: ...

    @property
    def description(self) -> str:
        """A one-sentence description."""

    def build_step_args(self, objective: Any, config: TrainingConfig) -> Any:
        """Return the extra element of the `settings` argument of `step_fn`."""


@dataclass(frozen=True)
class TrainingConfig:
    """The resolved hyperparameters of one run."""

    start: Values  # in data units
    optimizer: Optimizer
    settings: Values
    lr: float
    schedule: Schedule
    schedule_settings: Values
    batch_size: int | None  # None means full batch
    order: str
    noise: float  # standard deviation of the gradient noise that simulates mini-batches for a formula
    seed: int
    steps: int  # maximum step count
    until_converged: bool
    tolerance: float | None
    clip: float | None = None  # maximum gradient norm
    bug: StepOverride | None = None
    external_path: StepOverride | None = None  # steps that another program computed; no option affects them
    is_early_stopped: bool = False  # by `auto`, because longer trials overfitted
    stops_at_degenerate_minimum: bool = True  # applies with `until_converged`; false in releases before 3.0

    @property
    def step_override(self) -> StepOverride | None:
        """The external path or the bug that replaces the optimizer's step, if any."""
        return self.external_path or self.bug

    def get_static_size(self, vector_size: int) -> int:
        """Return `vector_size` if a kernel specialized for it is worth compiling, else 0."""
        is_long_run = self.steps >= LONG_RUN_STEPS and not self.until_converged
        max_size = MAX_STATIC_SIZE if is_long_run else ALWAYS_STATIC_SIZE
        return vector_size if vector_size <= max_size else 0
