"""Readouts of the selected run's parameters and metrics at the playhead."""

import numpy as np
from PySide6.QtWidgets import QWidget

from gdviz.experiment.runs.run import Run
from gdviz.gui.widgets.basic import Readout, collapse_whitespace, make_hbox, make_label, set_description
from gdviz.models.common.capabilities import LinearTerms, Supervised
from gdviz.objectives.capabilities import Predictor
from gdviz.plots.drawing.scales import format_to_width
from gdviz.plots.fit.chart import format_percent, format_r_squared
from gdviz.plots.scene.snapshot import StepMetrics

SIGNIFICANT_DIGITS, MAX_CHARACTERS = 6, 10
NUMBER_WIDTH_TEMPLATE = "0" * MAX_CHARACTERS
SCORE_WIDTH_TEMPLATES = {"accuracy": "100.0 %", "R²": "−0.00e000"}
MAX_PARAMETERS = 4  # larger models show their parameters only in the weights plot
MAX_NAME_LENGTH = 16
PARAMETER_KEYS = tuple(f"parameter {index + 1}" for index in range(MAX_PARAMETERS))
READOUT_KEYS = (*PARAMETER_KEYS, "train", "test", "train score", "test score")


class LabeledReadout(QWidget):
    """A label and a readout of its value."""

    def __init__(self) -> None:
        super().__init__()
        self.name_label, self.readout = make_label(role="muted"), Readout("", NUMBER_WIDTH_TEMPLATE)
        self.setLayout(make_hbox(self.name_label, self.readout))

    def show_name(self, name: str, description: str) -> None:
        """Set the label to `name` and the tooltip to `description`; an empty `name` hides the widget."""
        self.setVisible(bool(name))
        self.readout.reserve_width(SCORE_WIDTH_TEMPLATES.get(name.rpartition(" ")[2], NUMBER_WIDTH_TEMPLATE))
        self.name_label.setText(shorten_name(name))
        set_description(self.readout, description or name, "")
        set_description(self, name, description)


def get_readout_names(run: Run) -> dict[str, str]:
    """Return the label of each readout that applies to `run`, keyed by `READOUT_KEYS`."""
    objective = run.objective
    has_many_features = isinstance(objective, Predictor) and len(objective.feature_names) > 1
    is_polynomial = isinstance(objective, LinearTerms) and objective.degree > 1
    # A number labeled with a column name could be mistaken for a value of that column.
    display_names = objective.symbols if has_many_features or is_polynomial else objective.parameter_names
    names = (
        dict(zip(PARAMETER_KEYS, display_names, strict=False))
        if objective.parameter_count <= MAX_PARAMETERS
        else {}
    )
    if not isinstance(objective, Supervised):
        return names | {"train": "loss"}
    score = "accuracy" if objective.class_count else "R²"
    if len(objective.test):
        scores = {"train score": f"train {score}", "test score": f"test {score}"}
        return names | {"train": "train loss", "test": "test loss"} | scores
    names["train"] = "train loss"
    # The quality of a straight-line fit is visible in the plot, so its score is omitted.
    if not (isinstance(objective, LinearTerms) and objective.is_straight_line):
        names["train score"] = score
    return names


def format_readouts(run: Run, metrics: StepMetrics) -> dict[str, str]:
    """Return the text of each readout for `run` at `metrics`, keyed by `READOUT_KEYS`."""
    objective = run.objective
    texts: dict[str, str] = {}
    if objective.parameter_count <= MAX_PARAMETERS:
        # The round trip through the optimizer's space would turn a start of 0 into 1e-17.
        params = objective.transform.to_data(metrics.point) if metrics.step else np.array(run.config.start)
        texts |= dict(zip(PARAMETER_KEYS, map(format_readout_number, params.tolist()), strict=False))
    for key, loss in (("train", metrics.train_loss), ("test", metrics.test_loss)):
        texts[key] = "" if loss is None else format_readout_number(loss)
    is_accuracy = isinstance(objective, Predictor) and objective.class_count
    for key, score in (("train score", metrics.train_score), ("test score", metrics.test_score)):
        texts[key] = (
            "–" if score is None else format_percent(score) if is_accuracy else format_r_squared(score)
        )
    return texts


def format_readout_number(value: float) -> str:
    """Format `value` with at most `SIGNIFICANT_DIGITS` digits in `MAX_CHARACTERS` characters."""
    return format_to_width(value, MAX_CHARACTERS, SIGNIFICANT_DIGITS)


def shorten_name(name: str) -> str:
    """Elide `name` in the middle to `MAX_NAME_LENGTH`; long names often differ only at the end."""
    name = collapse_whitespace(name)
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 6]}…{name[-5:]}"
