"""Display names of an experiment's runs."""

from typing import TYPE_CHECKING

from gdviz.experiment.options import OPTIONS
from gdviz.optimizers import OPTIMIZERS
from gdviz.training.bugs.registry import BUGS

if TYPE_CHECKING:
    from gdviz.experiment.experiment import Experiment


def build_run_name(experiment: Experiment, run_index: int) -> str:
    """Return the user's name for run `run_index`, or else the shortest description that is unique."""
    if name := experiment.run_configs[run_index].name:
        return name
    name = _describe_run(experiment, run_index)
    duplicate_indices = [
        other_index
        for other_index, run_config in enumerate(experiment.run_configs)
        if not run_config.name and _describe_run(experiment, other_index) == name
    ]
    if len(duplicate_indices) == 1:
        return name
    lrs = [OPTIONS["lr"].format_value(experiment.get_value("lr", index)) for index in duplicate_indices]
    position = duplicate_indices.index(run_index)
    has_distinct_lrs = len(set(lrs)) == len(lrs)
    return f"{name}, η {lrs[position]}" if has_distinct_lrs else f"{name} ({position + 1})"


def _describe_run(experiment: Experiment, run_index: int) -> str:
    if experiment.get_value("path", run_index):
        return OPTIONS["path"].label
    method, batch_size, optimizer, schedule, bug = (
        experiment.get_value(name, run_index)
        for name in ("method", "batch_size", "optimizer", "schedule", "mistake")
    )
    parts = []
    if experiment.has_data:
        parts.append({"batch": "Batch", "minibatch": f"Mini-batch {batch_size}", "sgd": "SGD"}[method])
    if optimizer != "plain" or not parts:
        parts.append(OPTIMIZERS[optimizer].label)
    if schedule != "constant":
        parts.append(schedule)
    if bug in BUGS:
        parts.append(bug)
    return ", ".join(parts)
