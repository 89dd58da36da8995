"""Multiclass cross-entropy for a block of rows. `logits` has shape (n_rows, n_classes)."""

from gdviz.jit.matrices import disable_inlining
from gdviz.jit.simd import view_as_flat
from gdviz.jit.transcendental import exp, log1p
from gdviz.utils.arrays import Floats


def fill_logit_gradients(gradients: Floats, logits: Floats, rows: Floats, start: int, weight: float) -> None:
    """Fill `gradients` with `weight` · (softmax(`logits`) − one-hot labels of `rows[start:]`)."""
    fill_probabilities(gradients, logits, weight)
    for i in range(len(gradients)):
        gradients[i, int(rows[start + i, -1])] -= weight


def fill_probabilities(probabilities: Floats, logits: Floats, weight: float) -> None:
    """Fill `probabilities` with `weight` · softmax(`logits`)."""
    fill_exponentials(probabilities, logits)
    for i in range(len(probabilities)):
        normalizer = weight / sum_row(probabilities, i)
        for k in range(probabilities.shape[1]):
            probabilities[i, k] *= normalizer


def sum_cross_entropy(buffer: Floats, logits: Floats, rows: Floats, start: int) -> float:
    """Return the summed cross-entropy of `logits` for the labels of `rows[start:]`, overwriting `buffer`."""
    fill_exponentials(buffer, logits)
    log_sums, total = view_as_flat(buffer), 0.0
    for i in range(len(logits)):
        log_sums[i] = sum_row(buffer, i)
    for i in range(len(logits)):  # a separate loop, so that it is vectorized
        log_sums[i] = log1p(log_sums[i] - 1)
    for i in range(len(logits)):
        total += log_sums[i] - logits[i, int(rows[start + i, -1])]
    return total


@disable_inlining
def fill_exponentials(exponentials: Floats, logits: Floats) -> None:
    """Subtract each row's maximum from `logits` in place, and fill `exponentials` with exp(`logits`)."""
    row_count, class_count = logits.shape
    for i in range(row_count):
        max_logit = logits[i, 0]
        for k in range(1, class_count):
            max_logit = max(max_logit, logits[i, k])
        for k in range(class_count):
            logits[i, k] -= max_logit
    flat_exponentials, flat_logits = view_as_flat(exponentials), view_as_flat(logits)
    for i in range(len(flat_exponentials)):
        flat_exponentials[i] = exp(flat_logits[i])


def sum_row(array: Floats, row: int) -> float:
    """Return `array[row].sum()`."""
    total = 0.0
    for k in range(array.shape[1]):
        total += array[row, k]
    return total
