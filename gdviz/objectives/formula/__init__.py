"""User-entered formulas. The text is parsed into data, a tape of operations, and is never executed."""

from gdviz.objectives.formula.parser import Formula, parse_formula
from gdviz.objectives.formula.tape import STACK_SIZE, evaluate_tape

__all__ = ["STACK_SIZE", "Formula", "evaluate_tape", "parse_formula"]
