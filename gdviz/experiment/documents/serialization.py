"""Conversion of experiments, views and datasets to and from the JSON schema of .gdviz files and lessons."""

import base64
import reprlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gdviz.data.cells.labels import MAX_CLASSES
from gdviz.data.dataset import Dataset, XColumn
from gdviz.experiment.column_options import COLUMN_OPTION_NAMES
from gdviz.experiment.documents.document import VIEW_CHOICES, View
from gdviz.experiment.experiment import Experiment, RunConfig, create_experiment, omit_keys
from gdviz.experiment.options import MAX_RUNS, OPTIONS, PER_RUN_OPTION_NAMES
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError

JsonObject = Mapping[str, Any]

RUN_OVERRIDABLE_OPTIONS = {"start", "seed"}  # shared options that a run may override
MAX_UNPACKED_VALUES = 20_000  # larger data is stored as base64, which is also exact and much faster to read
MAX_NAME_CHARACTERS = 100_000_000  # a column's name is repeated for each of its labels
BLOCK_ROWS = 3 * 2**14
TYPE_NAMES: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "an integer",
}


def make_value_error(key: str, requirement: str, value: object) -> InputError:
    """Return the error for a `value` under `key` that is not `requirement`, with a long value abbreviated."""
    return InputError(f"{key!r} must be {requirement}, got {reprlib.repr(value):.100}.")


def get_typed_value[T](mapping: JsonObject, key: str, default: T) -> T:
    """Return `mapping.get(key, default)`; raise InputError unless its type is that of `default`."""
    value: T = mapping.get(key, default)
    if type(value) is not type(default):
        raise make_value_error(key, TYPE_NAMES[type(default)], value)
    return value


def get_run_mappings(mapping: JsonObject) -> list[JsonObject]:
    """Return the "runs" of `mapping`; raise InputError unless it is a list of 1 to `MAX_RUNS` objects."""
    run_mappings: list[Any] = get_typed_value(mapping, "runs", [{}])
    if not 1 <= len(run_mappings) <= MAX_RUNS or not all(isinstance(run, dict) for run in run_mappings):
        raise make_value_error("runs", f"a list of 1 to {MAX_RUNS} objects", run_mappings)
    return run_mappings


def serialize_experiment(experiment: Experiment) -> dict[str, Any]:
    """Return the options and runs of `experiment` as a dict; see `serialize_dataset` for the data."""
    return {
        "options": omit_keys(experiment.shared_options, COLUMN_OPTION_NAMES),
        "runs": [asdict(run_config) for run_config in experiment.run_configs],
    }


def deserialize_experiment(mapping: JsonObject, source: Dataset | None = None) -> Experiment:
    """Build an experiment from the output of `serialize_experiment`.

    Parameters
    ----------
    mapping : JsonObject
        Every key is optional. A per-run option among the shared "options" applies to all runs.
    source : Dataset, optional
        The experiment's data.

    Raises
    ------
    InputError
        If `mapping` is invalid.
    """
    options: JsonObject = get_typed_value(mapping, "options", {})
    shared_options = omit_keys(options, PER_RUN_OPTION_NAMES)
    inherited_options = omit_keys(options, shared_options)
    base_experiment = create_experiment(source, shared_options)
    run_configs = (
        _parse_run_config(run_mapping, run_index, base_experiment, inherited_options)
        for run_index, run_mapping in enumerate(get_run_mappings(mapping))
    )
    return base_experiment.with_run_configs(tuple(run_configs))


def _parse_run_config(
    run_mapping: JsonObject, run_index: int, base_experiment: Experiment, inherited_options: JsonObject
) -> RunConfig:
    options = {**inherited_options, **get_typed_value(run_mapping, "options", {})}
    parsed_options = (
        base_experiment.with_options(omit_keys(options, RUN_OVERRIDABLE_OPTIONS)).run_configs[0].options
    )
    if invalid_options := omit_keys(options, PER_RUN_OPTION_NAMES | RUN_OVERRIDABLE_OPTIONS):
        raise InputError(f"{next(iter(invalid_options))} is shared by all runs, so one run cannot set it.")
    run_overrides = {
        name: OPTIONS[name].parse(value) for name, value in options.items() if name in RUN_OVERRIDABLE_OPTIONS
    }
    color = get_typed_value(run_mapping, "colour", run_index)
    if not 0 <= color < MAX_RUNS:
        raise make_value_error("colour", f"from 0 to {MAX_RUNS - 1}", color)
    return RunConfig(
        {**parsed_options, **run_overrides},
        get_typed_value(run_mapping, "name", ""),
        color,
        get_typed_value(run_mapping, "visible", True),
    )


def serialize_view(view: View) -> dict[str, Any]:
    """Return the fields of `view` as a JSON-compatible dict."""
    return asdict(view) | {"plane": list(view.plane)}


