"""Tokenization of a formula into numbers, names and operators, each with its position."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gdviz.objectives.formula import tape
from gdviz.objectives.formula.variables import GREEK_LETTERS, Variable
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_subscript

MAX_LENGTH = 1000
SUBSCRIPTS = format_subscript("0123456789")
END, VARIABLE = "", "variable"

FUNCTIONS = {
    "sin": tape.SIN,
    "cos": tape.COS,
    "tan": tape.TAN,
    "asin": tape.ASIN,
    "acos": tape.ACOS,
    "atan": tape.ATAN,
    "sinh": tape.SINH,
    "cosh": tape.COSH,
    "tanh": tape.TANH,
    "exp": tape.EXP,
    "log": tape.LOG,
    "ln": tape.LOG,
    "log2": tape.LOG2,
    "log10": tape.LOG10,
    "sqrt": tape.SQRT,
    "abs": tape.ABS,
    "sigmoid": tape.SIGMOID,
    "min": tape.MIN,
    "max": tape.MAX,
}
NAMES = ("pi", "e", *FUNCTIONS)

_OPERATOR_ALIASES = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "√": "sqrt"}
_OPERATOR_ALIASES |= {"[": "(", "]": ")", "{": "(", "}": ")"}
_NAME_ALIASES = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "log_2": "log2",
    "log_10": "log10",
    "π": "pi",
}
_LETTER_ALIASES = {letter: name for name, letter in GREEK_LETTERS.items()} | {"X": "x", "Y": "y"}
_DIGIT_TRANSLATION = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹" + SUBSCRIPTS, "0123456789" * 2)

_LEXEME_PATTERN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-−–+]?[0-9]+)?)
      | (?P<word>[a-zA-Zα-ω_][a-zA-Zα-ω_0-9{SUBSCRIPTS}]*(?:(?<=[0-9])\.[0-9]+)?)
      | (?P<superscript>⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)
      | (?P<operator>\*\*|[-+*/^(),|=−–×·⋅÷√\[\]{{}}])
      | \S""",
    re.VERBOSE,
)
_LONG_NAMES = sorted(("pi", *FUNCTIONS, *_NAME_ALIASES), key=len, reverse=True)
# Names may be concatenated, as in xy, 2pix or sin2x. A Greek name never matches before an n: etan is e·tan.
_SUBWORD_PATTERN = re.compile(
    rf"""(?P<name>(?ai:{"|".join(_LONG_NAMES)})(?!(?<=[0-9])[0-9]))
      | (?P<letter>(?ai:{"|".join(GREEK_LETTERS)})(?![nN])|[a-zA-Z{"".join(GREEK_LETTERS.values())}])
        (?:_?(?P<digits>[0-9{SUBSCRIPTS}]+))?
      | (?P<number>[0-9]+(?:\.[0-9]+)?)""",
    re.VERBOSE,
)
_INDEX_PATTERN = re.compile(r"\[ *(?P<square>-?[0-9]+|[ijk]) *\]|\( *(?P<round>[0-9]+) *\)")
_SIGNATURE_PATTERN = re.compile(r"\s*(?P<name>\w+)\s*(?:\((?P<variables>[^()=]*)\)\s*)?=")


class Token(NamedTuple):
    """A token and its character span in the formula's text."""

    symbol: str  # canonical spelling
    start: int
    end: int
    variable: Variable | None = None

    @property
    def is_number(self) -> bool:
        return self.symbol[:1].isdigit() or self.symbol.startswith(".")


def make_syntax_error(text: str, start: int, end: int, message: str) -> InputError:
    """Return an InputError that quotes `text[start:end]` and its position, followed by `message`."""
    excerpt = " ".join(text[start:end].split())
    excerpt = excerpt if excerpt.isprintable() else ascii(excerpt)[1:-1]
    excerpt = excerpt if len(excerpt) <= 30 else excerpt[:29] + "…"
    return InputError(f"“{excerpt}” at character {start + 1} {message}.", option="formula")


