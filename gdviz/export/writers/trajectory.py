"""Export of a run's trajectory as CSV."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from gdviz.data.structure.headers import deduplicate_names
from gdviz.experiment.runs.run import Run
from gdviz.export.writers.delimited import BLOCK_CELLS, encode_header, encode_number_rows
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.utils import atomic
from gdviz.utils.arrays import Floats, Ints
from gdviz.utils.budgets import BACKGROUND_BUDGET, TRIAL_BUDGET
from gdviz.utils.progress import report_progress

FIXED_COLUMNS = ("step", "epoch", "rate", "train_loss", "test_loss")


def write_trajectory(run: Run, path: Path) -> None:
    """Write the trajectory of `run` to `path` as CSV.

    Each row has a step's parameters and losses, and the gradient and learning rate of the following update.
    """
    objective, batches = run.objective, run.batches
    is_scaled = not objective.transform.is_identity
    losses = {"train_loss": objective.compute_loss} | (
        {} if run.test_loss(0) is None else {"test_loss": objective.compute_test_loss}
    )
    names = _make_column_names(objective.parameter_names)
    header = ["step", "epoch", *names, *(f"scaled_{name}" for name in names if is_scaled)]
    header += [*(f"gradient_{name}" for name in names), "rate", *losses]
    loss_cost = objective.evaluation_cost
    is_least_squares = isinstance(objective, LinearTerms) and objective.is_least_squares
    if isinstance(objective, Supervised) and not is_least_squares:
        loss_cost += len(objective.test) * objective.row_cost
    # Above the budget, losses are computed only at every n-th step.
    stride = 1 + run.steps * loss_cost // BACKGROUND_BUDGET
    block_size = min(max(BLOCK_CELLS // len(header), 1), stride * max(TRIAL_BUDGET // loss_cost, 1))
    with atomic.open_atomic(path) as file:
        file.write(encode_header(header))
        for steps, points, step_data in _iter_step_blocks(run, block_size):
            report_progress(int(steps[0]) / (run.steps + 1))
            values = np.full((len(steps), len(losses)), np.nan)
            has_loss = (steps % stride == 0) | (steps == run.steps)
            for column, loss in enumerate(losses.values()):
                values[has_loss, column] = loss(points[has_loss])
            params = np.where(steps[:, None] == 0, run.params_at(0), objective.transform.to_data(points))
            parameter_blocks = [params, points] if is_scaled else [params]
            epochs, steps_in_epoch = np.divmod(steps, batches.steps_per_epoch)
            epochs = epochs + steps_in_epoch * batches.size / batches.epoch_size
            if run.epochs is None:  # an external trajectory has no epochs or learning rate
                epochs[:] = step_data[:, -1] = np.nan
            table = np.column_stack([steps.astype(float), epochs, *parameter_blocks, step_data, values])
            file.write(encode_number_rows(table, ",".join(["%d"] + ["%r"] * (len(header) - 1))))
        report_progress(1)


def _make_column_names(names: tuple[str, ...]) -> list[str]:
    """Return unique column names for the parameters `names`, prefixing any in `FIXED_COLUMNS`."""
    normalized_names = (name.replace(" ", "_") for name in names)
    return deduplicate_names(
        [f"weight_{name}" if name in FIXED_COLUMNS else name for name in normalized_names]
    )


def _iter_step_blocks(run: Run, block_size: int) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield ``(steps, points, step_data)`` in blocks of at most `block_size` steps.

    Each row of `step_data` is the gradient and the learning rate at that point, or NaN if there is none.
    """
    first_step = 0
    current_point = run.get_points([0])
    nan_row = np.full((1, run.objective.parameter_count + 1), np.nan)
    replayed_chunks = (
        (np.column_stack([chunk.gradients, chunk.lrs]), chunk.points)
        for chunk in run.replay_steps(0, run.steps + 1)
    )
    for step_data, next_points in chain(replayed_chunks, [(nan_row, current_point)]):
        step_data = step_data[: run.steps + 1 - first_step]
        points = np.concatenate([current_point, next_points])
        for start in range(0, len(step_data), block_size):
            block_data = step_data[start : start + block_size]
            yield (
                first_step + start + np.arange(len(block_data)),
                points[start : start + len(block_data)],
                block_data,
            )
        first_step, current_point = first_step + len(step_data), points[-1:]
