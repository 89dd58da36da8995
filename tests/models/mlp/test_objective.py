import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

import gdviz
from gdviz.analysis.inspection.backpropagation import trace_backpropagation
from gdviz.models.mlp.options import LAYERS
from gdviz.utils.errors import InputError

REFERENCE = json.loads((Path(__file__).parents[2] / "training" / "reference_many.json").read_text())
RNG = np.random.default_rng(0)
X = RNG.normal([1990, -3], [10, 0.01], (70, 2))
REGRESSION_TARGET = 5000 + 30 * np.sin(X[:, 0] / 8) + 900 * X[:, 1]
TARGETS = {0: REGRESSION_TARGET, 2: 1.0 * (X[:, 0] > 1990), 3: np.arange(70) % 3}


def fit_mlp(class_count=0, **options):
    options |= {"loss": "log"} if class_count else {}
    return gdviz.fit(
        X, TARGETS[class_count], **{"model": "mlp", "layers": [3, 2], "lr": 0.01, "epochs": 3, **options}
    )


@pytest.mark.parametrize(
    "case",
    [case for case in REFERENCE["cases"] if case["group"] == "networks"],
    ids=lambda case: case["name"],
)
def test_steps_match_torch(case):
    table = REFERENCE["tables"][case["data"]]
    run = gdviz.fit(table["x"], table["y"], **case["options"])
    for step, params in case["params_at"].items():
        np.testing.assert_allclose(run.params_at(int(step)), params, rtol=case["rtol"])
    for step, loss in case["train_loss_at"].items():
        np.testing.assert_allclose(run.train_loss(int(step)), loss, rtol=case["rtol"])


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("scale", ["none", "center", "standard", "features", "whiten"])
def test_parameters_are_in_data_units(scale, degree):
    run = fit_mlp(scale=scale, degree=degree)
    w1, b1, w2, b2, w3, b3 = np.split(np.array(run.params), np.cumsum([3 * (3 * degree - 1), 3, 6, 2, 2]))
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    expected = np.tanh(np.tanh(terms @ w1.reshape(3, -1).T + b1) @ w2.reshape(2, 3).T + b2) @ w3 + b3
    np.testing.assert_allclose(run.predict(X), expected, rtol=1e-9)
    assert run.train_loss() == pytest.approx(np.mean((expected - REGRESSION_TARGET) ** 2), rel=1e-7)
    restarted_run = fit_mlp(scale=scale, degree=degree, start=run.params, epochs=0)
    assert restarted_run.train_loss() == pytest.approx(run.train_loss(), rel=1e-7)


def test_polynomial_features_are_whitened_only_when_collinear():
    assert fit_mlp(degree=2).objective.scale == "whiten"
    assert (
        fit_mlp().objective.scale == gdviz.fit(sample="xor", degree=2, epochs=0).objective.scale == "standard"
    )


def test_penalty_uses_scaled_weights_and_excludes_test_loss():
    unpenalized_run = fit_mlp(epochs=0, holdout=0.2)
    penalized_run = fit_mlp(epochs=0, holdout=0.2, l1=0.1, l2=0.3)
    weights = np.array(
        [
            w
            for name, w in zip(
                unpenalized_run.objective.parameter_names, unpenalized_run.get_points(0), strict=True
            )
            if "w" in name
        ]
    )
    penalty = unpenalized_run.objective.train[:, -1].var() * (
        0.1 * abs(weights).sum() + 0.3 * weights @ weights
    )
    assert penalized_run.train_loss() - unpenalized_run.train_loss() == pytest.approx(penalty)
    assert penalized_run.objective.compute_penalty(unpenalized_run.get_points(0)) == pytest.approx(penalty)
    assert penalized_run.test_loss() == unpenalized_run.test_loss()


def test_only_variance_scaling_preserves_activation_rms():
    def compute_activation_rms(init, activation="relu"):
        run = fit_mlp(layers=[128] * 6, activation=activation, init=init, epochs=0)
        return np.sqrt(np.mean(run.objective.compute_activations(run.get_points(0), X)[-2] ** 2))

    assert 0.5 < compute_activation_rms("scaled") < 2
    assert 0.5 < compute_activation_rms("scaled", "linear") < 2
    assert compute_activation_rms("small") < 1e-9 < 1e5 < compute_activation_rms("large")
    assert compute_activation_rms("zero") == 0


def test_seed_determines_start_and_replay_is_exact():
    run = fit_mlp(epochs=40)
    assert np.array_equal(run.get_points(0), run.objective.sample_initial_point(0))
    assert not np.array_equal(run.get_points(0), fit_mlp(seed=1).get_points(0))
    assert np.array_equal(
        np.concatenate([chunk.points for chunk in run.replay_steps(17, 60)]), run.get_points(slice(18, 78))
    )


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_last_layer_activations_equal_prediction(class_count):
    run = fit_mlp(class_count)
    values = run.objective.compute_activations(run.get_points(-1), X)
    assert [layer.shape for layer in values] == [
        (70, 2),
        (70, 3),
        (70, 2),
        (70, 3 if class_count == 3 else 1),
    ]
    np.testing.assert_allclose(values[-1].squeeze(), run.predict(X))
    layout, point = run.objective.layout, run.get_points(-1)
    np.testing.assert_allclose(
        values[2], np.tanh(values[1] @ layout.get_weights(point, 2).T + layout.get_biases(point, 2))
    )


