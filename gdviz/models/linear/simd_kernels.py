"""Sums over many rows, structured for SIMD across rows.

Each kernel processes full blocks of `LANE_COUNT` rows and returns the index of the first remaining row. The
summation order is fixed, so the result is identical on every machine.
"""

from gdviz.jit import transcendental
from gdviz.jit.compiler import slot
from gdviz.jit.registers import allocate_stack_zeros, copy_to_stack
from gdviz.models.linear.kernels import (
    add_output_gradient,
    compute_output,
    sample_loss,
    sample_loss_derivative,
)
from gdviz.utils.arrays import Floats

LANE_COUNT = 32

add_row_gradient = slot
row_loss_fn = slot


def add_gradient_by_lanes(
    g: Floats, theta: Floats, rows: Floats, start: int, stop: int, weight: float, delta: float, buffer: Floats
) -> int:
    """Add the gradient of a two-parameter model to `g`, with one accumulator per lane."""
    sums, theta = allocate_stack_zeros(LANE_COUNT, 2), copy_to_stack(theta, 1, 2)
    while start + LANE_COUNT <= stop:
        block = copy_to_stack(rows[start : start + LANE_COUNT], LANE_COUNT, 2)
        for lane in range(LANE_COUNT):
            add_row_gradient(sums[lane], theta, block[lane], weight, delta, buffer)
        start += LANE_COUNT
    for lane in range(LANE_COUNT):
        g[0], g[1] = g[0] + sums[lane, 0], g[1] + sums[lane, 1]
    return start


def sum_loss_by_lanes(
    theta: Floats, rows: Floats, start: int, stop: int, delta: float, buffer: Floats
) -> tuple[int, float]:
    """Return the first remaining row and the summed loss of a two-parameter model, accumulated per lane."""
    sums, theta, total = allocate_stack_zeros(1, LANE_COUNT), copy_to_stack(theta, 1, 2), 0.0
    while start + LANE_COUNT <= stop:
        block = copy_to_stack(rows[start : start + LANE_COUNT], LANE_COUNT, 2)
        for lane in range(LANE_COUNT):
            sums[0, lane] += row_loss_fn(theta, block[lane], delta, buffer)
        start += LANE_COUNT
    for lane in range(LANE_COUNT):
        total += sums[0, lane]
    return start, total


def add_gradient_by_stages(
    g: Floats, theta: Floats, rows: Floats, start: int, stop: int, weight: float, delta: float, buffer: Floats
) -> int:
    """Add the gradient of a single-output linear model to `g`, in stages: outputs, derivatives, sum."""
    stage_buffer = allocate_stack_zeros(2, LANE_COUNT)
    while start + LANE_COUNT <= stop:
        fill_outputs(stage_buffer, theta, rows, start)
        for lane in range(LANE_COUNT):
            stage_buffer[0, lane] = sample_loss_derivative(
                stage_buffer[0, lane], stage_buffer[1, lane], delta
            )
        for lane in range(LANE_COUNT):
            add_output_gradient(g, rows[start + lane], stage_buffer[0, lane], weight)
        start += LANE_COUNT
    return start


def sum_loss_by_stages(
    theta: Floats, rows: Floats, start: int, stop: int, delta: float, buffer: Floats
) -> tuple[int, float]:
    """Return the first remaining row and the summed loss of a single-output linear model, in stages."""
    stage_buffer, total = allocate_stack_zeros(2, LANE_COUNT), 0.0
    while start + LANE_COUNT <= stop:
        fill_outputs(stage_buffer, theta, rows, start)
        for lane in range(LANE_COUNT):
            stage_buffer[0, lane] = sample_loss(stage_buffer[0, lane], stage_buffer[1, lane], delta)
        for lane in range(LANE_COUNT):
            total += stage_buffer[0, lane]
        start += LANE_COUNT
    return start, total


def fill_outputs(stage_buffer: Floats, theta: Floats, rows: Floats, start: int) -> None:
    """Fill the two rows of `stage_buffer` with the outputs and targets of the block at `start`."""
    for lane in range(LANE_COUNT):
        stage_buffer[0, lane], stage_buffer[1, lane] = (
            compute_output(theta, rows[start + lane]),
            rows[start + lane, -1],
        )


NUMPY_OVERRIDES = {
    f"np.{function.__name__}": function
    for function in (
        transcendental.exp,
        transcendental.log1p,
        transcendental.tanh,
        transcendental.sin,
        transcendental.cos,
    )
}
LANE_SLOTS = {
    "USE_SIMD": True,
    "simd_gradient_fn": add_gradient_by_lanes,
    "simd_loss_fn": sum_loss_by_lanes,
    **NUMPY_OVERRIDES,
}
STAGED_SLOTS = {
    "USE_SIMD": True,
    "simd_gradient_fn": add_gradient_by_stages,
    "simd_loss_fn": sum_loss_by_stages,
    **NUMPY_OVERRIDES,
}
