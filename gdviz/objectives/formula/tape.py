"""Evaluation of a formula and its exact gradient from a tape: (operation, number) pairs in postfix order.

These functions run both interpreted and compiled, so they never allocate or raise, and use only NumPy's
scalar functions. When interpreted, NumPy warns outside a formula's domain unless `np.errstate` is set.
"""

import numpy as np

from gdviz.utils.arrays import Floats

MAX_NESTING = 20
# Per nesting level, a sum, a product and a base or first argument can be pending, each as (value, dx, dy).
STACK_SIZE = 3 * 3 * (MAX_NESTING + 1)

# Operations that push a value.
X, Y, NUMBER = range(3)
# Binary operations.
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX = range(3, 10)
# Unary operations; some take the accompanying number on the tape as an operand.
SHIFT, SCALE, SQUARE, INTEGER_POWER, CONSTANT_POWER = range(10, 15)
SIN, COS, TAN, ASIN, ACOS, ATAN, SINH, COSH, TANH, EXP, LOG, LOG2, LOG10, SQRT, ABS, SIGMOID = range(15, 31)


def evaluate_tape(tape: Floats, x: float, y: float, stack: Floats) -> tuple[float, float, float]:
    """Return f, df/dx and df/dy at (`x`, `y`); NaN or inf outside the domain. `stack` is a work array."""
    value = dx = dy = 0.0
    top = 0
    for i in range(len(tape) // 2):
        operation, number = int(tape[2 * i]), tape[2 * i + 1]
        if operation <= NUMBER:
            stack[top], stack[top + 1], stack[top + 2] = value, dx, dy
            top += 3
            # Unlike Python floats, NumPy floats do not raise on division by zero.
            value = np.float64(x if operation == X else y if operation == Y else number)
            dx = 1.0 if operation == X else 0.0
            dy = 1.0 if operation == Y else 0.0
        elif operation <= MAX:
            top -= 3
            left, left_dx, left_dy = stack[top], stack[top + 1], stack[top + 2]
            if operation == ADD:
                value, dx, dy = left + value, left_dx + dx, left_dy + dy
            elif operation == SUBTRACT:
                value, dx, dy = left - value, left_dx - dx, left_dy - dy
            else:
                value, left_derivative, derivative = evaluate_binary(operation, left, value)
                dx = apply_chain_rule(left_derivative, left_dx) + apply_chain_rule(derivative, dx)
                dy = apply_chain_rule(left_derivative, left_dy) + apply_chain_rule(derivative, dy)
        elif operation == SHIFT:
            value += number
        elif operation == SCALE:
            value, dx, dy = number * value, number * dx, number * dy
        else:
            if operation == SQUARE:
                value, derivative = value * value, 2.0 * value
            else:
                value, derivative = evaluate_unary(operation, value, number)
            dx, dy = apply_chain_rule(derivative, dx), apply_chain_rule(derivative, dy)
    if np.isnan(value):
        return value, value, value
    return value, dx, dy


def apply_chain_rule(derivative: float, inner_derivative: float) -> float:
    """Return `derivative * inner_derivative`, or 0 if the latter is 0, even if the former is infinite."""
    return derivative * inner_derivative if inner_derivative != 0.0 else 0.0


def evaluate_binary(operation: int, a: float, b: float) -> tuple[float, float, float]:
    """Return the value of a binary `operation` and its partial derivatives with respect to `a` and `b`."""
    if operation == MULTIPLY:
        return a * b, b, a
    if operation == DIVIDE:
        return a / b, 1.0 / b, -a / b / b
    if operation == POWER:
        power = a**b
        return power, apply_chain_rule(a ** (b - 1.0), b), apply_chain_rule(np.log(a), power)
    if (a < b) if operation == MIN else (a > b):
        return a, 1.0, 0.0
    if (b < a) if operation == MIN else (b > a):
        return b, 0.0, 1.0
    # A tie splits the gradient equally, as in PyTorch; a NaN operand propagates.
    return (a if a == b else a + b), 0.5, 0.5


def evaluate_unary(operation: int, u: float, exponent: float) -> tuple[float, float]:  # noqa: C901 (a flat table)
    """Return the value of a unary `operation` at `u` and its derivative."""
    if operation == INTEGER_POWER:
        lower_power = u
        for _ in range(int(exponent) - 2):
            lower_power *= u
        return lower_power * u, exponent * lower_power
    if operation == CONSTANT_POWER:
        return u**exponent, apply_chain_rule(u ** (exponent - 1.0), exponent)
    if operation == SIN:
        return np.sin(u), np.cos(u)
    if operation == COS:
        return np.cos(u), -np.sin(u)
    if operation == TAN:
        return np.tan(u), 1.0 / np.square(np.cos(u))
    if operation == ASIN:
        return np.arcsin(u), 1.0 / np.sqrt(1.0 - u * u)
    if operation == ACOS:
        return np.arccos(u), -1.0 / np.sqrt(1.0 - u * u)
    if operation == ATAN:
        return np.arctan(u), 1.0 / (1.0 + u * u)
    if operation == SINH:
        return np.sinh(u), np.cosh(u)
    if operation == COSH:
        return np.cosh(u), np.sinh(u)
    if operation == TANH:
        return np.tanh(u), 1.0 / np.square(np.cosh(u))
    if operation == EXP:
        return np.exp(u), np.exp(u)
    if operation == LOG:
        return np.log(u), 1.0 / u
    if operation == LOG2:
        return np.log2(u), 1.0 / (u * np.log(2.0))
    if operation == LOG10:
        return np.log10(u), 1.0 / (u * np.log(10.0))
    if operation == SQRT:
        return np.sqrt(u), 0.5 / np.sqrt(u)
    if operation == ABS:
        return abs(u), np.sign(u)
    # SIGMOID. This form of the derivative s·(1 − s) stays accurate far from zero.
    return 1.0 / (1.0 + np.exp(-u)), 0.5 / (1.0 + np.cosh(u))