def test_layer_gradient_rms_matches_numpy():
    run = fit_mlp()
    g = run.objective.compute_gradient(run.get_points(2))
    expected = [
        np.sqrt(np.mean(g[layer_slice] ** 2)) for layer_slice in (slice(6), slice(9, 15), slice(17, 19))
    ]
    np.testing.assert_allclose(run.objective.compute_layer_gradient_rms(run.get_points([0, 2]))[1], expected)


@pytest.mark.parametrize(
    ("class_count", "options"),
    [
        (0, {"activation": "relu", "l1": 0.01}),
        (0, {"activation": "linear", "loss": "sse", "l2": 0.5, "layers": [2, 1, 2]}),
        (2, {"layers": [2], "l2": 0.1}),
        (3, {"activation": "sigmoid"}),
    ],
)
def test_chain_rule_factors_reproduce_next_point(class_count, options):
    run = fit_mlp(class_count, optimizer="plain", **options)
    objective, point, next_point = run.objective, run.get_points(4), run.get_points(5)
    rows = objective.rows[run.batches.get_row_indices(4)]
    batch_fraction = len(rows) / 70 if objective.is_summed else 1
    for index, (l1, l2) in enumerate(objective.penalties[0].T):
        row_gradients = [
            np.prod([factor.value for factor in trace_backpropagation(objective, point, row, index).factors])
            for row in rows
        ]
        g = np.sum(row_gradients) if objective.is_summed else np.mean(row_gradients)
        g += batch_fraction * (l1 * np.sign(point[index]) + 2 * l2 * point[index])
        assert next_point[index] - point[index] == pytest.approx(-0.01 * g, rel=1e-9, abs=1e-15)


def test_backpropagation_matches_worked_example():
    """Check a 2-2-1 network on the row (1, 2) of class 1."""
    start = [0.1, 0.2, -0.3, 0.4, 0, 0.5, 0.7, -0.6, 0.2]
    run = gdviz.fit(
        [[1, 2], [0, 1]], [1, 0], model="mlp", layers=2, start=start, scale="none", lr=1, epochs=0
    )
    chain = trace_backpropagation(run.objective, run.get_points(0), run.objective.rows[0], 3)
    p = 1 / (1 + np.exp(-(0.7 * np.tanh(0.5) - 0.6 * np.tanh(1) + 0.2)))
    assert chain.title == "The weight from input 2 to unit 2 of layer 1"
    assert run.objective.parameter_names[3] == "w1[2,2]"
    np.testing.assert_allclose(chain.preactivations[1], [0.5, 1])
    np.testing.assert_allclose(chain.activations[-1], [p])
    assert [(factor.caption, factor.value) for factor in chain.factors] == [
        ("output error", pytest.approx(p - 1)),
        ("outgoing weight", -0.6),
        ("derivative of tanh", pytest.approx(1 - np.tanh(1) ** 2)),
        ("input activation", 2),
    ]
    assert chain.gradient == pytest.approx(chain.deltas[1][1] * 2)


@pytest.mark.parametrize(
    "layer_spec", ["8,4", " 8 4 ", "[8, 4]", "(8, 4,)", [8, 4], (8.0, "4"), np.array([8, 4])]
)
def test_layer_notations_are_parsed(layer_spec):
    assert LAYERS.parse(layer_spec) == LAYERS.parse(LAYERS.format_value((8, 4))) == (8, 4)


@pytest.mark.parametrize(
    "layer_spec",
    [
        "",
        [],
        "8,,4",
        "8.5",
        0,
        -1,
        513,
        [8] * 13,
        "nan",
        True,
        [[8, 4], 2],
        {8: 1},
        "8," * 10**6,
        range(10**9),
    ],
    ids=lambda layer_spec: repr(layer_spec)[:20],
)
def test_invalid_layers_raise(layer_spec):
    with pytest.raises(InputError, match="up to 12 layers of 1 to 512 units"):
        LAYERS.parse(layer_spec)


def test_random_layers_parse_or_raise_input_error(resource_limits):
    rng = np.random.default_rng(0)
    tokens = [*"0189,; .-+e[]()\n\0x_٣²", "512", "inf", "1e999", "9" * 5000, " " * 10**5]
    objects = [
        8,
        2.0,
        "4",
        None,
        b"8",
        1j,
        10**400,
        np.nan,
        np.True_,
        [],
        [8],
        [[1], [2, 3]],
        {8},
        np.array(3),
    ]
    objects += [np.ones((2, 2)), np.array(["8"]), range(10**30), object()]
    values = ["".join(tokens[i] for i in rng.integers(len(tokens), size=n % 7)) for n in range(1500)]
    values += [[objects[i] for i in rng.integers(len(objects), size=n % 4)] for n in range(300)]
    accepted_count = 0
    for value in [*values, *objects]:
        try:
            sizes = LAYERS.parse(value)
        except InputError as error:
            assert len(str(error)) < 300
            continue
        accepted_count += 1
        assert 1 <= len(sizes) <= 12 and all(type(size) is int and 1 <= size <= 512 for size in sizes)
        assert LAYERS.parse(LAYERS.format_value(sizes)) == sizes
    assert accepted_count > 50


def test_excessive_parameter_count_raises():
    with pytest.raises(InputError, match="2-512-512-1 has 264,705 parameters"):
        fit_mlp(layers=[512, 512])