def deserialize_view(mapping: JsonObject, run_count: int = 1) -> View:
    """Build a view from the output of `serialize_view`.

    Parameters
    ----------
    mapping : JsonObject
        Every key is optional. Unknown keys are ignored, for forward compatibility.
    run_count : int
        Exclusive upper bound of "selected".

    Raises
    ------
    InputError
        If a value has the wrong type or is out of range.
    """
    defaults = serialize_view(View())
    present_keys = (
        key for key in defaults if key in mapping and (mapping[key], defaults[key]) != (None, None)
    )
    type_examples: dict[str, Any] = {
        key: False if default is None else default for key, default in defaults.items()
    }
    view = View(**{key: get_typed_value(mapping, key, type_examples[key]) for key in present_keys})
    if len(view.plane) not in (0, 2) or not all(type(index) is int and index >= 0 for index in view.plane):
        raise make_value_error("plane", "empty, or the indices of two parameters", view.plane)
    for key, choices in VIEW_CHOICES.items():
        if getattr(view, key) not in choices:
            raise make_value_error(key, f"one of {', '.join(choices)}", getattr(view, key))
    if not 0 <= view.selected < run_count:
        raise make_value_error("selected", f"from 0 to {run_count - 1}", view.selected)
    return replace(view, plane=tuple(view.plane))


def serialize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return `dataset` as a JSON-compatible dict, base64-encoded above `MAX_UNPACKED_VALUES` values."""
    as_text = len(dataset) * (len(dataset.feature_names) + 1) <= MAX_UNPACKED_VALUES
    columns, features = dataset.x_columns, [_pack_column(feature, as_text) for feature in dataset.features.T]
    x_fields: dict[str, Any] = {"x_name": columns[0].name, "x_is_date": columns[0].is_date, "x": features[0]}
    if len(columns) > 1 or columns[0].labels:
        x_fields = {
            "x_columns": [{**asdict(x_column), "labels": list(x_column.labels)} for x_column in columns],
            "features": features,
        }
    return {
        **x_fields,
        "y_name": dataset.y_name,
        "classes": list(dataset.classes or ()),
        "y": _pack_column(dataset.y, as_text),
        "skipped": _pack_column(dataset.skipped_rows, len(dataset.skipped_rows) <= MAX_UNPACKED_VALUES),
    }


def deserialize_dataset(mapping: JsonObject) -> Dataset:
    """Build a dataset from `mapping`, the output of `serialize_dataset`; raise InputError if invalid."""
    if "features" not in mapping:  # a single numeric column
        column = {
            "name": get_typed_value(mapping, "x_name", "x"),
            "is_date": get_typed_value(mapping, "x_is_date", False),
        }
        mapping = {**mapping, "x_columns": [column], "features": [get_typed_value(mapping, "x", [])]}
    columns = tuple(map(_parse_x_column, _get_typed_list(mapping, "x_columns", dict)))
    if sum(len(x_column.name) * len(x_column.labels) for x_column in columns) > MAX_NAME_CHARACTERS:
        raise InputError(f"The feature names in 'x_columns' exceed {MAX_NAME_CHARACTERS:,} characters.")
    names = tuple(name for column in columns for name in column.feature_names)
    features = [_unpack_column(feature, "x") for feature in _get_typed_list(mapping, "features", list)]
    y, skipped_rows = (_unpack_column(get_typed_value(mapping, key, []), key) for key in ("y", "skipped"))
    if not names or len(features) != len(names):
        raise InputError(
            f"'features' must hold a list for each of the {len(names):,} features in 'x_columns', "
            f"got {len(features):,}."
        )
    for feature in features:
        if len(feature) != len(y):
            raise InputError(f"'x' has {len(feature):,} values, but 'y' has {len(y):,}.")
    if np.any((skipped_rows < 0) | (skipped_rows > 2**53) | (skipped_rows != np.floor(skipped_rows))):
        raise make_value_error("skipped", "a list of row indices", mapping["skipped"])
    classes = tuple(_get_typed_list(mapping, "classes", str))
    if classes and not (2 <= len(classes) <= MAX_CLASSES and np.isin(y, range(len(classes))).all()):
        raise make_value_error("classes", f"2 to {MAX_CLASSES} labels that 'y' indexes from 0", list(classes))
    y_name, x_is_date = get_typed_value(mapping, "y_name", "y"), columns[0].is_date
    return Dataset(
        np.column_stack(features),
        y,
        names,
        y_name,
        x_is_date,
        classes or None,
        skipped_rows.astype(np.int64),
        columns,
    )


def _parse_x_column(mapping: JsonObject) -> XColumn:
    labels = tuple(_get_typed_list(mapping, "labels", str))
    if len(labels) == 1:
        raise make_value_error("labels", "empty, or two or more labels", list(labels))
    return XColumn(get_typed_value(mapping, "name", "x"), get_typed_value(mapping, "is_date", False), labels)


def _get_typed_list[T](mapping: JsonObject, key: str, item_type: type[T]) -> list[T]:
    items: list[T] = get_typed_value(mapping, key, [])
    for item in items:
        if type(item) is not item_type:
            raise make_value_error(key, f"a list in which each item is {TYPE_NAMES[item_type]}", item)
    return items


def _pack_column(column: np.ndarray, as_text: bool) -> list[Any]:
    if as_text:
        return list(column.tolist())
    blocks = (column[start : start + BLOCK_ROWS] for start in range(0, len(column), BLOCK_ROWS))
    return [base64.b64encode(block.astype("<f8").tobytes()).decode() for block in blocks]


def _unpack_column(items: list[Any], key: str) -> Floats:
    try:
        if all(type(item) in (int, float) for item in items):
            column = np.array(items, float)
        else:
            blocks = [np.frombuffer(base64.b64decode(item, validate=True), "<f8") for item in items]
            column = np.concatenate(blocks, dtype=float)
    except TypeError, ValueError, OverflowError:
        column = np.array([np.nan])
    if not np.isfinite(column).all():
        raise make_value_error(key, "a list of finite numbers", items)
    return column
