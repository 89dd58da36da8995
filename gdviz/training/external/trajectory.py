"""Steps computed by another program. The loop follows them, so they behave like any other run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gdviz.jit.compiler import slot
from gdviz.objectives.base import BaseObjective
from gdviz.optimizers import OPTIMIZERS
from gdviz.training.config import TrainingConfig
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count
from gdviz.utils.option_types import Option

gradient_fn = slot

PathRows = tuple[tuple[float, ...], ...]
MAX_STEP = 50_000_000


@dataclass(frozen=True)
class PathOption(Option):
    """An option whose rows hold a step number and the parameters after that step, in data units."""

    def parse(self, value: Any) -> PathRows:
        try:
            rows = np.array(value, float)
        except TypeError, ValueError, OverflowError:
            rows = np.empty(0)
        if rows.ndim == 2 and min(rows.shape) and np.isfinite(rows).all():
            steps = rows[:, 0]
            if (
                steps[0] == 0
                and steps[-1] <= MAX_STEP
                and np.all(np.diff(steps) > 0)
                and not np.any(steps % 1)
            ):
                return tuple(map(tuple, rows.tolist()))
        raise self.make_error(
            value, "rows of a step number and the parameters, with step numbers that increase from 0"
        )

    def format_value(self, value: Any) -> str:
        return format_count(len(value), "external row") if value else ""


PATH = PathOption("path", "External path", None, "Steps from another program, which the run only follows.")


def follow_path(
    state: Floats,
    g: Floats,
    lr: float,
    settings: Any,
    rows: Floats,
    start: int,
    stop: int,
    kernel_args: Any,
    buffer: Floats,
) -> float:
    """Replace `loop.take_step` with linear interpolation along the external path.

    The last two rows of `state` hold the index of the next path row and the step number.
    """
    steps, points = settings[2]
    gradient_fn(g, state[0], rows, start, stop, kernel_args)
    step, row_index = state[len(state) - 1, 0] + 1, int(state[len(state) - 2, 0])
    row_index += row_index + 1 < len(steps) and step > steps[row_index]
    state[len(state) - 1, 0], state[len(state) - 2, 0] = step, row_index
    fraction = (
        min((step - steps[row_index - 1]) / (steps[row_index] - steps[row_index - 1]), 1.0)
        if row_index
        else 1.0
    )
    for j in range(len(g)):
        state[0, j] = (1 - fraction) * points[row_index - 1, j] + fraction * points[row_index, j]
    return lr


@dataclass(frozen=True)
class ExternalPath:
    """An external path, the `StepOverride` in `TrainingConfig.external_path`."""

    rows: PathRows

    label = PATH.label
    step_fn = staticmethod(follow_path)
    extra_state_rows = 2
    needs_raw_rows = False

    @property
    def description(self) -> str:
        has_gaps = self.rows[-1][0] >= len(self.rows)
        return (
            "Another program took these steps." + " Between those printed, the path is straight." * has_gaps
        )

    def build_step_args(self, objective: BaseObjective, config: TrainingConfig) -> tuple[Floats, Floats]:
        """Return the step numbers and the points in the optimizer's space, for `follow_path`."""
        rows = np.array(self.rows)
        with np.errstate(all="ignore"):  # the run stops at a step that overflows
            return rows[:, 0].copy(), np.ascontiguousarray(objective.transform.from_data(rows[:, 1:]))


def with_external_path(rows: PathRows, objective: BaseObjective, config: TrainingConfig) -> TrainingConfig:
    """Return a copy of `config` that follows an external path.

    Parameters
    ----------
    rows
        Step number and parameters in data units, with step numbers increasing from 0.

    Raises
    ------
    InputError
        If the parameter count of `rows` differs from that of `objective`.
    """
    if len(rows[0]) - 1 != objective.parameter_count:
        count_text = format_count(len(rows[0]) - 1, "parameter")
        raise InputError(
            f"path has {count_text}, but the model has {objective.parameter_count:,}.", PATH.name
        )
    return replace(
        config,
        start=rows[0][1:],
        steps=int(rows[-1][0]),
        optimizer=OPTIMIZERS["plain"],
        settings=(),
        tolerance=None,
        external_path=ExternalPath(rows),
    )
