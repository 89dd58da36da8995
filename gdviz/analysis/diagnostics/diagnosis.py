"""The diagnosis of a run in two tenses: as a result after the last step, and as a forecast."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Self

from gdviz.objectives.base import Minimum


class Status(StrEnum):
    """The outcome of a run. The values appear in JSON output, in lesson files and as `Run.status`."""

    CONVERGED = "converged"
    DIVERGED = "diverged"
    OSCILLATING = "oscillating"
    SLOW_CONVERGENCE = "crawling"
    NOISE_FLOOR = "hovering"
    STALLED = "stuck"
    STEP_LIMIT = "unfinished"
    NO_MINIMUM = "no-minimum"
    EARLY_STOPPED = "early-stopped"


class Cause(StrEnum):
    """The cause of a failed run, which selects its fixes. The values appear in lesson files."""

    NONE = ""  # falsy

    # Any objective.
    BUG = "mistake"
    NO_MINIMUM = "bottomless"
    HIGH_LR = "high-rate"
    LOW_LR = "low-rate"
    TOO_FEW_STEPS = "short"
    GRADIENT_NOISE = "noise"
    STRONG_PENALTY = "penalty"
    PLATEAU = "plateau"

    # Objectives with known minima.
    SUMMED_LOSS = "summed"
    L1_NONSMOOTH = "kink"
    LARGE_TARGET = "large-y"
    GRADIENT_CLIPPING = "clip"
    WEIGHT_DECAY = "decay"
    ILL_CONDITIONED = "narrow"
    SINGULAR_HESSIAN = "singular"
    INDEFINITE_HESSIAN = "climbs"
    WORSE_BASIN = "jumped"

    # Networks.
    IDENTICAL_UNITS = "identical"
    UNSCALED_INPUTS = "input-scale"
    UNSCALED_TARGET = "target-scale"
    LARGE_INIT = "large-start"
    SMALL_INIT = "small-start"
    DEAD_RELUS = "dead-relus"
    VANISHING_GRADIENTS = "vanishing"
    LINEAR_ACTIVATION = "linear"
    LOW_CAPACITY = "too-small"


class DetectedCause(NamedTuple):
    """A cause, with a sentence that gives the run's numbers."""

    cause: Cause
    template: str


class StatusLabels(NamedTuple):
    """The display labels of a status: for a finished run, and as a forecast."""

    heading: str
    forecast_heading: str


STATUS_LABELS = {
    Status.CONVERGED: StatusLabels("Converged", "Will converge"),
    Status.DIVERGED: StatusLabels("Diverged", "Will diverge"),
    Status.OSCILLATING: StatusLabels("Oscillating", "Will oscillate"),
    Status.SLOW_CONVERGENCE: StatusLabels("Slow convergence", "Will converge slowly"),
    Status.NOISE_FLOOR: StatusLabels("Noise floor", "Will reach a noise floor"),
    Status.STALLED: StatusLabels("Stalled", "Will stall"),
    Status.STEP_LIMIT: StatusLabels("Step limit reached", "Will reach the step limit"),
    Status.NO_MINIMUM: StatusLabels("No minimum", "Will find no minimum"),
    Status.EARLY_STOPPED: StatusLabels("Early stopped", "Will stop early"),
}
FINISHED_STATUSES = (Status.CONVERGED, Status.EARLY_STOPPED)  # the optimization itself needs no fix
TENSE_PATTERN = re.compile(r"<([^<|>]*)\|([^<|>]*)>")


class Overfit(NamedTuple):
    """Final train and test loss of a run, and the step with the lowest test loss."""

    train_loss: float
    test_loss: float
    best_step: int  # an epoch boundary, so that a run can be stopped there
    best_test_loss: float


@dataclass(frozen=True)
class Diagnosis:
    """The status of a run, with its message template, cause and convergence statistics."""

    status: Status
    template: str  # tenses are marked as <past|future>, e.g. "It <converged|will converge>."
    cause: Cause = Cause.NONE
    convergence_step: int | None = None  # the step count displayed for the run everywhere
    remaining_steps: float | None = None  # additional steps to converge, if known
    overfit: Overfit | None = None
    # The best minimum, if the run ends at one.
    reached_minimum: Minimum | None = field(default=None, compare=False)

    def with_cause(self, detected: DetectedCause | None) -> Self:
        """Return a copy with the cause of `detected` and its sentence appended; `self` for None."""
        if detected is None:
            return self
        return replace(self, template=f"{self.template} {detected.template}", cause=detected.cause)

    @property
    def heading(self) -> str:
        """The display label of `status`."""
        return STATUS_LABELS[self.status].heading

    @property
    def message(self) -> str:
        """`template` in the tense of a finished run."""
        return TENSE_PATTERN.sub(r"\1", self.template)

    @property
    def forecast_heading(self) -> str:
        """The display label of `status` in the future tense."""
        return STATUS_LABELS[self.status].forecast_heading

    @property
    def forecast(self) -> str:
        """`template` in the future tense."""
        return TENSE_PATTERN.sub(r"\2", self.template)
