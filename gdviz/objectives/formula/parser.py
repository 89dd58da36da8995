"""A recursive descent parser that builds a formula's tape and LaTeX together.

The grammar is::

    sum     = product {("+" | "-") product}
    product = unary {("*" | "/") unary | power}      a bare power is an implicit product
    unary   = {"+" | "-"} power
    power   = atom ["^" unary]
    atom    = number | name | "(" sum ")" | "|" sum "|" | call
    call    = function ["^" exponent] ("(" sum {"," sum} ")" | unary {power})
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gdviz.objectives.formula import latex, tape, tape_builder
from gdviz.objectives.formula.latex import Latex
from gdviz.objectives.formula.tokenizer import (
    END,
    FUNCTIONS,
    NAMES,
    VARIABLE,
    Token,
    make_syntax_error,
    tokenize_formula,
)
from gdviz.objectives.formula.variables import Variable, X, Y
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

MAX_EXPONENT = 1000
MAX_VARIABLES = 2

_CONSTANTS: dict[str, tuple[tape_builder.Code, Latex]] = {
    "pi": (tape_builder.emit_number(math.pi), Latex(r"\pi")),
    "e": (tape_builder.emit_number(math.e), Latex("e")),
}
_OPERATORS: dict[str, tuple[int, Callable[[Latex, Latex], Latex]]] = {
    "+": (tape.ADD, latex.typeset_sum),
    "-": (tape.SUBTRACT, latex.typeset_difference),
    "*": (tape.MULTIPLY, latex.typeset_product),
    "/": (tape.DIVIDE, latex.typeset_fraction),
    "^": (tape.POWER, latex.typeset_power),
}
_INVERSES = {"sin": "asin", "cos": "acos", "tan": "atan"}


@dataclass(frozen=True)
class Formula:
    """A parsed function: its source text, its tape for `evaluate_tape` and its LaTeX.

    On the tape the first variable is x and the second y.
    """

    text: str
    variables: tuple[Variable, ...]
    tape: Floats = field(compare=False, repr=False)
    latex: str


def parse_formula(text: str, as_surface: bool = False) -> Formula:
    """Parse `text`, or raise an InputError that gives the cause and its position.

    With `as_surface`, a formula in one variable gets a second variable on which it does not depend.
    """
    declared_tokens, tokens = tokenize_formula(text)
    variables = _collect_variables(text, declared_tokens, tokens)
    if not variables or (as_surface and len(variables) == 1):
        variables = (X, Y) if variables in ((), (Y,)) else (*variables, Y)
    term = _Parser(text, tokens, variables).parse_expression()
    return Formula(text, variables, np.array(term.code, dtype=np.float64), term.latex.text)


def _collect_variables(text: str, declared_tokens: list[Token], tokens: list[Token]) -> tuple[Variable, ...]:
    """Return the variables in the order of the signature, or alphabetically if there is none."""
    for index, token in enumerate(declared_tokens):
        is_repeated = any(
            previous_token.variable == token.variable for previous_token in declared_tokens[:index:2]
        )
        if token.symbol != ("," if index % 2 else VARIABLE) or is_repeated:
            raise make_syntax_error(
                text, token.start, token.end, "does not belong in a signature such as f(w, b) ="
            )
    variables: list[Variable] = []
    for token in (*declared_tokens, *tokens):
        if token.variable is None or token.variable in variables:
            continue
        known_names = " and ".join(variable.symbol for variable in variables)
        if declared_tokens and token not in declared_tokens:
            raise make_syntax_error(
                text, token.start, token.end, f"is not in the signature, which has only {known_names}"
            )
        if len(variables) == MAX_VARIABLES:
            message = f"is a third variable, after {known_names}; a formula can have one or two"
            raise make_syntax_error(text, token.start, token.end, message)
        variables.append(token.variable)
    return tuple(variables if declared_tokens else sorted(variables, key=Variable.get_sort_key))


class _Term(NamedTuple):
    code: tape_builder.Code
    latex: Latex
    start: int


class _Parser:
    def __init__(self, text: str, tokens: list[Token], variables: tuple[Variable, ...]) -> None:
        self._text, self._tokens, self._variables = text, tokens, variables
        self._closing_symbol = END  # closes the innermost open parenthesis or bar
        self._position = 0
        self._nesting_depth = 0

    def parse_expression(self) -> _Term:
        term = self._parse_sum()
        if self._next_token.symbol != END:
            raise self._make_unexpected_token_error(self._next_token)
        return term

    def _parse_sum(self) -> _Term:
        term = self._parse_product()
        while self._next_token.symbol in ("+", "-"):
            term = self._apply_operator(term, self._consume_token().symbol, self._parse_product())
        return term

    def _parse_product(self) -> _Term:
        term = self._parse_unary()
        while True:
            if self._next_token.symbol in ("*", "/"):
                term = self._apply_operator(term, self._consume_token().symbol, self._parse_unary())
            elif self._is_at_factor():
                term = self._apply_operator(term, "*", self._parse_power())
            else:
                return term

    def _parse_unary(self) -> _Term:
        start = self._next_token.start
        is_negative = False
        while self._next_token.symbol in ("+", "-"):
            is_negative ^= self._consume_token().symbol == "-"
        term = self._parse_power()
        if is_negative:
            return _Term(tape_builder.emit_negation(term.code), latex.typeset_negation(term.latex), start)
        return term

    def _parse_power(self) -> _Term:
        base = self._parse_atom()
        if self._next_token.symbol != "^":
            return base
        return self._apply_operator(base, self._consume_token().symbol, self._parse_nested(self._parse_unary))

    def _parse_atom(self) -> _Term:
        if self._next_token.symbol == END:
            raise self._make_token_error(self._previous_token, "must be followed by an operand")
        token = self._consume_token()
        if token.is_number:
            code = tape_builder.emit_number(float(token.symbol))
            return self._validate_term(_Term(code, latex.typeset_number(token.symbol), token.start))
        if token.variable:
            operation = (tape.X, tape.Y)[self._variables.index(token.variable)]
            return _Term((operation, 0.0), Latex(token.variable.latex), token.start)
        if token.symbol in _CONSTANTS:
            return _Term(*_CONSTANTS[token.symbol], token.start)
        if token.symbol in FUNCTIONS:
            return self._parse_call(token)
        if token.symbol not in ("(", "|"):
            raise self._make_token_error(token, "is where a number, a name or “(” is expected")
        (term,) = self._parse_enclosed(token)
        if token.symbol == "(":
            return term._replace(start=token.start)
        # An ambiguous bar, as in |2|x| - 1|.
        if tape_builder.get_constant_value(term.code) is not None and self._is_at_factor():
            raise self._make_token_error(token, "could be closed by more than one bar. Write abs( ) instead")
        return self._apply_function("abs", [term], token.start)

    def _parse_enclosed(self, opening_token: Token, is_list: bool = False) -> list[_Term]:
        """Parse the terms between `opening_token` and its matching parenthesis or bar."""
        closing_symbol = ")" if opening_token.symbol == "(" else "|"
        outer_closing_symbol = self._closing_symbol
        self._closing_symbol = closing_symbol
        terms = [self._parse_nested(self._parse_sum)]
        while is_list and self._next_token.symbol == ",":
            self._consume_token()
            terms.append(self._parse_nested(self._parse_sum))
        self._closing_symbol = outer_closing_symbol
        token = self._consume_token()
        if token.symbol == END or (token.symbol == ")" != closing_symbol):
            raise self._make_token_error(opening_token, "is never closed")
        if token.symbol != closing_symbol:
            raise self._make_unexpected_token_error(token)
        return terms

    def _parse_call(self, name: Token) -> _Term:
        function, exponent = name.symbol, None
        if self._next_token.symbol == "^":
            self._consume_token()
            exponent = self._parse_nested(self._parse_unary)
            if tape_builder.get_constant_value(exponent.code) == -1:  # sin⁻¹ is the inverse, not 1/sin
                if function not in _INVERSES:
                    raise make_syntax_error(
                        self._text, name.start, self._previous_token.end, "is not a known function"
                    )
                function, exponent = _INVERSES[function], None
        is_variadic = FUNCTIONS[function] in (tape.MIN, tape.MAX)
        if self._next_token.symbol == "(":
            arguments = self._parse_enclosed(self._consume_token(), is_list=True)
        else:
            arguments = [self._parse_nested(partial(self._parse_bare_argument, name))]
        if is_variadic != (len(arguments) > 1):
            arity_text, example = ("two or more values", "x, y") if is_variadic else ("one value", "x")
            raise self._make_token_error(name, f"takes {arity_text}, as in {function}({example})")
        term = self._apply_function(function, arguments, name.start)
        return self._apply_operator(term, "^", exponent) if exponent else term

    def _parse_bare_argument(self, name: Token) -> _Term:
        """Parse an unparenthesized argument through its first variable and adjacent names.

        "sin 2 pi x" and "sin xy" each have one argument, but "sin x y" is sin(x) y.
        """
        term = self._parse_unary()
        while self._is_at_factor() and self._next_token.symbol not in FUNCTIONS:
            token = self._next_token
            is_adjacent = token.start == self._previous_token.end and token.symbol in (VARIABLE, "pi")
            if tape_builder.get_constant_value(term.code) is None and not is_adjacent:
                break
            term = self._apply_operator(term, "*", self._parse_power())
        is_constant = tape_builder.get_constant_value(term.code) is not None
        if is_constant and self._next_token.symbol in ("*", "/"):  # as in sin 2*x
            raise self._make_token_error(
                name, f"needs brackets to show where it ends, as in {name.symbol}(2*x)"
            )
        return term

    def _apply_function(self, function: str, arguments: list[_Term], start: int) -> _Term:
        operation, codes = FUNCTIONS[function], [argument.code for argument in arguments]
        if len(codes) > 1:
            code = reduce(partial(tape_builder.emit_binary, operation), codes)
        else:
            code = tape_builder.emit_unary(operation, codes[0])
        call_latex = latex.typeset_call(function, [argument.latex for argument in arguments])
        return self._validate_term(_Term(code, call_latex, start))

    def _is_at_factor(self) -> bool:
        symbol = self._next_token.symbol
        return symbol in ("(", VARIABLE, *NAMES) or symbol == "|" != self._closing_symbol

    def _apply_operator(self, left: _Term, operator: str, right: _Term) -> _Term:
        operand = tape_builder.get_constant_value(right.code)
        if operator == "/" and operand == 0:
            raise self._make_term_error(left, "divides by zero")
        if operator == "^" and operand is not None and abs(operand) > MAX_EXPONENT:
            raise self._make_term_error(left, f"has too large an exponent; the limit is ±{MAX_EXPONENT:,}")
        operation, typeset_fn = _OPERATORS[operator]
        code = tape_builder.emit_binary(operation, left.code, right.code)
        return self._validate_term(_Term(code, typeset_fn(left.latex, right.latex), left.start))

    def _validate_term(self, term: _Term) -> _Term:
        value = tape_builder.get_constant_value(term.code)
        if value is not None and not math.isfinite(value):
            raise self._make_term_error(term, "is not a finite real number")
        return term

    def _parse_nested(self, parse_fn: Callable[[], _Term]) -> _Term:
        if self._nesting_depth == tape.MAX_NESTING:
            raise self._make_token_error(
                self._previous_token, f"is nested too deeply; the limit is {tape.MAX_NESTING} levels"
            )
        self._nesting_depth += 1
        term = parse_fn()
        self._nesting_depth -= 1
        return term

    @property
    def _next_token(self) -> Token:
        return self._tokens[self._position]

    @property
    def _previous_token(self) -> Token:
        return self._tokens[self._position - 1]

    def _consume_token(self) -> Token:
        self._position += 1
        return self._previous_token

    def _make_unexpected_token_error(self, token: Token) -> InputError:
        """Return the error for a `token` after a complete sum, which can only be ")", a comma or a number."""
        messages = {
            ")": "has no “(” to close",
            ",": "belongs only inside min or max. Write decimals with a point, as in 0.5",
        }
        return self._make_token_error(
            token, messages.get(token.symbol, "needs an operator such as * or ^ before it")
        )

    def _make_token_error(self, token: Token, message: str) -> InputError:
        return make_syntax_error(self._text, token.start, token.end, message)

    def _make_term_error(self, first_term: _Term, message: str) -> InputError:
        """Return an error that spans the text consumed since the start of `first_term`."""
        return make_syntax_error(self._text, first_term.start, self._previous_token.end, message)
