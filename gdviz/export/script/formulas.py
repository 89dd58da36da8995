"""Symbolic differentiation of a formula into NumPy expressions."""

from collections.abc import Callable
from typing import NamedTuple

from gdviz.objectives.formula import tape
from gdviz.utils.arrays import Floats

SUM, PRODUCT, UNARY, POWER, ATOM = range(5)  # operator precedence, lowest first


class Term(NamedTuple):
    """A numeric factor times an expression. The separate factor lets 2 * (3 * x) simplify to 6 * x."""

    factor: float
    text: str = ""
    precedence: int = ATOM

    def to_source(self, precedence: int) -> str:
        """Return the source of this term, parenthesized if its precedence is lower than `precedence`."""
        magnitude = repr(float(abs(self.factor))).removesuffix(".0")
        if not self.text:
            text, term_precedence = magnitude, ATOM
        elif self.factor == 1:
            text, term_precedence = self.text, self.precedence
        else:
            text = Term(1, self.text, self.precedence).to_source(PRODUCT)
            text, term_precedence = text if self.factor == -1 else f"{magnitude} * {text}", PRODUCT
        if self.factor < 0:
            text, term_precedence = f"-{text}", min(term_precedence, UNARY)
        return text if term_precedence >= precedence else f"({text})"

    def __str__(self) -> str:
        return self.to_source(SUM)


ZERO, ONE = Term(0), Term(1)


def add_terms(a: Term, b: Term) -> Term:
    """Return ``a + b``, dropping zeros and combining like terms."""
    if not (a.factor and b.factor):
        return a if a.factor else b
    if a.text == b.text:
        return multiply_terms(Term(a.factor + b.factor), a._replace(factor=1))
    if a.factor < 0 < b.factor:
        a, b = b, a
    sign = "-" if b.factor < 0 else "+"
    return Term(1, f"{a} {sign} {b._replace(factor=abs(b.factor)).to_source(PRODUCT)}", SUM)


def subtract_terms(a: Term, b: Term) -> Term:
    """Return ``a - b``."""
    return add_terms(a, multiply_terms(Term(-1), b))


def multiply_terms(a: Term, b: Term) -> Term:
    """Return ``a * b``, folding the numeric factors."""
    factor = a.factor * b.factor
    if not factor:
        return ZERO
    if not (a.text and b.text):
        return (a if a.text else b)._replace(factor=factor)
    left, right = (term._replace(factor=1).to_source(PRODUCT) for term in (a, b))
    return Term(factor, f"{left} * {right}", PRODUCT)


def divide_terms(a: Term, b: Term) -> Term:
    """Return ``a / b``."""
    if not a.factor:
        return ZERO
    return Term(1, f"{a.to_source(PRODUCT)} / {b.to_source(POWER)}", PRODUCT)


def make_power(a: Term, b: Term) -> Term:
    """Return ``a ** b``, simplified if `b` is 0 or 1."""
    if b in (ZERO, ONE):
        return a if b == ONE else ONE
    return Term(1, f"{a.to_source(ATOM)}**{b.to_source(ATOM)}", POWER)


def make_call(name: str, *arguments: Term) -> Term:
    """Return a call of the NumPy function `name` on `arguments`."""
    return Term(1, f"np.{name}({', '.join(map(str, arguments))})")


def square_term(a: Term) -> Term:
    """Return ``a ** 2``."""
    return make_power(a, Term(2))


def _make_sigmoid(u: Term) -> Term:
    return divide_terms(ONE, add_terms(ONE, make_call("exp", subtract_terms(ZERO, u))))


