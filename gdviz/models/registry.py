"""The models that can be fitted to data."""

import importlib
import pkgutil
from pathlib import Path

from gdviz.models.common.supervised import Model
from gdviz.models.curves import CURVES
from gdviz.models.linear.objective import LINE, LOGISTIC
from gdviz.models.mlp.objective import MLP

MODELS = {model.name: model for model in (LINE, LOGISTIC, *CURVES, MLP)}
MODEL_LABELS = {name: model.label for name, model in MODELS.items()}  # the choices of the option `model`


def register_model(model: Model) -> None:
    """Register a model in the window, on the command line and in Python.

    Parameters
    ----------
    model
        Its `name` becomes a value of the option `model`.

    Raises
    ------
    ValueError
        If that name is already registered.
    """
    if model.name in MODELS:
        raise ValueError(f"A model named {model.name!r} is already registered.")
    MODELS[model.name], MODEL_LABELS[model.name] = model, model.label


# A new module in this directory registers its own models.
for module_info in pkgutil.iter_modules([str(Path(__file__).parent)], "gdviz.models."):
    importlib.import_module(module_info.name)
