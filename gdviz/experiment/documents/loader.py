"""Creation of a document from a path and options, for the command line and the Open dialog."""

from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from gdviz.data.dataset import Dataset
from gdviz.data.formats.errors import check_is_file, prefix_read_errors
from gdviz.experiment.column_options import COLUMN_OPTION_NAMES, ENCODING
from gdviz.experiment.datasets import load_dataset
from gdviz.experiment.documents.document import Document
from gdviz.experiment.documents.file_format import is_experiment_file, load_document
from gdviz.experiment.experiment import Experiment, Options, create_experiment, omit_keys
from gdviz.experiment.options import OPTIONS, SETTINGS
from gdviz.utils.errors import InputError

if TYPE_CHECKING:
    from gdviz.data.table import Table

ALL_OPTIONS = OPTIONS | SETTINGS
DISAMBIGUATION_OPTIONS = ("decimal", "dates")  # options that resolve ambiguous cell formats


def is_lesson(path: Path) -> bool:
    """Return whether `path` has the .toml suffix of a lesson, ignoring case."""
    return path.suffix.lower() == ".toml"


def open_document(
    path: Path | None,
    options: Options = MappingProxyType({}),
    sheet: str | None = None,
) -> Document:
    """Return a document for a table, a saved experiment or `options` alone.

    Parameters
    ----------
    path : Path or None
        A table or .gdviz file. If None, `options` name the source.
    options : Options
        Override those of a saved experiment; per-run options apply to the selected run.
    sheet : str, optional
        Worksheet to read from a workbook.

    Raises
    ------
    InputError
        If an option is invalid, or `path` is unreadable or a lesson.
    """
    check_open_arguments(path, options, sheet)
    if path is None:
        return Document(create_experiment(None, options))
    if is_lesson(path):
        raise InputError(f"{path.name} is a lesson, not a table. To open it, type: gdviz {path.name}")
    if is_experiment_file(path):
        document = load_document(path)
        # Otherwise the model's default sample would replace it.
        if document.experiment.sample and "model" in options:
            shared_options = {**document.experiment.shared_options, "sample": document.experiment.sample}
            document = replace(
                document, experiment=replace(document.experiment, shared_options=shared_options)
            )
        return replace(document, experiment=document.experiment.with_options(options, document.view.selected))
    from gdviz.data.reader import read_table

    encoding = None if options.get("encoding") is None else ENCODING.parse(options["encoding"])
    table = read_table(path, sheet, encoding, decimal_commas=options.get("decimal") == "comma")
    return Document(infer_experiment(table, options))


def parse_pasted_document(text: str) -> Document:
    """Return a document for the table in the pasted `text`."""
    from gdviz.data.reader import parse_table

    return Document(infer_experiment(parse_table(text), {}))


def infer_experiment(table: Table, options: Options) -> Experiment:
    """Create an experiment on `table` with `options`.

    If `options` name no column, model or loss, a table of features and a label column defaults to logistic
    regression.
    """
    explicit_options = {name: value for name, value in options.items() if value is not None}
    if (
        not explicit_options.keys() & {"x", "y", "model", "loss"}
        and (columns := table.infer_classification_options()) is not None
    ):
        column_options = {
            name: value for name, value in explicit_options.items() if name in COLUMN_OPTION_NAMES
        }
        inferred_options = {**columns, "model": "logistic"}
        if _is_inference_valid(create_experiment(table, column_options | inferred_options)):
            explicit_options |= inferred_options
    return create_experiment(table, explicit_options)


def _is_inference_valid(experiment: Experiment) -> bool:
    """Return whether the label column, inferred from a sample of rows, is valid for all rows."""
    try:
        load_dataset(experiment)
    except InputError as error:
        return error.option in DISAMBIGUATION_OPTIONS
    return True


def check_open_arguments(path: Path | None, options: Options, sheet: str | None) -> None:
    """Validate the arguments of `open_document` as far as possible without reading the file.

    Parameters
    ----------
    path, options, sheet
        As in `open_document`.

    Raises
    ------
    InputError
        If an option is invalid, `sheet` does not apply or `path` is not a file.
    """
    for name, value in options.items():
        if name in ALL_OPTIONS and value is not None:
            ALL_OPTIONS[name].parse(value)
    if sheet is not None and (path is None or is_experiment_file(path)):
        raise InputError("sheet applies to a workbook, and none was given.", "sheet")
    if path is None:
        create_experiment(None, options)
        return
    if not is_experiment_file(path):
        create_experiment(
            Dataset.from_points(np.empty(0), np.empty(0)), omit_keys(options, COLUMN_OPTION_NAMES)
        )
    with prefix_read_errors(str(path)):
        check_is_file(path)
