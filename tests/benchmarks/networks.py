"""Benchmarks of a network's step against JAX and scikit-learn, with the same rows and initial weights."""

import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import gdviz
from gdviz.data.synthetic.registry import SAMPLES
from tests.benchmarks.timing import HEADER, format_budget_row, format_ratio_row, measure_best_time

__all__ = ["HEADER", "run_benchmarks"]
LEARNING_RATE = 0.003


def prepare_jax_training(run, activation, batch_size):
    """Return a function that repeats `run` as one compiled scan, JAX's fastest form.

    It keeps only the final weights.
    """
    import jax

    jax.config.update("jax_enable_x64", True)
    layout, rows, start = run.objective.layout, jax.numpy.array(run.objective.rows), run.get_points(0)
    layers = range(1, layout.layer_count + 1)
    initial_params = [
        (layout.get_weights(start, layer).T, layout.get_biases(start, layer)) for layer in layers
    ]

    def compute_loss(params, batch):
        h, y = batch[:, :-1], batch[:, -1]
        for w, b in params[:-1]:
            h = getattr(jax.nn, activation)(h @ w + b)
        z = h @ params[-1][0] + params[-1][1]
        if layout.sizes[-1] == 1:
            return jax.numpy.mean(jax.nn.softplus(z[:, 0]) - y * z[:, 0])
        return -jax.numpy.mean(jax.numpy.sum(jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1]), axis=1))

    def apply_adam_step(carry, row_indices):
        params, m, v, t = carry
        g = jax.grad(compute_loss)(params, rows[row_indices])
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        lr, correction = LEARNING_RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
        params = jax.tree.map(lambda p, m, v: p - lr * m / ((v * correction) ** 0.5 + 1e-8), params, m, v)
        return (params, m, v, t + 1), None

    @jax.jit
    def train_model(params, batches):
        zeros = jax.tree.map(jax.numpy.zeros_like, params)
        return jax.lax.scan(apply_adam_step, (params, zeros, zeros, 1.0), batches)[0][0]

    batches = np.array(run.batches.get_row_indices(0, run.steps)).reshape(-1, batch_size)
    params_at_step_20 = train_model(initial_params, batches[:20])
    # Both implementations must compute the same steps.
    np.testing.assert_allclose(
        params_at_step_20[0][0].T, layout.get_weights(run.get_points(20), 1), atol=1e-8
    )
    return lambda: jax.block_until_ready(train_model(initial_params, batches))


def prepare_sklearn_training(run, activation, batch_size, epochs):
    rows, hidden_sizes = run.objective.rows, run.objective.layout.sizes[1:-1]
    model = MLPClassifier(
        hidden_sizes, activation, alpha=0, batch_size=batch_size, learning_rate_init=LEARNING_RATE
    )
    model.set_params(max_iter=epochs, n_iter_no_change=epochs)

    def train_model():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(rows[:, :-1], rows[:, -1])

    return train_model


def run_benchmarks():
    spirals = SAMPLES["spirals"].generate_dataset(480, 0.05, 0)
    digits = [array[:1792] for array in load_digits(return_X_y=True)]  # a multiple of the batch size
    for (x, y), layers, activation, batch_size, epochs, max_ratio in (
        ((spirals.features, spirals.y), [8, 8], "tanh", 10, 400, 1 / 4),
        ((spirals.features, spirals.y), [32, 32], "relu", 32, 400, 1 / 1.5),
        (digits, [32], "relu", 32, 100, 1 / 1.5),
    ):
        options = {"layers": layers, "activation": activation, "batch_size": batch_size, "epochs": epochs}
        fit = partial(gdviz.fit, x, y, model="mlp", loss="log", lr=LEARNING_RATE, **options)
        run = fit()
        label = f"Adam's step, {run.objective.layout} {activation}, batch {batch_size}"
        gdviz_seconds = measure_best_time(fit)
        baseline_seconds = measure_best_time(prepare_jax_training(run, activation, batch_size))
        yield format_ratio_row(
            label, gdviz_seconds / run.steps, "JAX", baseline_seconds / run.steps, round(max_ratio, 2)
        )
        baseline_seconds = (
            measure_best_time(prepare_sklearn_training(run, activation, batch_size, epochs // 10), repeats=2)
            * 10
        )
        yield format_ratio_row(
            label, gdviz_seconds / run.steps, "MLPClassifier", baseline_seconds / run.steps, 1 / 20
        )

    def diagnose_spirals(**options):
        return gdviz.fit(sample="spirals", **options).status

    diagnose_spirals()
    yield format_budget_row("Spirals, run and judged", measure_best_time(diagnose_spirals), 0.1)
    yield format_budget_row(
        "the same with rate and length on auto",
        measure_best_time(partial(diagnose_spirals, lr="auto", epochs="auto")),
        0.25,
    )
    run, axis = gdviz.fit(sample="spirals"), np.linspace(-2, 2, 100)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    yield format_budget_row(
        "every unit over 100 × 100 points",
        measure_best_time(partial(run.objective.compute_activations, run.get_points(-1), grid)),
        0.002,
    )