# Unary opcode -> (NumPy function name, derivative).
FUNCTIONS: dict[int, tuple[str, Callable[[Term], Term]]] = {
    tape.SIN: ("sin", lambda u: make_call("cos", u)),
    tape.COS: ("cos", lambda u: subtract_terms(ZERO, make_call("sin", u))),
    tape.TAN: ("tan", lambda u: divide_terms(ONE, square_term(make_call("cos", u)))),
    tape.ASIN: (
        "arcsin",
        lambda u: divide_terms(ONE, make_call("sqrt", subtract_terms(ONE, square_term(u)))),
    ),
    tape.ACOS: (
        "arccos",
        lambda u: divide_terms(Term(-1), make_call("sqrt", subtract_terms(ONE, square_term(u)))),
    ),
    tape.ATAN: ("arctan", lambda u: divide_terms(ONE, add_terms(ONE, square_term(u)))),
    tape.SINH: ("sinh", lambda u: make_call("cosh", u)),
    tape.COSH: ("cosh", lambda u: make_call("sinh", u)),
    tape.TANH: ("tanh", lambda u: divide_terms(ONE, square_term(make_call("cosh", u)))),
    tape.EXP: ("exp", lambda u: make_call("exp", u)),
    tape.LOG: ("log", lambda u: divide_terms(ONE, u)),
    tape.LOG2: ("log2", lambda u: divide_terms(ONE, multiply_terms(u, make_call("log", Term(2))))),
    tape.LOG10: ("log10", lambda u: divide_terms(ONE, multiply_terms(u, make_call("log", Term(10))))),
    tape.SQRT: ("sqrt", lambda u: divide_terms(Term(0.5), make_call("sqrt", u))),
    tape.ABS: ("abs", lambda u: make_call("sign", u)),
}


def _differentiate_unary(operation: int, u: Term, number: float) -> tuple[Term, Term]:
    if operation == tape.SHIFT:
        return add_terms(u, Term(number)), ONE
    if operation == tape.SCALE:
        return multiply_terms(Term(number), u), Term(number)
    if operation in (tape.SQUARE, tape.INTEGER_POWER, tape.CONSTANT_POWER):
        exponent = 2 if operation == tape.SQUARE else number
        partial_u = multiply_terms(Term(exponent), make_power(u, Term(exponent - 1)))
        return make_power(u, Term(exponent)), partial_u
    if operation == tape.SIGMOID:
        return _make_sigmoid(u), divide_terms(Term(0.5), add_terms(ONE, make_call("cosh", u)))
    name, derivative = FUNCTIONS[operation]
    return make_call(name, u), derivative(u)


def _differentiate_binary(operation: int, a: Term, b: Term) -> tuple[Term, Term, Term]:
    if operation == tape.ADD:
        return add_terms(a, b), ONE, ONE
    if operation == tape.SUBTRACT:
        return subtract_terms(a, b), ONE, Term(-1)
    if operation == tape.MULTIPLY:
        return multiply_terms(a, b), b, a
    if operation == tape.DIVIDE:
        return divide_terms(a, b), divide_terms(ONE, b), subtract_terms(ZERO, divide_terms(a, square_term(b)))
    if operation == tape.POWER:
        # log(0) is undefined.
        exponent_partial = multiply_terms(make_call("log", a), make_power(a, b)) if a.factor else ZERO
        return make_power(a, b), multiply_terms(b, make_power(a, subtract_terms(b, ONE))), exponent_partial
    a_greater, b_greater = (
        make_call("heaviside", subtract_terms(*pair), Term(0.5)) for pair in ((a, b), (b, a))
    )
    if operation == tape.MAX:
        return make_call("maximum", a, b), a_greater, b_greater
    return make_call("minimum", a, b), b_greater, a_greater


def build_expressions(code: Floats, names: tuple[str, ...]) -> tuple[str, list[str]]:
    """Return the source of the tape `code` and of its partial derivative for each variable in `names`."""
    stack: list[tuple[Term, list[Term]]] = []
    for operation, number in ((int(operation), number) for operation, number in code.reshape(-1, 2).tolist()):
        if operation <= tape.NUMBER:
            value = Term(number) if operation == tape.NUMBER else Term(1, names[operation])
            derivatives = [Term(int(operation == variable)) for variable in range(len(names))]
        elif operation <= tape.MAX:
            (b, gradient_b), (a, gradient_a) = stack.pop(), stack.pop()
            value, partial_a, partial_b = _differentiate_binary(operation, a, b)
            derivatives = [
                add_terms(multiply_terms(partial_a, da), multiply_terms(partial_b, db))
                for da, db in zip(gradient_a, gradient_b, strict=True)
            ]
        else:
            u, gradient_u = stack.pop()
            value, partial_u = _differentiate_unary(operation, u, number)
            derivatives = [multiply_terms(partial_u, du) for du in gradient_u]
        stack.append((value, derivatives))
    return str(value), [str(derivative) for derivative in derivatives]
