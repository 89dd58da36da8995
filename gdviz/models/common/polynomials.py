"""Polynomial feature expansion, in the order of scikit-learn's PolynomialFeatures."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from gdviz.utils.arrays import Floats
from gdviz.utils.option_types import Number

DEGREE = Number(
    "degree", "Degree", 1, "Adds every product of the features up to this power.", 1, 20, is_integer=True
)

Term = tuple[int, ...]  # indices of the multiplied features, such as (0, 0, 1) for x₁²·x₂
SUPERSCRIPT_TRANSLATION = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def count_terms(feature_count: int, degree: int) -> int:
    """Return the number of monomials in `feature_count` features of degree 1 to `degree`."""
    return comb(feature_count + degree, degree) - 1


def list_terms(feature_count: int, degree: int) -> list[Term]:
    """Return the monomials in `feature_count` features of degree 1 to `degree`."""
    powers = range(1, degree + 1)
    return [term for power in powers for term in combinations_with_replacement(range(feature_count), power)]


def build_term_names(feature_names: Sequence[str], degree: int) -> list[str]:
    """Return the name of each monomial in `feature_names` up to `degree`, such as "x₁²·x₂"."""

    def format_power(feature: int, exponent: int) -> str:
        return feature_names[feature] + (
            str(exponent).translate(SUPERSCRIPT_TRANSLATION) if exponent > 1 else ""
        )

    terms = list_terms(len(feature_names), degree)
    return ["·".join(format_power(*factor) for factor in Counter(term).items()) for term in terms]


def expand_polynomial(x: Floats, degree: int) -> Floats:
    """Return the monomials of `x` up to `degree`.

    Parameters
    ----------
    x : ndarray of shape (n_features, n_rows)
    degree : int

    Returns
    -------
    ndarray of shape (n_terms, n_rows)
    """
    if degree == 1:
        return x
    term_indices = {term: index for index, term in enumerate(list_terms(len(x), degree))}
    columns = np.empty((len(term_indices), x.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        for term, index in term_indices.items():
            columns[index] = x[term[-1]] * columns[term_indices[term[:-1]]] if len(term) > 1 else x[term[0]]
    return columns


def build_expansion_matrix(offsets: Floats, factors: Floats, degree: int) -> Floats:
    """Return the matrix that expresses the monomials of `offsets + factors * x` in those of x.

    Parameters
    ----------
    offsets, factors : ndarray of shape (n_features,)
    degree : int

    Returns
    -------
    ndarray of shape (n_terms, n_terms)
        Column i holds the coefficients of term i, without the constant.
    """
    term_indices = {term: index for index, term in enumerate([(), *list_terms(len(offsets), degree)])}
    lower_terms = [term for term in term_indices if len(term) < degree]
    product_indices = [
        [term_indices[tuple(sorted((*term, j)))] for term in lower_terms] for j in range(len(offsets))
    ]
    weights = np.eye(len(term_indices))
    with np.errstate(over="ignore", invalid="ignore"):
        for term, index in list(term_indices.items())[1:]:
            prefix_weights, j = weights[term_indices[term[:-1]]], term[-1]
            weights[index] = offsets[j] * prefix_weights
            weights[index, product_indices[j]] += factors[j] * prefix_weights[: len(lower_terms)]
    return weights[1:, 1:].T
