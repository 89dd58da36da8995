"""Parameter names and the gradient formula of a linear model."""

from collections.abc import Sequence

from gdviz.models.common.losses import LossSpec
from gdviz.utils.formatting import format_subscript


def build_names_and_symbols(
    terms: Sequence[str], classes: Sequence[str], has_intercept: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names and the symbols of the parameters for `terms` and `classes`."""
    if len(classes) > 2:
        weights = [
            (f"{name}: {term}", f"w{format_subscript(c)},{format_subscript(j)}")
            for c, name in enumerate(classes, 1)
            for j, term in enumerate(terms, 1)
        ]
        biases = [(f"{name}: bias", f"b{format_subscript(c)}") for c, name in enumerate(classes, 1)]
    else:
        single_weight = ("weight", "w") if classes else ("slope", "w")
        weights = (
            [(term, f"w{format_subscript(j)}") for j, term in enumerate(terms, 1)]
            if len(terms) > 1
            else [single_weight]
        )
        biases = [("bias" if classes else "intercept", "b")]
    names, symbols = zip(*weights, *biases * has_intercept, strict=True)
    return names, symbols


def format_gradient_latex(
    loss: LossSpec, weights: Sequence[str], has_intercept: int, l1: float, l2: float
) -> str:
    """Return the gradient of a linear model as LaTeX.

    Parameters
    ----------
    loss : LossSpec
    weights : sequence of str
        Symbols of the weights; more than one selects vector notation.
    has_intercept : int
        1 or 0.
    l1, l2 : float
        Penalty weights; a zero omits its term.
    """
    x, w = ("x_i", weights[0]) if len(weights) == 1 else (r"\mathbf{x}_i", r"\mathbf{w}")
    penalty_terms = [(l1, rf"\lambda_1 \text{{sign}}\,{w}"), (l2, rf"2\lambda_2 {w}")]
    penalty_latex = " + ".join(text for penalty_weight, text in penalty_terms if penalty_weight)
    if has_intercept:
        x, penalty_latex = rf"({x},\ 1)", penalty_latex and rf"({penalty_latex},\ 0)"
    return rf"g = {loss.latex}\,{x}" + (penalty_latex and f" + {penalty_latex}")
