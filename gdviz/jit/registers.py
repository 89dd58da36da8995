"""Intrinsics that make a loop over small arrays as fast as one over scalar variables.

A stack array whose shape is a compile-time constant is promoted to registers.
"""

import math
from typing import Any

from gdviz.jit.compiler import mark_intrinsic, slot
from gdviz.utils.arrays import Floats

# Up to this parameter count, kernels are always specialized, which doubles their speed.
ALWAYS_STATIC_SIZE = 2
# Kernels are also specialized up to `MAX_STATIC_SIZE` parameters if the run or its data is long enough to
# amortize the compile. The results are identical.
MAX_STATIC_SIZE, LONG_RUN_STEPS = 16, 200_000
# Compile-time parameter count; 0 lets one compiled kernel serve every count.
PARAMETER_COUNT = slot


def get_parameter_count(theta: Floats) -> int:
    """Return `len(theta)`, as a compile-time constant if `PARAMETER_COUNT` is set.

    A function is optimized before it is inlined into its caller, so each must obtain the count here.
    """
    return PARAMETER_COUNT or len(theta)


@mark_intrinsic
def copy_to_stack(typing_context: Any, array: Any, rows: Any, columns: Any) -> Any:
    """Return a stack copy of `array`, or `array` itself if `columns` is 0.

    Parameters
    ----------
    array : ndarray
        C-contiguous, 1D or 2D.
    rows, columns : int
        Literal shape; `rows` is ignored for a 1D array.
    """
    from numba.core import cgutils

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not columns.literal_value:
            return arguments[0]
        source = context.make_array(array)(context, builder, arguments[0]).data
        shape = [rows.literal_value, columns.literal_value][-array.ndim :]
        values = [builder.load(cgutils.gep(builder, source, i)) for i in range(math.prod(shape))]
        return _emit_stack_array(context, builder, array, shape, values)

    return array(array, rows, columns), generate_code


@mark_intrinsic
def allocate_stack_zeros(typing_context: Any, rows: Any, columns: Any) -> Any:
    """Return a zero-filled float64 stack array of the literal shape (`rows`, `columns`)."""
    from numba import types

    array_type, shape = types.float64[:, ::1], [rows.literal_value, columns.literal_value]

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_stack_array(
            context, builder, array_type, shape, [context.get_constant(types.float64, 0)] * math.prod(shape)
        )

    return array_type(rows, columns), generate_code


def _emit_stack_array(
    context: Any, builder: Any, value_type: Any, shape: list[int], values: list[Any]
) -> Any:
    from numba import types
    from numba.core import cgutils
    from numba.np.arrayobj import populate_array

    data = cgutils.alloca_once(builder, values[0].type, size=len(values))
    for i, value in enumerate(values):
        builder.store(value, cgutils.gep(builder, data, i))
    sizes, strides = (
        [context.get_constant(types.intp, size) for size in dimensions]
        for dimensions in (shape, [8 * shape[-1], 8][-len(shape) :])
    )
    array = context.make_array(value_type)(context, builder)
    populate_array(array, data=data, shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@mark_intrinsic
def load_state(typing_context: Any, state: Any, parameter: Any, length: Any) -> Any:
    """Return `tuple(state[1 : 1 + length, parameter])`.

    Parameters
    ----------
    state : ndarray of shape (n_state_rows, n_parameters)
    parameter : int
        Column index.
    length : int
        Literal number of values.
    """
    from numba import types

    values = types.Tuple([types.float64] * length.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _emit_state_pointers(context, builder, state, arguments, len(values))
        return context.make_tuple(builder, values, [builder.load(pointer) for pointer in pointers])

    return values(state, types.intp, length), generate_code


@mark_intrinsic
def store_state(typing_context: Any, state: Any, parameter: Any, values: Any) -> Any:
    """Set `state[1 : 1 + len(values), parameter] = values`.

    Parameters
    ----------
    state : ndarray of shape (n_state_rows, n_parameters)
    parameter : int
        Column index.
    values : tuple of float
    """
    from numba import types

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for i, pointer in enumerate(_emit_state_pointers(context, builder, state, arguments, len(values))):
            builder.store(
                context.cast(builder, builder.extract_value(arguments[2], i), values[i], types.float64),
                pointer,
            )
        return context.get_dummy_value()

    return types.none(state, types.intp, values), generate_code


def _emit_state_pointers(
    context: Any, builder: Any, value_type: Any, arguments: Any, length: int
) -> list[Any]:
    from numba.core import cgutils

    state, parameter = arguments[:2]
    array = context.make_array(value_type)(context, builder, state)
    return [
        cgutils.get_item_pointer(context, builder, value_type, array, [parameter.type(1 + row), parameter])
        for row in range(length)
    ]


@mark_intrinsic
def prefetch_element(typing_context: Any, rows: Any, row: Any, column: Any) -> Any:
    """Prefetch `rows[row, column]` of the 2D array `rows` into the CPU cache."""
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, int32_type = context.make_array(rows)(context, builder, arguments[0]), cgutils.int32_t
        value_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32_type, int32_type, int32_type])
        prefetch_fn = cgutils.get_or_insert_function(builder.module, value_type, "llvm.prefetch.p0")
        pointer = cgutils.get_item_pointer(context, builder, rows, array, arguments[1:])
        builder.call(
            prefetch_fn,
            [builder.bitcast(pointer, cgutils.voidptr_t), int32_type(0), int32_type(3), int32_type(1)],
        )
        return context.get_dummy_value()

    return types.none(rows, types.intp, types.intp), generate_code
