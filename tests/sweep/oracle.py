"""Seeded objectives with unusual scales and offsets, and their true losses and minima, without gdviz."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

OPTIMIZERS = ("plain", "plain", "momentum", "nesterov", "adam", "rmsprop", "adagrad", "radam", "lion")


@dataclass
class OracleCase:
    """An objective with a known optimum.

    `loss_fn` and `transform` take rows of parameters in data units; `transform` maps them to the optimizer's
    space.
    """

    data: tuple
    options: dict
    loss_fn: object
    transform: object
    optimum: np.ndarray
    baseline_loss: float = np.inf  # loss of the best constant predictor
    default_lr: float = 1.0  # for vanilla gradient descent
    row_count: int = 1

    def is_close(self, params, start, tolerance):
        """Return whether `params` are within `tolerance` of the optimum in both distance and loss."""
        params = np.atleast_2d(params)
        initial_distance = np.linalg.norm(self.transform(start) - self.transform(self.optimum))
        is_near = (
            np.linalg.norm(self.transform(params) - self.transform(self.optimum), axis=-1)
            <= tolerance * initial_distance
        )
        return is_near & (self.loss_fn(params) - self.loss_fn(self.optimum) <= tolerance * self.baseline_loss)


def make_features(rng):
    row_count, feature_count = rng.choice([8, 25, 60]), rng.choice([1, 1, 1, 2, 4])
    normalized_x = rng.normal(size=(row_count, feature_count))
    normalized_x += rng.choice([0, 1]) * normalized_x[:, :1]
    offsets = rng.choice([0, 2, 30, 2000], feature_count) * rng.normal(size=feature_count)
    log_scale_range = rng.choice([1, 1, 6])
    return normalized_x, (normalized_x + offsets) * 10 ** rng.uniform(
        -log_scale_range, log_scale_range, feature_count
    )


def make_linear_case(x, y, options, compute_data_loss, optimum, baseline_loss, curvature):
    """Return a linear model's case; `compute_data_loss` takes each row's output.

    Columns are centered to preserve precision.
    """
    x_mean, x_scale, scale = x.mean(axis=0), x.std(axis=0), options["scale"]
    is_line = options["model"] == "line"
    y_mean, y_scale = (y.mean(), y.std()) if is_line else (0, 1)

    def center_params(params):
        params = np.asarray(params, np.longdouble)
        return params[..., :-1], params[..., -1] + params[..., :-1] @ x_mean - y_mean

    def compute_loss(params):
        weights, bias = center_params(params)
        outputs = weights @ (x - x_mean).T + bias[..., None]
        return (
            compute_data_loss(outputs, y - y_mean) + options.get("l2", 0) * (weights**2).sum(axis=-1)
        ).astype(float)

    def transform_params(params):
        weights, bias = center_params(params)
        if scale == "none":
            return np.asarray(params, float)
        scale_factors = (x_scale / y_scale, 1 / y_scale) if scale == "standard" else (1, 1)
        return np.concatenate(
            [weights * scale_factors[0], bias[..., None] * scale_factors[1]], axis=-1
        ).astype(float)

    scaled_x = {"none": x, "center": x - x_mean, "standard": (x - x_mean) / x_scale}[scale]
    max_curvature = curvature * np.linalg.norm(np.c_[scaled_x, np.ones(len(x))], 2) ** 2 / len(x)
    slopes = optimum[:-1] / x_scale
    optimum = np.r_[slopes, optimum[-1] + y_mean - slopes @ x_mean]
    return OracleCase(
        (x[:, 0] if x.shape[1] == 1 else x, y),
        options,
        compute_loss,
        transform_params,
        optimum,
        baseline_loss,
        1 / max_curvature,
        len(x),
    )


def make_regression_case(rng):
    normalized_x, x = make_features(rng)
    y = normalized_x @ rng.normal(size=x.shape[1]) + rng.choice([0.01, 0.3, 3]) * rng.normal(size=len(x))
    y = (y + rng.choice([0, 3, 1e3, 1e5]) * rng.normal()) * 10 ** rng.uniform(-8, 8)
    loss_name = rng.choice(["mse", "mse", "half-mse", "sse"])
    loss_factor = {"mse": 1, "half-mse": 0.5, "sse": len(x)}[loss_name]
    l2 = rng.choice([0, 0, 0, 0.1, 30]) * loss_factor * x.var(axis=0).min()
    options = {
        "model": "line",
        "loss": str(loss_name),
        "scale": str(rng.choice(["none", "center", "standard"])),
    }
    design_matrix = np.r_[
        (x - x.mean(axis=0)) / x.std(axis=0), np.diag(np.sqrt(l2 * len(x) / loss_factor) / x.std(axis=0))
    ]
    slopes = np.linalg.lstsq(design_matrix, np.r_[y - y.mean(), np.zeros(x.shape[1])])[0]

    def compute_data_loss(outputs, y):
        return loss_factor * ((outputs - y) ** 2).mean(axis=-1)

    options |= {"l2": float(l2)} if l2 else {}
    return make_linear_case(
        x, y, options, compute_data_loss, np.r_[slopes, 0], loss_factor * y.var(), 2 * loss_factor
    )


def compute_log_loss(logits, y):
    return (np.logaddexp(0, logits) - y * logits).mean(axis=-1)


def make_logistic_case(rng):
    normalized_x, x = make_features(rng)
    y = (normalized_x[:, 0] + rng.logistic(size=len(x)) > 0).astype(float)
    # Duplicate some rows with the opposite label, so that the classes are not separable.
    duplicated_rows = slice(x.shape[1] + 1)
    x, y = np.r_[x, x[duplicated_rows]], np.r_[y, 1 - y[duplicated_rows]]
    design_matrix = np.c_[(x - x.mean(axis=0)) / x.std(axis=0), np.ones(len(x))]

    optimum = minimize(
        lambda w: compute_log_loss(design_matrix @ w, y),
        np.zeros(design_matrix.shape[1]),
        jac=lambda w: design_matrix.T @ (expit(design_matrix @ w) - y) / len(y),
        hess=lambda w: (
            design_matrix.T * (expit(design_matrix @ w) * expit(-design_matrix @ w)) @ design_matrix / len(y)
        ),
        method="trust-exact",
        options={"gtol": 1e-12},
    ).x
    options = {"model": "logistic", "scale": str(rng.choice(["none", "center", "standard", "standard"]))}
    baseline_loss = compute_log_loss(np.log(y.mean() / (1 - y.mean())) + 0 * y, y)
    return make_linear_case(x, y, options, compute_log_loss, optimum, baseline_loss, 0.25)


def make_separable_case(seed):
    """Return a logistic fit whose classes a threshold on the first feature separates."""
    rng = np.random.RandomState(seed)
    normalized_x, x = make_features(rng)
    y = (normalized_x[:, 0] > np.median(normalized_x[:, 0])).astype(float)
    options = {"model": "logistic", "scale": "standard", "optimizer": str(rng.choice(["plain", "adam"]))}
    return make_linear_case(x, y, options, compute_log_loss, np.zeros(x.shape[1] + 1), np.log(2), 0.25)


def make_formula_case(rng):
    """Return a case with a sheared basin of random shape, scale, loss offset and position."""
    text, profile_fn = [
        ("{}^2", np.square),
        ("sqrt(1 + {}^2)", lambda u: np.sqrt(1 + u * u)),
        ("({0}^2 + {0}^4)", lambda u: u**2 + u**4),
    ][rng.randint(3)]
    a, b, shear, anisotropy, loss_scale, loss_offset = (
        float(f"{value:.3g}")
        for value in (
            *rng.normal(size=2) * rng.choice([1, 3, 40]),
            rng.normal(),
            10 ** rng.uniform(0, 2),
            10 ** rng.uniform(-6, 6),
            rng.choice([0, -5, 100]),
        )
    )
    first_term = text.format(f"(x - ({a}))")
    second_term = text.format(f"(y - ({b}) + ({shear}) * (x - ({a})))")

    def compute_loss(params):
        u, v = np.moveaxis(np.asarray(params) - (a, b), -1, 0)
        return loss_scale * (loss_offset + profile_fn(u) + anisotropy * profile_fn(v + shear * u))

    options = {
        "formula": f"{loss_scale} * ({loss_offset} + {first_term} + {anisotropy} * {second_term})",
        "start": (np.array([a, b]) + rng.normal(size=2)).tolist(),
    }
    return OracleCase(
        (),
        options,
        compute_loss,
        np.asarray,
        np.array([a, b]),
        default_lr=0.2 / (loss_scale * anisotropy * (1 + shear**2)),
    )


def make_case(
    seed,
    case_factories=(make_regression_case, make_regression_case, make_logistic_case, make_formula_case),
    optimizers=OPTIMIZERS,
):
    rng = np.random.RandomState(seed)
    case = case_factories[seed % len(case_factories)](rng)
    options = case.options
    options["optimizer"] = optimizer = optimizers[rng.randint(len(optimizers))]
    if case.data and rng.rand() < 0.3:
        options |= [{"method": "sgd"}, {"method": "minibatch", "batch_size": 5}][rng.randint(2)]
    if rng.rand() < 0.15:
        options["schedule"] = "cosine"
    if rng.rand() < 0.75:
        start = options.get("start", np.zeros(len(case.optimum)))
        distance = np.linalg.norm(case.transform(start) - case.transform(case.optimum))
        default_lr = case.default_lr if optimizer in ("plain", "momentum", "nesterov") else 0.05 * distance
        options["lr"] = float(f"{default_lr * 10 ** rng.uniform(-2.5, 1):.3g}")
        options["epochs"] = int(rng.choice([3, 20, 100, 400, 2000]))
    return case
