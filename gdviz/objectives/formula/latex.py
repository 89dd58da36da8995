"""LaTeX typesetting of formula subexpressions, with minimal parentheses."""

from enum import IntEnum
from typing import NamedTuple


class Precedence(IntEnum):
    """The operator precedence of a subexpression."""

    SUM = 0
    PRODUCT = 1
    POWER = 2
    ATOM = 3


class Latex(NamedTuple):
    """A LaTeX fragment with its precedence and nesting depth."""

    text: str
    precedence: Precedence = Precedence.ATOM
    depth: int = 0  # nesting of groups: fractions, exponents, roots and auto-sized delimiters


# Typesetting time doubles with each nesting level, so deeper levels are written inline.
_MAX_DEPTH = 4
# The braces keep the sign close to its operand.
_UNARY_MINUS = "{-}"
_FUNCTION_NAMES = {
    "asin": r"\arcsin",
    "acos": r"\arccos",
    "atan": r"\arctan",
    "log": r"\ln",
    "log2": r"\log_{2}",
    "log10": r"\log_{10}",
    "sigmoid": r"\operatorname{sigmoid}",
    "sqrt": r"\operatorname{sqrt}",
    "abs": r"\operatorname{abs}",
}


def typeset_number(literal: str) -> Latex:
    """Typeset the numeric `literal`, with any exponent as a power of ten."""
    digits, _, exponent = literal.partition("e")
    digits = ("0" + digits if digits.startswith(".") else digits).removesuffix(".")
    if not exponent:
        return Latex(digits)
    scale = typeset_power(Latex("10"), Latex(str(int(exponent))))
    return scale if digits == "1" else typeset_product(Latex(digits), scale)


def typeset_negation(operand: Latex) -> Latex:
    """Typeset −`operand`."""
    return _join_fragments(
        Precedence.PRODUCT, _UNARY_MINUS, _parenthesize_right_operand(operand, Precedence.PRODUCT)
    )


def typeset_sum(left: Latex, right: Latex) -> Latex:
    """Typeset `left` + `right`."""
    return _join_fragments(Precedence.SUM, left, " + ", _parenthesize_right_operand(right, Precedence.SUM))


def typeset_difference(left: Latex, right: Latex) -> Latex:
    """Typeset `left` − `right`."""
    return _join_fragments(
        Precedence.SUM, left, " - ", _parenthesize_right_operand(right, Precedence.PRODUCT)
    )


def typeset_product(left: Latex, right: Latex) -> Latex:
    """Typeset `left` times `right`, by juxtaposition where that is unambiguous."""
    factor = _parenthesize_right_operand(right, Precedence.PRODUCT)
    separator = r" \, " if factor.text.startswith(r"\operatorname") else " "
    # Without a dot, 2·3 would read as 23, and 2·½ as two and a half.
    if factor.text[0].isdigit() or factor.text.startswith(r"\frac"):
        separator = r" \cdot "
    return _join_fragments(
        Precedence.PRODUCT, _parenthesize_if_needed(left, Precedence.PRODUCT), separator, factor
    )


def typeset_fraction(numerator: Latex, denominator: Latex) -> Latex:
    """Typeset `numerator` over `denominator`, inline if nested too deeply."""
    if max(numerator.depth, denominator.depth) >= _MAX_DEPTH:
        return _join_fragments(
            Precedence.SUM,
            _parenthesize_if_needed(numerator, Precedence.PRODUCT),
            " / ",
            _parenthesize_if_needed(denominator, Precedence.ATOM),
        )
    return _group_fragments(Precedence.POWER, r"\frac{", numerator, "}{", denominator, "}")


def typeset_power(base: Latex, exponent: Latex) -> Latex:
    """Typeset `base` raised to `exponent`, inline if nested too deeply."""
    base = _parenthesize_if_needed(base, Precedence.ATOM)
    if exponent.depth >= _MAX_DEPTH:
        return _join_fragments(
            Precedence.SUM, base, r" \text{^} ", _parenthesize_if_needed(exponent, Precedence.ATOM)
        )
    return _join_fragments(Precedence.POWER, base, _group_fragments(Precedence.POWER, "^{", exponent, "}"))


def typeset_call(name: str, arguments: list[Latex]) -> Latex:
    """Typeset the function `name` applied to `arguments`."""
    argument_list = _join_fragments(
        Precedence.SUM, arguments[0], *(part for argument in arguments[1:] for part in (", ", argument))
    )
    if name == "sqrt" and argument_list.depth < _MAX_DEPTH:
        return _group_fragments(Precedence.POWER, r"\sqrt{", argument_list, "}")
    if name == "abs" and argument_list.depth < _MAX_DEPTH:
        return _group_fragments(Precedence.ATOM, r"\left|", argument_list, r"\right|")
    return _join_fragments(
        Precedence.ATOM, _FUNCTION_NAMES.get(name, "\\" + name), _add_parentheses(argument_list)
    )


def _join_fragments(precedence: Precedence, *parts: Latex | str) -> Latex:
    fragments = [Latex(part) if isinstance(part, str) else part for part in parts]
    return Latex(
        "".join(fragment.text for fragment in fragments),
        precedence,
        max(fragment.depth for fragment in fragments),
    )


def _group_fragments(precedence: Precedence, *parts: Latex | str) -> Latex:
    fragment = _join_fragments(precedence, *parts)
    return fragment._replace(depth=fragment.depth + 1)


def _add_parentheses(fragment: Latex) -> Latex:
    is_tall = r"\frac" in fragment.text or r"\sqrt" in fragment.text
    if is_tall and fragment.depth < _MAX_DEPTH:
        return _group_fragments(Precedence.ATOM, r"\left(", fragment, r"\right)")
    return _join_fragments(Precedence.ATOM, "(", fragment, ")")


def _parenthesize_if_needed(fragment: Latex, precedence: Precedence) -> Latex:
    return fragment if fragment.precedence >= precedence else _add_parentheses(fragment)


def _parenthesize_right_operand(fragment: Latex, precedence: Precedence) -> Latex:
    """Parenthesize `fragment` as `precedence` requires, or if its leading minus would be ambiguous."""
    return (
        _add_parentheses(fragment)
        if fragment.text.startswith(_UNARY_MINUS)
        else _parenthesize_if_needed(fragment, precedence)
    )
