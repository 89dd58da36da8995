"""Button labels for fixes."""

from typing import Any

from gdviz.experiment.experiment import Options
from gdviz.training.trainer import Trainer
from gdviz.utils.formatting import format_count, format_number

FIX_PHRASES = {
    ("scale", "standard"): "standardise the data",
    ("scale", "whiten"): "whiten the features",
    ("schedule", "cosine"): "add cosine decay",
    ("schedule", "constant"): "use a constant learning rate",
    ("optimizer", "momentum"): "add momentum",
    ("optimizer", "plain"): "use gradient descent",
    ("optimizer", "adam"): "use Adam",
    ("optimizer", "proximal"): "use proximal gradient descent",
    ("optimizer", "lbfgs"): "use L-BFGS",
    ("method", "sgd"): "use SGD",
    ("method", "batch"): "use the full batch",
    ("order", "shuffle"): "shuffle the rows",
    ("loss", "mse"): "use mean squared error",
    ("noise", 0.0): "turn off gradient noise",
    ("weight_decay", 0.0): "turn off weight decay",
    ("tolerance", 0.0): "set the tolerance to 0",
    ("init", "scaled"): "use variance-scaling initialisation",
    ("start", None): "use the default start",
    ("activation", "tanh"): "use tanh activations",
    ("clip", None): "turn off gradient clipping",
    ("mistake", None): "remove the bug",
}


def format_fix_label(run: Trainer, trial_run: Trainer, keywords: Options) -> str:
    """Return the label of a fix, with one phrase for each changed option.

    Parameters
    ----------
    run, trial_run : Trainer
        The run without and with the fix.
    keywords : dict
        The new value of each changed option.
    """
    phrases = [phrase for name in keywords if (phrase := _describe_change(run, trial_run, keywords, name))]
    text = " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))
    return text[0].upper() + text[1:]


def _describe_change(run: Trainer, trial_run: Trainer, keywords: Options, name: str) -> str | None:
    """Return a phrase for the change of option `name`, or None if it is only dropped as inapplicable."""
    value: Any = keywords[name]
    if isinstance(value, list | tuple):
        values_text = ", ".join(map(format_number, value))
        return f"set {name} to {values_text}" if name != "start" else f"start at ({values_text})"
    if (name, value) in FIX_PHRASES or value is None:
        return FIX_PHRASES.get((name, value))
    if name == "lr":
        if value == run.config.lr:
            return f"keep the learning rate at {format_number(value)}"
        is_comparable = not {"scale", "optimizer"} & keywords.keys()
        verb = ("lower" if value < run.config.lr else "raise") if is_comparable else "set"
        return f"{verb} the learning rate to {format_number(value)}"
    if name == "epochs":
        verb = "stop after" if keywords.keys() <= {"epochs", "lr"} and trial_run.steps < run.steps else "run"
        epochs_text = format_count(trial_run.config.steps // trial_run.batches.steps_per_epoch, "epoch")
        return "run until convergence" if trial_run.config.until_converged else f"{verb} {epochs_text}"
    if name == "degree":
        verb = "lower" if trial_run.objective.parameter_count < run.objective.parameter_count else "raise"
        return f"{verb} the degree to {value}"
    if name in ("l1", "l2"):
        return f"set the {name.upper()} penalty to {format_number(value)}"
    return f"set {name} to {value if isinstance(value, str) else format_number(value)}"
