"""SIMD vector intrinsics for `matrices.py`.

numba auto-vectorizes simple loops, but not the tiles of a matrix product. These operations use LLVM's
portable vector instructions, which it maps to the available registers. Importing this module imports numba,
so it must not be imported before the window has painted.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from gdviz.jit.compiler import Kernel

# Two registers on x86, four on ARM: enough independent sums to saturate the multipliers. Affects only speed.
LANE_COUNT = 16 if binding.get_host_cpu_features().get("avx512f") else 8

VECTOR_TYPE = ir.VectorType(ir.DoubleType(), LANE_COUNT)
MASK_TYPE = ir.VectorType(ir.IntType(1), LANE_COUNT)
ALIGNMENT = 8  # bytes; a vector may start at any element of a row

intrinsic: Callable[[Kernel], Kernel] = extending.intrinsic


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `LANE_COUNT` float64 values."""

    def __init__(self) -> None:
        super().__init__(f"Vector{LANE_COUNT}")


@extending.register_model(Vector)
class VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    """The data model that maps `Vector` to an LLVM vector type."""

    def __init__(self, manager: Any, value_type: Vector) -> None:
        super().__init__(manager, value_type, VECTOR_TYPE)


def _emit_broadcast(builder: Any, value: Any) -> Any:
    zero_vector = ir.Constant(ir.VectorType(value.type, LANE_COUNT), None)
    first_lane = builder.insert_element(zero_vector, value, cgutils.int32_t(0))
    return builder.shuffle_vector(
        first_lane, zero_vector, ir.Constant(ir.VectorType(cgutils.int32_t, LANE_COUNT), None)
    )


def _emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    value_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, value_type, name), arguments)


def _emit_address_and_mask(
    context: Any, builder: Any, value_type: Any, array: Any, row: Any, column: Any
) -> tuple[Any, Any, Any]:
    """Emit the address of `array[row, column]`, whether a full vector is in bounds, and the lane mask."""
    array = context.make_array(value_type)(context, builder, array)
    address = cgutils.get_item_pointer(context, builder, value_type, array, [row, column])
    remaining_columns = builder.sub(builder.extract_value(array.shape, 1), column)
    lane_indices = ir.Constant(ir.VectorType(remaining_columns.type, LANE_COUNT), list(range(LANE_COUNT)))
    return (
        builder.bitcast(address, VECTOR_TYPE.as_pointer()),
        builder.icmp_signed(">=", remaining_columns, remaining_columns.type(LANE_COUNT)),
        builder.icmp_signed("<", lane_indices, _emit_broadcast(builder, remaining_columns)),
    )


@intrinsic
def load_vector(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
    """Load `array[row, column : column + LANE_COUNT]`, zero-padded past the end of the row."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, is_in_bounds, mask = _emit_address_and_mask(context, builder, array, *arguments)
        result = cgutils.alloca_once(builder, VECTOR_TYPE)
        with builder.if_else(is_in_bounds) as (full_branch, masked_branch):
            with full_branch:
                builder.store(builder.load(address, align=ALIGNMENT), result)
            with masked_branch:
                name, alignment = f"llvm.masked.load.v{LANE_COUNT}f64.p0", cgutils.int32_t(ALIGNMENT)
                builder.store(
                    _emit_call(builder, name, VECTOR_TYPE, address, alignment, mask, VECTOR_TYPE(None)),
                    result,
                )
        return builder.load(result)

    return (Vector()(array, types.intp, types.intp), generate_code) if array.layout == "C" else None


@intrinsic
def store_vector(typing_context: Any, vector: Any, array: Any, row: Any, column: Any) -> Any:
    """Store `vector` at `array[row, column:]`, dropping lanes past the end of the row."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, is_in_bounds, mask = _emit_address_and_mask(context, builder, array, *arguments[1:])
        with builder.if_else(is_in_bounds) as (full_branch, masked_branch):
            with full_branch:
                builder.store(arguments[0], address, align=ALIGNMENT)
            with masked_branch:
                name, alignment = f"llvm.masked.store.v{LANE_COUNT}f64.p0", cgutils.int32_t(ALIGNMENT)
                _emit_call(builder, name, ir.VoidType(), arguments[0], address, alignment, mask)

    return (types.void(vector, array, types.intp, types.intp), generate_code) if array.layout == "C" else None


@intrinsic
def make_zero_vector(typing_context: Any) -> Any:
    """Return a vector of zeros."""
    return Vector()(), lambda *_: VECTOR_TYPE(None)


@intrinsic
def multiply_add(typing_context: Any, scalar: Any, vector: Any, accumulator: Any) -> Any:
    """Return `scalar * vector + accumulator`, as a fused multiply-add where available."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factor = _emit_broadcast(builder, arguments[0])
        return _emit_call(builder, f"llvm.fmuladd.v{LANE_COUNT}f64", VECTOR_TYPE, factor, *arguments[1:])

    return Vector()(types.float64, vector, accumulator), generate_code


def _emit_array_view(context: Any, builder: Any, value_type: Any, data: Any, shape: list[Any]) -> Any:
    item_size = cgutils.intp_t(8)
    strides = [*(builder.mul(length, item_size) for length in shape[1:]), item_size]
    view = context.make_array(value_type)(context, builder)
    return populate_array(view, data, shape, strides, item_size, meminfo=None)._getvalue()


@intrinsic
def view_as_matrix(typing_context: Any, flat_array: Any, start: Any, rows: Any, columns: Any) -> Any:
    """Return `flat_array[start : start + rows * columns].reshape(rows, columns)` without checks.

    Parameters
    ----------
    flat_array : ndarray
        C-contiguous, 1D.
    start, rows, columns : int
        Offset in elements and shape of the view; not bounds-checked.
    """
    value_type = flat_array.copy(ndim=2)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.gep(
            context.make_array(flat_array)(context, builder, arguments[0]).data, [arguments[1]]
        )
        return _emit_array_view(context, builder, value_type, data, arguments[2:])

    return (
        (value_type(flat_array, types.intp, types.intp, types.intp), generate_code)
        if flat_array.layout == "C"
        else None
    )


@intrinsic
def view_as_flat(typing_context: Any, array: Any) -> Any:
    """Return `array.reshape(-1)` for a C-contiguous `array`, without the cost of its checks."""
    value_type = array.copy(ndim=1)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source_array = context.make_array(array)(context, builder, arguments[0])
        return _emit_array_view(context, builder, value_type, source_array.data, [source_array.nitems])

    return (value_type(array), generate_code) if array.layout == "C" else None
