"""The capability of an objective that is a parsed formula."""

from typing import Protocol, runtime_checkable

from gdviz.objectives.formula import Formula


@runtime_checkable
class Symbolic(Protocol):
    """Its loss is a formula without data, which can be typeset or written as source code."""

    label: str
    formula: Formula
