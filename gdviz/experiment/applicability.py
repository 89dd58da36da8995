"""Which options have an effect given the others, and why an ineffective one is rejected."""

from typing import TYPE_CHECKING

from gdviz.experiment.column_options import COLUMN_OPTION_NAMES
from gdviz.experiment.options import (
    BATCH_OPTIONS,
    CLIP,
    MODEL_OPTIONS,
    OPTIONS,
    PER_RUN_OPTION_NAMES,
    SETTINGS,
)
from gdviz.models.common.losses import L1, L2, LOSSES
from gdviz.models.curves import NEURON
from gdviz.models.mlp.options import NETWORK_OPTIONS
from gdviz.models.registry import MODELS
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.bugs.registry import BUGS
from gdviz.utils.option_types import Number

if TYPE_CHECKING:
    from gdviz.experiment.experiment import Experiment

# An external path fixes the steps, so the options that control them have no effect.
PATH_OVERRIDDEN_OPTIONS = PER_RUN_OPTION_NAMES - {option.name for option in BATCH_OPTIONS}


def get_run_settings(experiment: Experiment, run_index: int) -> tuple[Number, ...]:
    """Return the settings of the optimizer, schedule, bug and objective of run `run_index`."""
    settings = [
        *OPTIMIZERS[experiment.get_value("optimizer", run_index)].settings,
        *SCHEDULES[experiment.get_value("schedule", run_index)].settings,
        CLIP,
    ]
    if bug := BUGS.get(experiment.get_value("mistake", run_index)):
        settings += bug.settings
    if "landscape" in experiment.shared_options:
        settings += LANDSCAPES[experiment.shared_options["landscape"]].settings
    if experiment.has_data and not experiment.model.is_classifier:
        settings += LOSSES[experiment.get_value("loss")].settings
    if experiment.has_data and experiment.model.has_penalties:
        settings += L1, L2
    return tuple(settings)


def has_effect(experiment: Experiment, name: str, run_index: int) -> bool:
    """Return whether the option `name` affects run `run_index` of `experiment`."""
    has_data, has_path = experiment.has_data, bool(experiment.get_value("path", run_index))
    if name == "path":
        return has_path
    if has_path and name in PATH_OVERRIDDEN_OPTIONS:
        return False
    if name in SETTINGS:
        return any(setting.name == name for setting in get_run_settings(experiment, run_index))
    if name in COLUMN_OPTION_NAMES:
        return experiment.table is not None
    if name in MODEL_OPTIONS:
        return has_data and MODEL_OPTIONS[name] in experiment.model.options
    method = experiment.get_value("method", run_index)
    has_samples = has_data or bool(experiment.objective and experiment.objective.sample_count)
    conditions = {
        **dict.fromkeys(("model", "holdout"), has_data),
        "scale": has_data and experiment.model.supports_scaling,
        "method": has_samples,
        "lr": not OPTIMIZERS[experiment.get_value("optimizer", run_index)].has_line_search,
        "formula": "formula" in experiment.shared_options,
        "rows": experiment.sample is not None,
        "noise": experiment.source is None and experiment.objective is None,
        "loss": has_data and not experiment.model.is_classifier,
        "split": has_data and experiment.get_value("holdout") > 0,
        "batch_size": has_samples and method == "minibatch",
        "order": has_samples and method != "batch",
    }
    return bool(conditions.get(name, True))


def get_rejection_reason(experiment: Experiment, name: str, run_index: int) -> str | None:
    """Return why the explicitly set option `name` is invalid, or None.

    The text completes a sentence that starts with `name`.
    """
    value, model = experiment.get_value(name, run_index), experiment.model
    setting_names = [setting.name for setting in get_run_settings(experiment, run_index)]
    if name in SETTINGS and name not in setting_names:
        optimizer = experiment.get_value("optimizer", run_index)
        schedule = experiment.get_value("schedule", run_index)
        owner_text = f"{optimizer} optimizer, {schedule} schedule"
        return f"is not a setting of this run ({owner_text}). Its settings are: {', '.join(setting_names)}"
    if name in COLUMN_OPTION_NAMES and experiment.table is None:
        return "applies to the columns of a table, and no table was given"
    if name in ("rows", "noise") and not has_effect(experiment, name, run_index):
        return "applies to generated samples, and none is in use"
    if name == "loss" and value not in ("mse", "log") and model.is_classifier:
        return f"cannot be {value} for the logistic model, which uses the mean cross-entropy (log)"
    if name == "loss" and value == "log" and not model.supports_log_loss:
        return f"can be log only for a classifier (logistic or mlp), got the model {model.name}"
    if model is NEURON and OPTIONS.get(name) in NETWORK_OPTIONS:
        return "does not apply to the model network, a single neuron. For hidden layers, use the model mlp"
    if (
        name in MODEL_OPTIONS
        and not has_effect(experiment, name, run_index)
        and value != OPTIONS[name].default
    ):
        model_names = [spec.name for spec in MODELS.values() if OPTIONS[name] in spec.options]
        return f"applies only to the model {' and '.join(model_names)}"
    return None
