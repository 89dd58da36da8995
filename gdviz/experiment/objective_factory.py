"""Construction of a supervised objective from a dataset: size limits, train/test split and validation."""

import numpy as np

from gdviz.data.dataset import Dataset
from gdviz.experiment.datasets import get_test_mask, is_classification
from gdviz.experiment.experiment import Experiment
from gdviz.experiment.options import MAX_COLUMNS, MAX_ELEMENTS
from gdviz.models.common.losses import LOG_LOSS, LOSSES
from gdviz.models.common.polynomials import count_terms
from gdviz.models.common.supervised import SupervisedObjective
from gdviz.models.curves import NEURON
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count, format_number
from gdviz.utils.option_types import MAX_MAGNITUDE

REDUCTION_BLOCK_ROWS = 128


class TooFewPointsError(InputError):
    """The dataset can be plotted but does not determine a fit."""

    def __init__(self, message: str, dataset: Dataset, option: str | None = None) -> None:
        super().__init__(message, option)
        self.dataset = dataset


def build_supervised_objective(experiment: Experiment, dataset: Dataset) -> SupervisedObjective:
    """Validate and split `dataset` and return the objective that `experiment` defines on it."""
    get_value, row_count, model = experiment.get_value, len(dataset), experiment.model
    _check_size(experiment, dataset)
    has_classes = is_classification(experiment, dataset)
    points = np.column_stack([dataset.features, dataset.y])
    _check_points(experiment, dataset, points, is_split=False)
    train, test, row_numbers = points, points[:0], np.arange(row_count)
    if (test_mask := get_test_mask(experiment, row_count)).any():
        train, test, row_numbers = points[~test_mask], points[test_mask], row_numbers[~test_mask]
        _check_points(experiment, dataset, train, is_split=True)
    return model.objective_type(
        model,
        LOG_LOSS if has_classes else LOSSES[get_value("loss")],
        train,
        test,
        row_numbers,
        experiment.get_selected_value("scale"),
        get_value("delta"),
        get_value("l1"),
        get_value("l2"),
        dataset.feature_names,
        dataset.classes if has_classes and dataset.classes else (),
        {option.name: get_value(option.name) for option in model.options},
    )


def _check_size(experiment: Experiment, dataset: Dataset) -> None:
    feature_count = len(dataset.feature_names)
    degree = experiment.get_value("degree")
    model = experiment.model
    if feature_count > 1 and not model.supports_multiple_features:
        hint = " It is a single neuron; for more inputs, use the model mlp." * (model is NEURON)
        raise InputError(
            f"The {model.name} model takes one x column of numbers, not {feature_count:,}.{hint}", "x"
        )
    column_count, option = count_terms(feature_count, degree), "degree" if degree > 1 else "x"
    subject = (
        f"Degree {degree} of {format_count(feature_count, 'feature')} makes" if degree > 1 else "The data has"
    )
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{subject} {format_count(column_count, 'column')}, and the limit is {MAX_COLUMNS:,}.", option
        )
    if column_count * len(dataset) > MAX_ELEMENTS:
        size_text = f"{format_count(column_count, 'column')} of {format_count(len(dataset), 'row')}"
        raise InputError(f"{subject} {size_text}, and the limit is {MAX_ELEMENTS:,} numbers.", option)


def _check_points(experiment: Experiment, dataset: Dataset, points: Floats, is_split: bool) -> None:
    source_text = "the holdout leaves" if is_split else "the data has"

    def make_error(message: str, option: str | None) -> TooFewPointsError:
        return TooFewPointsError(message, dataset, "holdout" if is_split else option)

    if len(points) < 2:
        raise make_error(
            f"A fit needs at least two points, and {source_text} {format_count(len(points), 'row')}.", None
        )
    lows, highs = compute_column_ranges(points)
    for index, name in enumerate((*dataset.feature_names, dataset.y_name)):
        if (
            max(-lows[index], highs[index]) > MAX_MAGNITUDE
            or 0 < highs[index] - lows[index] < 1 / MAX_MAGNITUDE
        ):
            option = "x" if index < len(dataset.feature_names) else "y"
            raise InputError(
                f"{name} has values above 1e100 or a range below 1e-100; change its units.", option
            )
    if np.all(lows[:-1] == highs[:-1]) and (experiment.get_value("intercept") or not lows[:-1].any()):
        subject = (
            f"{dataset.x_name} is constant ({format_number(lows[0], 6)})"
            if len(lows) == 2
            else "Every x is constant"
        )
        raise make_error(f"{subject} in all the rows that {source_text}, so the slope is undetermined.", "x")
    if not is_classification(experiment, dataset):
        return
    if lows[-1] == highs[-1]:
        constant_text = f"{dataset.y_name} is constant ({format_number(lows[-1], 6)})"
        raise make_error(
            f"{constant_text} in all the rows that {source_text}, so there is only one class.", "y"
        )
    counts = np.bincount(points[:, -1].astype(int), minlength=len(dataset.classes or ()))
    if dataset.classes and not counts.all():
        missing_class = dataset.classes[counts.argmin()]
        raise make_error(
            f"None of the rows that {source_text} is of the class {missing_class}, so it cannot be learnt.",
            "y",
        )


def compute_column_ranges(rows: Floats) -> tuple[Floats, Floats]:
    """Return the minimum and the maximum of each column of `rows`.

    NumPy reductions over short rows are slow, so blocks of rows are first reshaped into long ones.
    """
    width, aligned_rows = rows.shape[1], len(rows) - len(rows) % REDUCTION_BLOCK_ROWS
    blocks = rows[:aligned_rows].reshape(-1, REDUCTION_BLOCK_ROWS * width)
    extrema = (
        [blocks.min(axis=0).reshape(-1, width), blocks.max(axis=0).reshape(-1, width)] if aligned_rows else []
    )
    candidates = np.concatenate([*extrema, rows[aligned_rows:]])
    return candidates.min(axis=0), candidates.max(axis=0)
