"""Built-in sources, as listed in the menus and the source picker."""

from functools import cache
from typing import Any

import numpy as np

from gdviz.data.dataset import Dataset
from gdviz.data.synthetic.base import SyntheticDataset
from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.experiment import Experiment
from gdviz.gui.widgets.basic import GroupHeading
from gdviz.objectives.formula.objective import LANDSCAPES

Source = tuple[str, str]  # (option name, value)
DRAWING_SOURCE: Source = ("drawing", "")
CLASS_DRAWING_SOURCE: Source = ("drawing", "classes")
FORMULA_SOURCE: Source = ("formula", "sin(x)*cos(y) + x^2/10")
USER_SOURCE: Source = ("user", "")  # the user's table, points or Python objective
LINEAR_GROUP, CUSTOM_GROUP = "Linear regression", "Your own"


@cache
def get_source_groups() -> dict[str, dict[Source, str]]:
    """Return the label of each built-in source, grouped by heading."""
    groups: dict[str, dict[Source, str]] = {LINEAR_GROUP: {}, "Curves and features": {}, "Classes": {}}
    for name, sample in SAMPLES.items():
        groups.setdefault(_get_group_name(sample), {})["sample", name] = sample.label
    landscapes = {("landscape", name): landscape.label for name, landscape in LANDSCAPES.items()}
    return groups | {
        "Landscapes": landscapes,
        CUSTOM_GROUP: {
            FORMULA_SOURCE: "Your formula",
            DRAWING_SOURCE: "Empty, to draw on",
            CLASS_DRAWING_SOURCE: "Empty, for classes",
        },
    }


def _get_group_name(sample: SyntheticDataset) -> str:
    if "layers" in sample.defaults:
        return "Neural networks"
    if sample.classes:
        return "Classes"
    is_line = len(sample.column_names) == 2 and not sample.defaults.keys() & {"model", "degree"}
    return LINEAR_GROUP if is_line else "Curves and features"


def get_source_choices(experiment: Experiment) -> dict[Any, str]:
    """Return the source picker's choices: the user's source if `experiment` has one, then every group."""
    choices: dict[Any, str] = {}
    if experiment.objective is not None:
        choices[USER_SOURCE] = "Your objective"
    elif get_source(experiment) == USER_SOURCE:
        choices[USER_SOURCE] = experiment.table.name if experiment.table else "Your data"
    for heading, group in get_source_groups().items():
        choices[GroupHeading(heading)] = heading
        choices |= group
    return choices


def get_source(experiment: Experiment) -> Source:
    """Return the picker entry for the source of `experiment`."""
    if experiment.sample:
        return "sample", experiment.sample
    if "landscape" in experiment.shared_options:
        return "landscape", experiment.shared_options["landscape"]
    return FORMULA_SOURCE if "formula" in experiment.shared_options else USER_SOURCE


def with_source(experiment: Experiment, source: Source) -> Experiment:
    """Return `experiment` switched to the picker entry `source`."""
    if source == DRAWING_SOURCE:
        empty_experiment = experiment.with_source(Dataset.from_points(np.empty(0), np.empty(0)))
        # Unscaled, so that each point's effect on the loss surface is visible.
        return empty_experiment.with_options({"scale": "none", "holdout": None})
    if source == CLASS_DRAWING_SOURCE:
        empty_experiment = experiment.with_source(
            Dataset(np.empty((0, 2)), np.empty(0), ("x₁", "x₂"), "class", classes=("A", "B"))
        )
        model = experiment.model.name if experiment.model.supports_log_loss else "logistic"
        return empty_experiment.with_options({"model": model, "holdout": None, "loss": None})
    if source in (USER_SOURCE, get_source(experiment)):
        return experiment
    return experiment.with_options(dict([source]))
