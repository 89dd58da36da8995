"""Static analysis of a formula's tape."""

from typing import NamedTuple

import numpy as np

from gdviz.objectives.formula import tape
from gdviz.objectives.formula.parser import Formula
from gdviz.utils.arrays import Floats


class VariableScale(NamedTuple):
    """The center and scale of a variable, inferred from an affine subexpression such as (x − 300)/100."""

    center: float
    scale: float


def _decode_tape(formula: Formula) -> list[tuple[int, float]]:
    return [(int(operation), number) for operation, number in formula.tape.reshape(-1, 2).tolist()]


def is_nonsmooth(formula: Formula) -> bool:
    """Return whether `formula` uses abs, min or max."""
    return bool(np.isin(formula.tape[::2], (tape.ABS, tape.MIN, tape.MAX)).any())


def compute_degree(formula: Formula) -> float:
    """Return the polynomial degree of `formula` as written, or inf if it is not a polynomial."""
    degrees: list[float] = []
    for operation, number in _decode_tape(formula):
        if operation <= tape.NUMBER:
            degrees.append(0 if operation == tape.NUMBER else 1)
        elif operation <= tape.MAX:
            right, left = degrees.pop(), degrees.pop()
            max_degree = max(left, right)
            result_degrees = {tape.ADD: max_degree, tape.SUBTRACT: max_degree, tape.MULTIPLY: left + right}
            degrees.append(
                left if operation == tape.DIVIDE and not right else result_degrees.get(operation, np.inf)
            )
        elif operation not in (tape.SHIFT, tape.SCALE):
            power = 2 if operation == tape.SQUARE else number if operation == tape.INTEGER_POWER else np.inf
            degrees[-1] *= power
    return degrees[0]


def infer_variable_scales(formula: Formula) -> list[list[VariableScale]]:
    """Infer the center and scale of each variable from the affine subexpressions of `formula`.

    Returns
    -------
    list of list of VariableScale
        Per variable, the distinct affine subexpressions in it alone that are arguments of a power or
        function. If there are none, those added to a nonlinear term, such as y in (y − x²)².
    """
    nonlinear_scales: list[list[VariableScale]] = [[] for _ in formula.variables]
    additive_scales: list[list[VariableScale]] = [[] for _ in formula.variables]
    affine_stack: list[Floats] = []  # coefficients of x, y and 1; NaN for a nonlinear subexpression

    def record_scales(scales: list[list[VariableScale]], *operands: Floats) -> Floats:
        for operand in operands:
            if np.isfinite(operand).all() and np.count_nonzero(operand[:2]) == 1:
                axis = int(np.flatnonzero(operand)[0])
                scales[axis].append(
                    VariableScale(float(-operand[2] / operand[axis]), float(1 / abs(operand[axis])))
                )
        return np.full(3, np.nan)

    with np.errstate(all="ignore"):
        for operation, number in _decode_tape(formula):
            if operation <= tape.NUMBER:
                affine_stack.append(np.eye(3)[operation] * (number if operation == tape.NUMBER else 1))
                continue
            top_operand = affine_stack.pop()
            if operation in (tape.ADD, tape.SUBTRACT):
                record_scales(additive_scales, affine_stack[-1], top_operand)
                affine_stack.append(
                    affine_stack.pop() + (top_operand if operation == tape.ADD else -top_operand)
                )
            elif operation == tape.DIVIDE and not top_operand[:2].any():
                affine_stack.append(affine_stack.pop() / top_operand[2])
            elif operation <= tape.MAX:
                affine_stack.append(record_scales(nonlinear_scales, affine_stack.pop(), top_operand))
            elif operation in (tape.SHIFT, tape.SCALE):
                affine_stack.append(
                    top_operand * number if operation == tape.SCALE else top_operand + np.eye(3)[2] * number
                )
            else:
                affine_stack.append(record_scales(nonlinear_scales, top_operand))
    return [
        list(dict.fromkeys(primary_scales or fallback_scales))
        for primary_scales, fallback_scales in zip(nonlinear_scales, additive_scales, strict=True)
    ]


def has_underflow(formula: Formula, point: Floats) -> bool:
    """Return whether a subexpression underflows or overflows at `point`, as exp(−x²) does far from zero."""
    float_errors: list[str] = []
    with np.errstate(all="ignore", under="call", over="call", call=lambda kind, _: float_errors.append(kind)):
        tape.evaluate_tape(formula.tape, point[0], point[-1], np.empty(tape.STACK_SIZE))
    return bool(float_errors)
