"""The displayed state of each option's control, and the option changes that a selection causes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gdviz.data.synthetic.registry import SAMPLES
from gdviz.experiment.experiment import Experiment, Options
from gdviz.gui.state.workspace import Workspace
from gdviz.models.common.capabilities import Supervised
from gdviz.models.registry import MODELS
from gdviz.objectives.base import BaseObjective
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.plots.scene.names import format_column_title
from gdviz.utils.formatting import format_number
from gdviz.utils.option_types import AUTO, Choice, Option

TEST_FRACTIONS = (0.0, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5)
POLYNOMIAL = "polynomial"  # a linear model with degree > 1, listed separately for discoverability
DEFAULT_POLYNOMIAL_DEGREE = 3
MAX_START_VALUES = 3  # more would not fit in the field
STEPS_HELP = (
    "The number of steps; auto runs until convergence, or for a fixed count if the gradient is noisy."
)
# Keyed by canonical Python codec name, as `ENCODING.parse` returns it.
ENCODINGS = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Western",
    "mac-roman": "Western (Mac)",
    "cp850": "Western (DOS)",
    "cp1250": "Central European",
    "cp1257": "Baltic",
    "cp1251": "Cyrillic",
    "koi8-r": "Cyrillic (KOI8)",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp874": "Thai",
    "cp1258": "Vietnamese",
    "cp932": "Japanese",
    "euc_jp": "Japanese (EUC)",
    "gb18030": "Chinese (GB)",
    "cp950": "Chinese (Big5)",
    "cp949": "Korean",
}


@dataclass(frozen=True)
class OptionState:
    """The declaration, value and choices that an option's control displays."""

    option: Option
    value: Any
    choices: Mapping[Any, str] = field(default_factory=dict)
    resolved_text: str = ""  # the resolved value of an automatic option


def get_option_state(workspace: Workspace, name: str) -> OptionState:
    """Return the display state of option `name` for the selected run of `workspace`."""
    option = workspace.experiment.get_option(name, workspace.view.selected)
    base_state = OptionState(
        option, workspace.get_value(name), option.labels if isinstance(option, Choice) else {}
    )
    return RESOLVERS[name](workspace, base_state) if name in RESOLVERS else base_state


def get_option_changes(experiment: Experiment, name: str, value: Any) -> Options:
    """Return the option changes for selecting `value` in the control of option `name`."""
    if name == "model" and value == POLYNOMIAL:
        degree = experiment.get_value("degree")
        return {"model": "line", "degree": degree if degree > 1 else DEFAULT_POLYNOMIAL_DEGREE}
    if name == "model" and value == "line" and experiment.get_value("degree") > 1:
        return {"model": "line", "degree": 1}
    return {name: value}


def get_current_objective(workspace: Workspace) -> BaseObjective | None:
    """Return the objective of `workspace.current_series`, or None."""
    return workspace.current_series.run.objective if workspace.current_series else None


def _resolve_columns(workspace: Workspace, state: OptionState) -> OptionState:
    """Return `state` with the table's columns as choices; the value for x is a tuple of names.

    Positions, lists and defaults resolve to names only once the table has been read.
    """
    table, scene, value = workspace.experiment.table, workspace.scene, state.value
    dataset = scene.dataset if scene and workspace.shows_current_project else None
    names = table.columns if table else ()
    if state.option.name == "y":
        value = value if value in names or dataset is None else dataset.y_name
    else:
        used_names = tuple(column.name for column in dataset.x_columns) if dataset is not None else ()
        names = tuple(dict.fromkeys(names + used_names))  # a single column is fitted against the row number
        value = value if isinstance(value, tuple) else (value,)
        value = value if set(value) <= set(names) else used_names
    return replace(state, value=value, choices={name: format_column_title(name) for name in names})


