"""The variables of a formula: their spelling, display and ordering."""

import unicodedata
from typing import NamedTuple

from gdviz.utils.formatting import format_subscript

# Excludes omicron, which looks like o, and pi, which is a constant.
GREEK_LETTERS = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξρστυφχψω"
}


class Variable(NamedTuple):
    """A variable: a letter with an optional numeric subscript."""

    letter: str  # a Latin letter, or the name of a Greek one
    digits: str = ""

    @property
    def symbol(self) -> str:
        """The Unicode form, such as θ₁."""
        return GREEK_LETTERS.get(self.letter, self.letter) + format_subscript(self.digits)

    @property
    def latex(self) -> str:
        letter = "\\" + self.letter if self.letter in GREEK_LETTERS else self.letter
        return f"{letter}_{{{self.digits}}}" if self.digits else letter

    def get_sort_key(self) -> tuple[str, int, Variable]:
        """Return a natural sort key, so that x2 precedes x10."""
        return self.letter.lower(), len(self.digits), self


X, Y = Variable("x"), Variable("y")
