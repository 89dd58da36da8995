"""A non-convex model of five parameters, written by following docs/architecture.md."""

import numpy as np

from gdviz.models.custom import CustomModel
from gdviz.models.registry import register_model


def predict_targets(parameters, x):
    height, center, width, slope, offset = parameters
    z = (x[:, 0] - center) / width
    return height * np.exp(-z * z / 2) + slope * x[:, 0] + offset


def compute_jacobian(parameters, x):
    height, center, width, _, _ = parameters
    z = (x[:, 0] - center) / width
    peak = np.exp(-z * z / 2)
    d_center = height * peak * z / width
    return np.column_stack([peak, d_center, d_center * z, x[:, 0], np.ones(len(x))])


def initialize_parameters(x, y, seed):
    return np.array([y.std(), x.mean(), x.std(), 0.0, y.mean()])


register_model(
    CustomModel(
        name="peak",
        label="Gaussian peak",
        default_sample="wave",
        parameter_names=("height", "center", "width", "slope", "offset"),
        predict_fn=predict_targets,
        jacobian_fn=compute_jacobian,
        initialize_fn=initialize_parameters,
    )
)
