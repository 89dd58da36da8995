"""The inspector's values must be sufficient to reproduce a step with the textbook formulas."""

import numpy as np
import pytest

import gdviz
from gdviz.analysis.inspection.step import compute_batch_loss
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES

SCHEDULE_FACTORS = {
    "constant": lambda t, total_steps: 1,
    "step": lambda t, total_steps: 0.5 ** (5 * t // total_steps),
    "exponential": lambda t, total_steps: 0.01 ** (t / total_steps),
    "power": lambda t, total_steps: (t + 1) ** -0.25,
    "cosine": lambda t, total_steps: (1 + np.cos(np.pi * t / total_steps)) / 2,
    "warmup-cosine": lambda t, total_steps: (
        (t + 1) / (total_steps // 10)
        if t < total_steps // 10
        else SCHEDULE_FACTORS["cosine"](t - total_steps // 10, total_steps - total_steps // 10)
    ),
}


def compute_direction(name, theta, g, state, t):
    """Return the update of the 1-based step `t` divided by −lr, for default hyperparameters."""
    m, v = 0.9 * state.get("m", 0) + 0.1 * g, 0.999 * state.get("v", 0) + 0.001 * g**2
    m_hat, correction = m / (1 - 0.9**t), 1 - 0.999**t
    denominator = np.sqrt(abs(v) / correction) + 1e-8
    mu = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
    k = 1999 - 2 * t * 0.999**t / correction
    update_fns = {
        "plain": lambda: g,
        "proximal": lambda: g,  # with no L1 penalty
        "momentum": lambda: 0.9 * state["v"] + g,
        "nesterov": lambda: g + 0.9 * (0.9 * state["v"] + g),
        "previous-gradient": lambda: g - state["p"] / 10,
        "adagrad": lambda: g / (np.sqrt(state["s"] + g**2) + 1e-10),
        "rmsprop": lambda: g / (np.sqrt(0.99 * state["s"] + 0.01 * g**2) + 1e-8),
        "adadelta": lambda: g * np.sqrt((state["u"] + 1e-6) / (0.9 * state["s"] + 0.1 * g**2 + 1e-6)),
        "adam": lambda: m_hat / denominator,
        "amsgrad": lambda: m_hat / (np.sqrt(np.maximum(state["u"], v) / correction) + 1e-8),
        "adamw": lambda: 0.01 * theta + m_hat / denominator,
        "adamax": lambda: m_hat / np.maximum(0.999 * state["u"], abs(g) + 1e-8),
        "nadam": lambda: (
            (mu[-1] * m / (1 - mu.prod()) + (1 - mu[-2]) * g / (1 - mu[:-1].prod())) / denominator
        ),
        "radam": lambda: (
            m_hat * np.sqrt((k - 4) * (k - 2) * 1999 / (1995 * 1997 * k) * correction) / (np.sqrt(v) + 1e-8)
            if k > 5
            else m_hat
        ),
        "lion": lambda: np.sign(m),
        "qhm": lambda: 0.3 * g + 0.7 * (0.999 * state["m"] + 0.001 * g),
        "qhadam": lambda: (0.3 * g + 0.7 * m_hat) / denominator,
    }
    return update_fns[name]()


@pytest.mark.parametrize("method", ["batch", "minibatch", "sgd"])
@pytest.mark.parametrize(
    "optimizer", [name for name, optimizer_spec in OPTIMIZERS.items() if optimizer_spec.is_per_coordinate]
)
def test_explanation_reproduces_next_point(optimizer, method):
    for schedule in SCHEDULES:
        options = {"optimizer": optimizer, "method": method, "schedule": schedule}
        options |= {"batch_size": 4} if method == "minibatch" else {}
        run = gdviz.fit(rows=11, scale="standard", lr=0.01, epochs=150, **options)
        for step in (0, 2, run.steps - 3, 128, 127):
            explanation = run.explain(step)
            x, y, residuals = np.column_stack(explanation.batch()[1:4]).T
            np.testing.assert_allclose(
                residuals, explanation.point_before[0] * x + explanation.point_before[1] - y, atol=1e-14
            )
            gradient = 2 * np.array([np.mean(residuals * x), np.mean(residuals)])
            lr = 0.01 * SCHEDULE_FACTORS[schedule](step, run.steps)
            update = -lr * compute_direction(
                optimizer, explanation.point_before, gradient, explanation.state_before, step + 1
            )
            np.testing.assert_allclose(explanation.gradient, gradient, atol=1e-13)
            np.testing.assert_allclose(
                [explanation.lr, *explanation.update], [lr, *update], rtol=1e-7, atol=1e-14
            )
            np.testing.assert_allclose(explanation.point_before + update, run.get_points(step + 1), atol=1e-9)
            assert np.array_equal(explanation.params_after, run.path[step + 1])


def test_row_numbers_match_dataset_with_holdout():
    run = gdviz.fit(method="minibatch", holdout=0.5, epochs=3)
    dataset = run.setup.dataset
    batch = run.explain(4).batch()
    np.testing.assert_array_equal(
        [batch.inputs[:, 0], batch.y[:, 0]],
        [dataset.x[batch.row_numbers - 1], dataset.y[batch.row_numbers - 1]],
    )


def test_batch_loss_matches_batch_residuals():
    run = gdviz.fit(method="minibatch", batch_size=30, epochs=2)
    for step in range(run.steps):
        residuals = run.explain(step).batch().errors
        assert compute_batch_loss(run, step, run.get_points(step)) == pytest.approx(np.mean(residuals**2))


def test_momentum_term_is_update_minus_gradient_term():
    explanation = gdviz.fit(optimizer="momentum", lr=0.01).explain(5)
    np.testing.assert_allclose(explanation.update - explanation.momentum, -0.01 * explanation.gradient)


def test_explanation_converts_to_text():
    text = str(gdviz.fit([1, 2], [2, 5], scale="none", lr=0.1, epochs=1).explain(0))
    assert "2\t2\t5\t-5" in text
    assert "η = 0.1" in text
    assert text.endswith("gradient g\t-12\t-7\nupdate\t1.2\t0.7\nafter θ\t1.2\t0.7")


def test_explanation_reproduces_scaled_huber_gradient():
    step = gdviz.fit([1, 2, 4, 7], [10, 35, 38, 90], loss="huber").explain(0)
    delta = step.get_settings()["δ"]
    assert np.clip(step.batch().errors, -delta, delta).mean() == pytest.approx(step.gradient[1])


def get_inspector_values(step, *data, **options):
    """Return the inspector's rows and constants at `step`, keyed by label."""
    explanation = gdviz.fit(*data, epochs=step + 1, **options).explain(step)
    return dict(explanation.build_rows()) | explanation.scalars() | explanation.get_settings()


@pytest.mark.parametrize("optimizer", ["adam", "amsgrad", "nadam"])
def test_bias_corrected_moments_reproduce_adam_update(optimizer):
    values = get_inspector_values(6, optimizer=optimizer, lr=0.1)
    np.testing.assert_allclose(
        values["update"], -values["η"] * values["m̂"] / (np.sqrt(values["v̂"]) + values["ε"])
    )
    np.testing.assert_allclose(values["v̂"], values.get("new u", values["new v"]) / (1 - 0.999**7))
    if optimizer != "nadam":
        np.testing.assert_allclose(values["m̂"], values["new m"] / (1 - 0.9**7))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_state_symbols_do_not_collide_with_parameter_names(optimizer):
    assert not set(OPTIMIZERS[optimizer].state_names) & {"w", "b", "a", "ω", "x", "y"}


def test_optimizer_receives_clipped_gradient():
    values = get_inspector_values(2, clip=0.5, optimizer="momentum", lr=0.1)
    assert values["|g|"] == pytest.approx(np.linalg.norm(values["gradient g"])) and values["|g|"] > 0.5
    np.testing.assert_allclose(values["clipped g"], values["gradient g"] * values["clip"] / values["|g|"])
    np.testing.assert_allclose(values["new v"], 0.9 * values["old v"] + values["clipped g"])


def test_newton_explanation_includes_hessian():
    values = get_inspector_values(1, landscape="rosenbrock", optimizer="newton")
    x, y = values["before θ"]
    np.testing.assert_allclose(
        [values["H₁"], values["H₂"]], [[2 - 400 * y + 1200 * x**2, -400 * x], [-400 * x, 200]], 1e-6
    )
    np.testing.assert_allclose(
        np.linalg.solve([values["H₁"], values["H₂"]], values["gradient g"]), values["direction d"], 1e-5
    )
    univariate_values = get_inspector_values(0, formula="x^4", start=2, optimizer="newton")
    assert [*univariate_values["H"], *univariate_values["direction d"]] == pytest.approx([48, 2 / 3])


def test_line_search_gives_orthogonal_gradients():
    values = get_inspector_values(2, landscape="bowl", optimizer="line-search")
    assert abs(values["next g·g"]) < 1e-8 * values["g·g"]
    np.testing.assert_allclose(values["update"], -values["η"] * values["gradient g"])


def test_conjugate_gradient_explanation_includes_beta():
    values = get_inspector_values(3, landscape="rosenbrock", optimizer="conjugate-gradient")
    assert values["β"] > 0
    np.testing.assert_allclose(values["new d"], values["gradient g"] + values["β"] * values["old d"])
    np.testing.assert_allclose(values["update"], -values["η"] * values["new d"])


def test_lbfgs_with_one_pair_matches_bfgs():
    values = get_inspector_values(1, landscape="rosenbrock", optimizer="lbfgs")
    s, y = values["last update s"], values["g difference y"]
    projection = np.eye(2) - np.outer(s, y) / (s @ y)
    assert values["pairs"] == 1
    np.testing.assert_allclose(
        values["direction d"],
        (values["γ"] * projection @ projection.T + np.outer(s, s) / (s @ y)) @ values["gradient g"],
    )


def test_explanation_includes_buggy_and_correct_updates():
    values = get_inspector_values(2, mistake="uphill", lr=0.01)
    np.testing.assert_allclose(values["correct update"], -0.01 * values["gradient g"])
    np.testing.assert_allclose(values["actual update"], 0.01 * values["gradient g"])


FEATURES = np.random.default_rng(0).normal(3, [1, 20, 0.1], (12, 3))


@pytest.mark.parametrize("scale", ["none", "standard", "whiten"])
@pytest.mark.parametrize(("model", "y"), [("line", FEATURES @ [1, 2, 3]), ("logistic", np.arange(12) % 3)])
def test_data_gradient_matches_batch_residuals(model, y, scale):
    options = {"model": model, "scale": scale, "l1": 0.1, "l2": 0.2, "batch_size": 5}
    explanation = gdviz.fit(FEATURES, y, lr=1e-4, epochs=2, **options).explain(4)
    batch, factor = explanation.batch(), 2 if model == "line" else 1
    expected_gradient = (
        factor * np.r_[(batch.errors.T @ batch.inputs).ravel(), batch.errors.sum(axis=0)] / len(batch.y)
    )
    np.testing.assert_allclose(dict(explanation.build_rows())["data term"], expected_gradient, 1e-7, 1e-10)
    for index in range(batch.errors.shape[1] * 3):
        output, source = explanation.locate_parameter(index)
        assert expected_gradient[index] == pytest.approx(
            factor * np.mean(batch.errors[:, output] * batch.inputs[:, source])
        )


def test_backpropagation_factors_reproduce_next_point():
    run = gdviz.fit(
        sample="xor",
        layers=[2],
        activation="tanh",
        optimizer="plain",
        batch_size=4,
        lr=0.5,
        epochs=1,
        l2=0.01,
    )
    explanation = run.explain(3)
    rows = dict(explanation.build_rows())
    for index, (weight, penalty_gradient) in enumerate(
        zip(explanation.point_before, rows["penalty term"], strict=True)
    ):
        chains = (explanation.trace_backpropagation(index, row_index).factors for row_index in range(4))
        mean_gradient = np.mean([np.prod([factor.value for factor in chain]) for chain in chains])
        assert mean_gradient == pytest.approx(rows["data term"][index])
        assert weight - explanation.lr * (mean_gradient + penalty_gradient) == pytest.approx(
            run.get_points(4)[index], rel=1e-12
        )
