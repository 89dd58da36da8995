"""Construction of a tape from subexpressions, with constant folding."""

import numpy as np

from gdviz.objectives.formula import tape

Code = tuple[float, ...]

# Repeated multiplication is faster than a general power up to about this exponent.
_MAX_INTEGER_POWER = 16


def emit_number(value: float) -> Code:
    """Return the code that pushes the constant `value`."""
    return (tape.NUMBER, value)


def get_constant_value(code: Code) -> float | None:
    """Return the value of `code` if it is a constant, else None."""
    return code[1] if len(code) == 2 and code[0] == tape.NUMBER else None


def emit_negation(code: Code) -> Code:
    """Return the code for the negation of `code`."""
    return emit_binary(tape.MULTIPLY, emit_number(-1.0), code)


def emit_unary(operation: int, argument: Code) -> Code:
    """Return the code for `operation` applied to `argument`, folded if it is constant."""
    code = (*argument, operation, 0.0)
    return code if get_constant_value(argument) is None else _fold_constant(code)


def emit_binary(operation: int, left: Code, right: Code) -> Code:
    """Return the code for `operation` on `left` and `right`, folded or specialized for constant operands."""
    code = (*left, *right, operation, 0.0)
    match get_constant_value(left), operation, get_constant_value(right):
        case float(), _, float():
            return _fold_constant(code)
        case float(), tape.ADD | tape.MULTIPLY, _:
            return emit_binary(operation, right, left)
        case float(a), tape.SUBTRACT, _:
            return (*emit_negation(right), tape.SHIFT, a)
        case np.e, tape.POWER, _:
            return emit_unary(tape.EXP, right)
        case _, tape.ADD, float(b):
            return (*left, tape.SHIFT, b)
        case _, tape.SUBTRACT, float(b):
            return (*left, tape.SHIFT, -b)
        case _, tape.MULTIPLY, float(b):
            return (*left, tape.SCALE, b)
        case _, tape.POWER, 2:
            return emit_unary(tape.SQUARE, left)
        case _, tape.POWER, float(b):
            is_small_integer = b.is_integer() and 2 < b <= _MAX_INTEGER_POWER
            return (*left, tape.INTEGER_POWER if is_small_integer else tape.CONSTANT_POWER, b)
    return code


def _fold_constant(code: Code) -> Code:
    with np.errstate(all="ignore"):
        value, _, _ = tape.evaluate_tape(np.array(code), 0.0, 0.0, np.empty(tape.STACK_SIZE))
    return emit_number(float(value))
