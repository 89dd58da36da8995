"""Runs kernels as plain Python on NumPy arrays, for objectives that numba cannot compile."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from gdviz.jit import registers, vectors
from gdviz.jit.compiler import Kernel, iter_references
from gdviz.utils.arrays import Floats


def _add_scaled(target: Floats, factor: float, source: Floats) -> None:
    target += factor * source


def _store_state(state: Floats, index: int | slice, values: tuple[Any, ...]) -> None:
    for row, value in enumerate(values, 1):
        state[row, index] = value


def _compute_maximum(a: Any, b: Any) -> Any:
    return np.maximum(a, b) if isinstance(a, np.ndarray) else max(a, b)


# The NumPy equivalent of each intrinsic, and of each function that loops over the elements of a vector.
ARRAY_EQUIVALENTS: dict[Kernel, Callable[..., Any]] = {
    vectors.dot: np.dot,
    vectors.compute_prefix_dot: lambda count, a, b: a[:count] @ b[:count],
    vectors.add_scaled: _add_scaled,
    vectors.copy_into: np.copyto,
    registers.get_parameter_count: len,
    registers.copy_to_stack: lambda array, row_count, column_count: array,
    registers.load_state: lambda state, index, length: tuple(state[1 : 1 + length, index]),
    registers.store_state: _store_state,
    registers.prefetch_element: lambda rows, row, column: None,
}
ARRAY_BUILTINS = {"max": _compute_maximum, "vector_range": lambda count: (slice(count),)}


def vectorize_kernel(function: Kernel, **slots: Any) -> Kernel:
    """Return the uncompiled counterpart of ``compile_kernel(function, **slots)``.

    Parameters
    ----------
    function
        A kernel. Each of its loops over `vector_range` runs once, on whole vectors.
    **slots
        The values of the slots that `function` and its callees use.

    Returns
    -------
    Kernel
        A Python function. Like compiled code, it reports no floating-point warnings.
    """
    return np.errstate(all="ignore")(_bind_slots(function, tuple(slots.items())))


@cache
def _bind_slots(function: Kernel, slot_items: tuple[tuple[str, Any], ...]) -> Kernel:
    if function in ARRAY_EQUIVALENTS:
        return ARRAY_EQUIVALENTS[function]
    dependencies = {
        name: _bind_slots(value, slot_items) if isinstance(value, FunctionType) else value
        for name, value in iter_references(function, dict(slot_items))
    }
    namespace = function.__globals__ | dependencies | ARRAY_BUILTINS
    return FunctionType(function.__code__, namespace, argdefs=function.__defaults__)
