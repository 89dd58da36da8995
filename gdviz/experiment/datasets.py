"""Loading and splitting of an experiment's dataset."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdviz.data.dataset import Dataset
from gdviz.data.features import encode_classes
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.column_options import CELL_OPTIONS
from gdviz.experiment.experiment import Experiment, Options
from gdviz.experiment.options import OPTIONS
from gdviz.jit.prng import SPLIT_STREAM, generate_permutation
from gdviz.models.registry import MODELS


def requires_labels(options: Options) -> bool | None:
    """Return whether `options` require y to hold class labels.

    Parameters
    ----------
    options : Options
        Only "model" and "loss" are read.

    Returns
    -------
    bool or None
        None if the data decides: y then holds labels only if it is text or has two distinct values.
    """
    model, loss = (
        None if options.get(name) is None else OPTIONS[name].parse(options[name])
        for name in ("model", "loss")
    )
    if model == "mlp" and loss is None:
        return None
    return loss == "log" or (model is not None and MODELS[model].is_classifier)


def is_classification(experiment: Experiment, dataset: Dataset) -> bool:
    """Return whether `experiment` fits its `dataset` with the cross-entropy loss."""
    needs_labels = _requires_labels(experiment)
    return dataset.classes is not None if needs_labels is None else needs_labels


def make_data_key(experiment: Experiment) -> tuple[Any, ...]:
    """Return a cache key of the values that determine the dataset of `experiment`."""
    names = (
        ("sample", "rows", "noise", "seed") if experiment.sample else [option.name for option in CELL_OPTIONS]
    )
    base_experiment = replace(experiment, run_configs=Experiment().run_configs)
    key = (
        experiment.source,
        experiment.has_data,
        _requires_labels(base_experiment),
        *map(base_experiment.get_value, names),
    )
    if experiment.table is None or base_experiment.get_value("x") is not None:
        return key
    # The default x depends on the model and is selected using the training rows.
    split_names = ("holdout", "split", "seed") if base_experiment.get_value("holdout") else ()
    return *key, experiment.model.supports_log_loss, *map(base_experiment.get_value, split_names)


def get_test_mask(experiment: Experiment, row_count: int) -> NDArray[np.bool_]:
    """Return a boolean mask of shape (`row_count`,) of the rows that `holdout` reserves for testing."""
    is_test = np.zeros(row_count, bool)
    if test_count := round(experiment.get_value("holdout") * row_count):
        if experiment.get_value("split") == "tail":
            is_test[-test_count:] = True
        else:
            seed = experiment.shared_options.get("seed", 0)
            is_test[generate_permutation(row_count, seed, SPLIT_STREAM)[:test_count]] = True
    return is_test


def load_dataset(experiment: Experiment) -> Dataset | None:
    """Generate or load the dataset of `experiment`, encoding class labels if required.

    Parameters
    ----------
    experiment : Experiment
        Provides the sample or source, and the column options.

    Returns
    -------
    Dataset or None
        None for a landscape or a formula.
    """
    source, get_value = experiment.source, experiment.get_value
    if experiment.sample:
        source = SAMPLES[experiment.sample].generate_dataset(
            get_value("rows"), get_value("noise"), experiment.shared_options.get("seed", 0)
        )
    if source is None:
        return None
    needs_labels = _requires_labels(experiment)
    if isinstance(source, Dataset):
        return encode_classes(source, needs_labels)
    return source.to_dataset(
        **{option.name: get_value(option.name) for option in CELL_OPTIONS},
        needs_labels=needs_labels,
        multivariate=experiment.model.supports_log_loss,
        get_test_mask=partial(get_test_mask, experiment),
    )


def _requires_labels(experiment: Experiment) -> bool | None:
    return requires_labels(
        {"model": experiment.get_value("model"), "loss": experiment.shared_options.get("loss")}
    )