def _resolve_encoding(workspace: Workspace, state: OptionState) -> OptionState:
    table = workspace.experiment.table
    auto_label = f"Guess: {table.guessed_encoding}" if table and table.guessed_encoding else "Automatic"
    custom_choice = {state.value: state.value} if state.value and state.value not in ENCODINGS else {}
    return replace(state, choices={None: auto_label, **custom_choice, **ENCODINGS})


def _resolve_holdout(workspace: Workspace, state: OptionState) -> OptionState:
    fractions = sorted({*TEST_FRACTIONS, state.value})
    return replace(
        state,
        choices={
            fraction: f"{format_number(100 * fraction)} %" if fraction else "None" for fraction in fractions
        },
    )


def _resolve_scale(workspace: Workspace, state: OptionState) -> OptionState:
    objective = get_current_objective(workspace)
    resolved_scale = objective.scale if isinstance(objective, Supervised) else None
    return replace(
        state, value=workspace.experiment.get_selected_value("scale") or resolved_scale or state.value
    )


def _resolve_model(workspace: Workspace, state: OptionState) -> OptionState:
    choices = {"line": MODELS["line"].label, POLYNOMIAL: "Polynomial", **state.choices}
    is_polynomial = state.value == "line" and workspace.get_value("degree") > 1
    return replace(state, value=POLYNOMIAL if is_polynomial else state.value, choices=choices)


def _resolve_loss(workspace: Workspace, state: OptionState) -> OptionState:
    experiment, scene = workspace.experiment, workspace.scene
    choices = {
        name: text
        for name, text in state.choices.items()
        if name != "log" or experiment.model.supports_log_loss
    }
    # Decide from the data; the displayed run may belong to a previous model.
    if experiment.sample:
        has_classes = bool(SAMPLES[experiment.sample].classes)
    else:
        has_classes = bool(
            workspace.shows_current_project and scene and scene.dataset and scene.dataset.classes
        )
    is_classification = has_classes and "log" in choices
    return replace(
        state,
        value=experiment.get_selected_value("loss") or ("log" if is_classification else state.value),
        choices=choices,
    )


def _resolve_start(workspace: Workspace, state: OptionState) -> OptionState:
    start = workspace.current_series.run.config.start if workspace.current_series else ()
    return replace(
        state,
        resolved_text=", ".join(map(format_number, start)) if 0 < len(start) <= MAX_START_VALUES else AUTO,
    )


def _resolve_lr(workspace: Workspace, state: OptionState) -> OptionState:
    series = workspace.current_series
    return (
        replace(state, resolved_text=format_number(series.run.config.lr))
        if series and state.value == AUTO
        else state
    )


def _resolve_epochs(workspace: Workspace, state: OptionState) -> OptionState:
    if not workspace.experiment.has_data:  # without data, an epoch is one step
        state = replace(state, option=replace(state.option, label="Steps", help=STEPS_HELP))
    run = workspace.current_series.run if workspace.current_series else None
    if run and run.stop_reason and state.value == AUTO:
        return replace(state, resolved_text=f"{-(-run.steps // run.batches.steps_per_epoch):,}")
    return state


def _make_help_resolver(registry: Mapping[str, Any]) -> Callable[[Workspace, OptionState], OptionState]:
    return lambda _, state: replace(state, option=replace(state.option, help=registry[state.value].help))


RESOLVERS: dict[str, Callable[[Workspace, OptionState], OptionState]] = {
    "x": _resolve_columns,
    "y": _resolve_columns,
    "encoding": _resolve_encoding,
    "holdout": _resolve_holdout,
    "scale": _resolve_scale,
    "model": _resolve_model,
    "loss": _resolve_loss,
    "start": _resolve_start,
    "lr": _resolve_lr,
    "epochs": _resolve_epochs,
    "optimizer": _make_help_resolver(OPTIMIZERS),
    "schedule": _make_help_resolver(SCHEDULES),
    "formula": lambda _, state: replace(state, option=replace(state.option, label="Formula")),
}