def tokenize_formula(text: str) -> tuple[list[Token], list[Token]]:
    """Return the parameter tokens of a signature such as `f(w, b) =`, and the body's tokens with END."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.", option="formula"
        )
    signature = _SIGNATURE_PATTERN.match(text)
    declared_tokens = (
        _tokenize_range(text, *signature.span("variables")) if signature and signature["variables"] else []
    )
    tokens = _tokenize_range(text, signature.end() if signature else 0, len(text))
    if not tokens:
        raise InputError("The formula is empty. Try one such as x^2 + y^2.", option="formula")
    if (
        signature
        and not declared_tokens
        and any(text[token.start : token.end] == signature["name"] for token in tokens)
    ):
        raise make_syntax_error(
            text, *signature.span("name"), "is on both sides of “=”. Give only the function"
        )
    return declared_tokens, [*tokens, Token(END, len(text), len(text))]


def _tokenize_range(text: str, start: int, end: int) -> list[Token]:
    tokens: list[Token] = []
    for lexeme in _LEXEME_PATTERN.finditer(text, start, end):
        if not tokens or lexeme.start() >= tokens[-1].end:  # otherwise already consumed as part of an index
            tokens += _tokenize_lexeme(lexeme)
            tokens[-1] = _attach_index(text, tokens[-1])
    return tokens


def _attach_index(text: str, token: Token) -> Token:
    """Merge a following index into `token`, so that `w[0]` and `w(0)` are the variable w₀, not a product."""
    index = _INDEX_PATTERN.match(text, token.end)
    if token.variable is None or index is None:
        return token
    digits = index["square"] or index["round"]
    if token.variable.digits or not digits.isdecimal():
        raise make_syntax_error(
            text, token.start, index.end(), "must have one index, a number from 0, as in w[0]"
        )
    return token._replace(end=index.end(), variable=Variable(token.variable.letter, digits))


def _tokenize_lexeme(lexeme: re.Match[str]) -> Iterator[Token]:
    lowercase_text, (start, end) = lexeme.group().lower(), lexeme.span()
    match lexeme.lastgroup:
        case "number":
            yield Token(
                "".join(_OPERATOR_ALIASES.get(character, character) for character in lowercase_text),
                start,
                end,
            )
        case "operator" if lowercase_text == "=":
            raise make_syntax_error(
                lexeme.string, start, end, "can only follow a signature, as in f(w) = w^2"
            )
        case "operator":
            yield Token(_OPERATOR_ALIASES.get(lowercase_text, lowercase_text), start, end)
        case "superscript":
            yield Token("^", start, end)
            if lowercase_text.startswith("⁻"):
                yield Token("-", start, end)
            yield Token(lowercase_text.removeprefix("⁻").translate(_DIGIT_TRANSLATION), start, end)
        case "word":
            yield from _tokenize_word(lexeme.string, start, end)
        case _:
            hint = "Use numbers, names, + - * / ^ and ( )"
            raise make_syntax_error(lexeme.string, start, end, f"cannot be part of a formula. {hint}")


def _tokenize_word(text: str, start: int, end: int) -> list[Token]:
    parts = [_tokenize_subword(part) for part in _SUBWORD_PATTERN.finditer(text, start, end)]
    is_fully_matched = sum(part.end - part.start for part in parts) == end - start
    # Three consecutive letters are an unknown name, such as erf or foo, rather than a product.
    letters = "".join(text[part.start] if part.end == part.start + 1 else " " for part in parts).lower()
    is_word = any(
        len(letter_run) > 2 and letter_run.isalpha() and set(letter_run) - set("xyeπ")
        for letter_run in letters.split()
    )
    # log3(x) and atan2(y, x) are unknown functions, not products such as log(3x).
    is_numbered = is_fully_matched and parts[-1].is_number and text[end:].startswith("(")
    if is_word or is_numbered or not is_fully_matched:
        message = (
            f"is not a known name. The names are {', '.join(NAMES)}, and variables such as w, x1 or theta"
        )
        raise make_syntax_error(text, start, end, message)
    return parts


def _tokenize_subword(part: re.Match[str]) -> Token:
    lowercase_text, letter = part.group().lower(), part["letter"]
    if letter is None or lowercase_text == "e":
        return Token(_NAME_ALIASES.get(lowercase_text, lowercase_text), *part.span())
    letter = letter.lower() if len(letter) > 1 else _LETTER_ALIASES.get(letter, letter)
    return Token(
        VARIABLE, *part.span(), Variable(letter, (part["digits"] or "").translate(_DIGIT_TRANSLATION))
    )
