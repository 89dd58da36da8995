"""Prediction for a typed input row, using the model at the playhead."""

import re

import numpy as np
from PySide6.QtWidgets import QWidget

from gdviz.data.dataset import Dataset, XColumn
from gdviz.data.features import build_feature_matrix
from gdviz.data.from_arrays import parse_epoch_day
from gdviz.gui.widgets.basic import Readout, make_hbox, make_label, set_description
from gdviz.gui.widgets.fields import TextField
from gdviz.gui.widgets.number_parser import normalize_number_text
from gdviz.gui.widgets.readouts import NUMBER_WIDTH_TEMPLATE, format_readout_number, shorten_name
from gdviz.objectives.capabilities import Predictor
from gdviz.plots.scene.names import format_column_title
from gdviz.utils.arrays import Floats
from gdviz.utils.errors import InputError
from gdviz.utils.formatting import format_count
from gdviz.utils.option_types import parse_number, split_numbers

MIN_WIDTH, MAX_WIDTH, PADDING = 96, 200, 20


class PredictionWidget(QWidget):
    """A field for feature values and a readout of the model's prediction for them."""

    def __init__(self) -> None:
        super().__init__()
        self.input_field = TextField()
        self.prediction_readout = Readout("Prediction", f"→ {NUMBER_WIDTH_TEMPLATE}")
        self.input_field.textChanged.connect(self._parse_input)
        self.setLayout(
            make_hbox(make_label("predict at", "muted"), self.input_field, self.prediction_readout)
        )
        self._dataset: Dataset | None = None
        self._model: tuple[Predictor, Floats] | None = None
        self._row: Floats | str = ""  # parsed features, or an error message

    def show_data(self, dataset: Dataset) -> None:
        """Configure the input field for the x columns of `dataset`."""
        if dataset is self._dataset:
            return
        columns = dataset.x_columns
        has_new_columns = self._dataset is not None and columns != self._dataset.x_columns
        self._dataset, self._model = dataset, None
        if has_new_columns:
            self.input_field.clear()  # the previous values were in other units
        names = ", ".join(map(_get_placeholder, columns))
        set_description(
            self.input_field,
            "Predict at",
            f"Type a value of {names} to see what the model at the playhead predicts.",
        )
        hint = names if len(columns) > 1 else _get_placeholder(columns[0]) if columns[0].is_date else "x"
        width = self.input_field.fontMetrics().horizontalAdvance(hint) + PADDING
        self.input_field.setPlaceholderText(
            hint if width <= MAX_WIDTH else format_count(len(columns), "value")
        )
        self.input_field.setFixedWidth(min(max(width, MIN_WIDTH), MAX_WIDTH))
        self.input_field.accepts_spaces = len(columns) > 1 or bool(columns[0].labels)
        self._parse_input()

    def show_model(self, dataset: Dataset, predictor: Predictor, point: Floats | None) -> None:
        """Show the prediction of `predictor` at `point`; `point` is None until the metrics are ready."""
        self.show_data(dataset)  # playback is notified of a new scene before the playback bar is
        self._model = None if point is None else (predictor, point)
        self._show_prediction()

    def _parse_input(self) -> None:
        text = self.input_field.text().strip()
        columns = self._dataset.x_columns if self._dataset is not None else ()
        try:
            self._row = _parse_row(text, columns) if text and columns else ""
        except InputError as error:
            self._row = str(error)
        classes = self._dataset.classes if self._dataset is not None else None
        width_template = max(
            (f"p({shorten_name(name)}) 0.000" for name in classes or ()),
            key=len,
            default=NUMBER_WIDTH_TEMPLATE,
        )
        self.prediction_readout.reserve_width(f"→ {max(width_template, NUMBER_WIDTH_TEMPLATE, key=len)}")
        self.prediction_readout.setMinimumWidth(self.prediction_readout.sizeHint().width() if text else 0)
        self._show_prediction()

    def _show_prediction(self) -> None:
        if isinstance(self._row, str) or self._model is None:
            self.prediction_readout.show_text(self._row if isinstance(self._row, str) else "")
            return
        predictor, point = self._model
        prediction = predictor.predict_values(point, self._row)[0]
        if not predictor.class_count:
            self.prediction_readout.show_text(f"→ {format_readout_number(prediction)}")
            return
        class_index = int(np.argmax(prediction)) if predictor.class_count > 2 else 1
        self.prediction_readout.show_text(
            f"→ p({shorten_name(predictor.class_names[class_index])}) {np.max(prediction):.3f}"
        )


def _get_placeholder(column: XColumn) -> str:
    return "Y-M-D" if column.is_date else shorten_name(format_column_title(column.name))


def _parse_row(text: str, columns: tuple[XColumn, ...]) -> Floats:
    if len(columns) == 1:
        cells = [text]
    elif any(column.labels for column in columns):  # a label may contain spaces
        cells = re.split(";" if ";" in text else ",", text)
    else:
        cells = split_numbers(text)
    if len(cells) != len(columns):
        raise InputError(f"{format_count(len(columns), 'value')}?")
    values = [
        np.array([_parse_cell(cell.strip(), column)]) for cell, column in zip(cells, columns, strict=True)
    ]
    return build_feature_matrix(columns, values)


def _parse_cell(cell: str, column: XColumn) -> float:
    try:
        if column.labels:
            return [name.casefold() for name in column.labels].index(cell.casefold())
        value = parse_epoch_day(cell) if column.is_date else parse_number(normalize_number_text(cell))
    except ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise InputError("a label?" if column.labels else "Y-M-D?" if column.is_date else "a number?")
    return value
