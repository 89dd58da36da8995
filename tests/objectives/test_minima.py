"""Minima without a closed form, against textbook values and brute-force search."""

import numpy as np
import pytest

import gdviz
from gdviz.analysis.tuning.formula_defaults import build_formula_objective
from gdviz.objectives.minima import find_local_minimum, is_plateau, is_saddle


def make_objective(*data, **options):
    return gdviz.fit(*data, lr=1e-9, epochs=0, **options).objective


# Formulas in U and V, each with the position of a global minimum.
BENCHMARK_FUNCTIONS = {
    "folium": ("U^3 + V^3 - 3U*V", (1, 1)),
    "easom": ("-cos(U)cos(V)exp(-((U - pi)^2 + (V - pi)^2))", (np.pi, np.pi)),
    "rosenbrock": ("(1 - U)^2 + 100(V - U^2)^2", (1, 1)),
    "rastrigin": ("20 + U^2 - 10cos(2pi U) + V^2 - 10cos(2pi V)", (0, 0)),
    "beale": ("(1.5 - U + U*V)^2 + (2.25 - U + U*V^2)^2 + (2.625 - U + U*V^3)^2", (3, 0.5)),
    "three-hump camel": ("2U^2 - 1.05U^4 + U^6/6 + U*V + V^2", (0, 0)),
    "styblinski-tang": ("(U^4 - 16U^2 + 5U + V^4 - 16V^2 + 5V)/2", (-2.903534, -2.903534)),
    "narrow basin": ("1 - exp(-40((U - 1)^2 + (V + 2)^2))", (1, -2)),
}


@pytest.mark.parametrize(("center", "unit"), [(0, 1), (-2000, 100), (3, 0.001)])
@pytest.mark.parametrize("name", BENCHMARK_FUNCTIONS)
def test_default_start_converges_at_any_scale(name, center, unit):
    text, expected_point = BENCHMARK_FUNCTIONS[name]
    text = text.replace("U", f"((x - {center})/{unit})").replace("V", f"((y - {center})/{unit})")
    run = gdviz.fit(formula=text)
    assert run.status == "converged"
    np.testing.assert_allclose((np.array(run.params) - center) / unit, expected_point, atol=5e-3)


@pytest.mark.parametrize(
    ("formula", "start"),
    [("x^2 + 5y^2", (-3, 2)), ("(1-x)^2 + 100(y-x^2)^2", (-3, 2)), ("x^4", (-3,)), ("(x + 3)^2", (3,))],
)
def test_default_start_is_kept_unless_at_minimum(formula, start):
    assert make_objective(formula=formula).default_start == start


@pytest.mark.parametrize(
    ("formula", "expected_point"),
    [
        ("|x - 1|", 1),
        ("x ln x", 1 / np.e),
        ("x^3 - 3x", 1),
        ("(x/50 + 1e9)^2", -5e10),
        ("x^10 + 1", 0),
        ("(w - 1e4)^4", 1e4),
        ("exp(x) - 1000x", np.log(1000)),
        ("x^4 - 1e6x^2 - 1e5x", np.roots([4, 0, -2e6, -1e5]).max()),
    ],
)
def test_univariate_minimum_is_found(formula, expected_point):
    minimum = make_objective(formula=formula).minima[0]
    assert minimum.manifold is None
    assert minimum.point == pytest.approx([expected_point], rel=1e-6, abs=0.05 if "^10" in formula else 1e-6)


def test_unbounded_oscillation_keeps_default_limits():
    objective = make_objective(formula="x cos(0.15 pi x)")
    assert objective.default_limits == ((-5, 5),)
    assert objective.minima[0].point == pytest.approx(7.26926, abs=1e-3)


@pytest.mark.usefixtures("resource_limits")
def test_random_formula_has_valid_minima_and_finite_start():
    rng = np.random.default_rng(0)

    def generate_formula(depth):
        if not depth:
            return rng.choice(["x", "y", "x", "(x - 3)", "2", "1e9", "1e-9 y"])
        templates = [
            "({}+{})",
            "({}-{})",
            "{}*{}",
            "{}/({})",
            "({})^2",
            "sin({})",
            "exp({})",
            "ln({})",
            "abs({})",
            "max({},{})",
        ]
        return rng.choice(templates).format(
            generate_formula(depth - 1), generate_formula(rng.integers(depth))
        )

    for text in (f"x^2/9 + {generate_formula(2)}" for _ in range(12)):
        objective = build_formula_objective(text, False)
        assert np.isfinite(objective.default_start).all()
        for point, loss, _ in objective.minima:
            assert not (
                objective.compute_loss(
                    point
                    + 1e-4 * objective.parameter_scale * rng.normal(size=(20, objective.parameter_count))
                )
                < loss - 1e-9 * (1 + abs(loss))
            ).any(), text


@pytest.mark.parametrize("formula", ["tan(exp(x)^2)", "tan(x^3)", "log|x|", "(x - 1.3)^3"])
def test_pole_or_inflection_is_not_minimum(formula):
    assert not gdviz.fit(formula=formula, lr=1, epochs=0).objective.minima


@pytest.mark.parametrize(
    ("formula", "distance"),
    [
        ("x^4 - 1e-4x^2", np.sqrt(5e-5)),
        ("x^4 - 1e-8x^2", np.sqrt(5e-9)),
        ("x^4 - 1e8x^2", np.sqrt(5e7)),
        ("x^3 - 3e-6x", 1e-3),
        ("x + 1e-6/x", 1e-3),
        ("1/x + x/1e8", 1e4),
        ("sqrt|x - 1.3|", 1.3),
        ("|x - 1.3|^0.25", 1.3),
    ],
)
def test_small_distant_and_nonsmooth_minima_are_found(formula, distance):
    assert abs(make_objective(formula=formula).minima[0].point[0]) == pytest.approx(distance, rel=1e-4)


def test_lowest_frequency_sets_search_limits():
    objective = make_objective(formula="sin(x) + sin(x/3) + sin(x/10) + cos(x/40) + x^2/1e4")
    x = np.linspace(-300, 300, 600_001)
    grid_losses = np.sin(x) + np.sin(x / 3) + np.sin(x / 10) + np.cos(x / 40) + x**2 / 1e4
    assert objective.minima[0].loss == pytest.approx(grid_losses.min(), abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "start"),
    [("(x + 3.1)^2 + exp(x/90)", 3), ("(x + 3.2)^2 + exp(x/90)", -3), ("(x - 1)^10", -3), ("(x - 1)^4", -3)],
)
def test_default_start_is_kept_unless_too_near_minimum(formula, start):
    assert make_objective(formula=formula).default_start == (start,)


def test_narrow_basin_sets_start_and_limits():
    objective = make_objective(formula="1 - exp(-1e4(x - 1)^2)")
    assert abs(objective.default_start[0] - 1) < objective.parameter_scale[0] < 0.1


def test_constant_has_one_minimum():
    assert len(make_objective(formula="1").minima) == 1


def test_two_element_start_gives_two_parameters():
    assert make_objective(formula="y^2").parameter_count == 1
    assert gdviz.fit(formula="y^2", start=(1, 2), lr=0.25, epochs=1).params == (1, 1)


MANIFOLD_DISTANCES = {
    "x^2 y^2": lambda x, y: np.minimum(abs(x), abs(y)),
    "(x^2 + y^2 - 1)^2": lambda x, y: abs(np.hypot(x, y) - 1),
    "(x - y)^2": lambda x, y: abs(x - y) / 2**0.5,
    "x^2 - 2xy + y^2 + 7": lambda x, y: abs(x - y) / 2**0.5,
    "|3x + 4y - 1|": lambda x, y: abs(3 * x + 4 * y - 1) / 5,
    "(x^2 + y^2 - 1e6)^2": lambda x, y: abs(np.hypot(x, y) - 1000),
}


@pytest.mark.parametrize(("formula", "distance"), MANIFOLD_DISTANCES.items())
def test_manifold_is_single_minimum_with_projection(formula, distance):
    objective = make_objective(formula=formula)
    (minimum,), scale = objective.minima, objective.parameter_scale[0]
    assert np.nanmax(distance(*minimum.manifold.T)) < 1e-6 * scale
    for point in np.random.default_rng(0).uniform(-1, 1, (6, 2)) * scale:
        projection = find_local_minimum(objective, point).point
        assert distance(*projection) < 1e-9 * scale
        assert np.linalg.norm(projection - point) == pytest.approx(distance(*point), abs=1e-3 * scale)
        np.testing.assert_allclose(
            objective.find_nearest_best_minimum(projection).point, projection, atol=1e-9 * scale
        )
        assert not is_plateau(objective, projection) and not is_saddle(objective, projection)


def test_manifold_extends_beyond_limits():
    nearest_minimum = make_objective(formula="(x - y)^2").find_nearest_best_minimum(np.array([1000.0, 1002]))
    np.testing.assert_allclose(nearest_minimum.point, [1001, 1001])


@pytest.mark.parametrize("x", [-1.5, 100])
def test_local_minimum_outside_search_is_not_plateau(x):
    objective = make_objective(formula="x cos(0.15 pi x)", start=(10, 0))
    assert not is_plateau(objective, find_local_minimum(objective, np.array([x, 0.0])).point)


@pytest.mark.parametrize("formula", ["|x|", "sqrt|x|", "|x| + 2|y|", "sqrt(x^2 + y^2)"])
def test_local_search_reaches_nonsmooth_minimum(formula):
    objective = make_objective(formula=formula)
    assert find_local_minimum(objective, np.array(objective.default_start)).point == pytest.approx(
        0, abs=1e-6
    )


def test_flat_minimum_has_endpoints():
    objective = make_objective(formula="max(0, |x| - 1)")
    (flat_minimum,) = objective.minima
    np.testing.assert_allclose(flat_minimum.manifold, [[-1], [1]])
    assert [objective.find_nearest_best_minimum(np.array([x])).point[0] for x in (0.3, 4)] == pytest.approx(
        [0.3, 1]
    )


@pytest.mark.parametrize("formula", ["x^2 + y^8", "(1-x)^2 + 1e4(y-x^2)^2"])
def test_ill_conditioned_minimum_is_isolated(formula):
    assert [minimum.manifold for minimum in make_objective(formula=formula).minima] == [None]


@pytest.mark.parametrize(
    ("formula", "point", "minimum_count"),
    [
        ("min(1, x^2 + y^2)", (3, 3), 1),
        ("min(1, x^2) + y^2", (3, 0), 1),
        ("exp(-100x^2) + y^2", (4, 0), 0),
        ("exp(-x^2)", (40,), 0),
        ("-exp(-x^2 - y^2)", (40, 0), 1),
    ],
)
def test_plateau_is_not_minimum(formula, point, minimum_count):
    objective = make_objective(formula=formula)
    assert len(objective.minima) == minimum_count
    assert is_plateau(objective, np.array(point, float))


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_saturated_neuron_is_on_plateau(scale):
    x = np.arange(1959.0, 2023)
    y = 1.6 * x - 2820
    objective = make_objective(x, y, model="network", scale=scale)
    assert objective.minima == ()
    assert objective.lowest_point.loss == pytest.approx(np.mean((x * (x @ y) / (x @ x) - y) ** 2), rel=1e-5)
    assert is_plateau(objective, objective.transform.from_data(np.array([y.mean(), 1])))


RNG = np.random.default_rng(0)
SINE_CASES = {
    "one cycle": (np.linspace(0, 2 * np.pi, 50), 1, 1, 0),
    "a year of hours": (np.arange(8760.0), 5, 2 * np.pi / 24, 1),
    "irregular": (RNG.uniform(0, 100, 300), -2, 3.3, 0.5),
    "two clusters": (RNG.uniform(0, 5, 200) + 60 * (np.arange(200) % 2), 1e6, 7, 0),
    "years": (1950 + np.arange(600) / 12, 3, 2 * np.pi / 11, 0),
    "timestamps": (1.7e9 + 3600 * np.arange(720), 4, 2 * np.pi / 86400, 0),
    "microseconds": (np.arange(400) * 1e-6, 1e-3, 2e5, 1e-4),
    "less than a cycle": (np.linspace(0, 1, 30), 2, 1.2, 0),
}


@pytest.mark.parametrize("name", SINE_CASES)
def test_sine_model_recovers_amplitude_and_frequency(name):
    x, amplitude, frequency, noise = SINE_CASES[name]
    y = amplitude * np.sin(frequency * x) + np.random.default_rng(1).normal(0, noise, len(x))
    run = gdviz.fit(x, y, model="sine")
    assert run.status == "converged"
    for params in (run.optimum, run.params):
        assert np.sign(params[1]) * np.array(params) == pytest.approx(
            [amplitude, frequency], rel=0.05 if noise else 1e-3
        )
    assert run.train_loss() <= np.mean((amplitude * np.sin(frequency * x) - y) ** 2) + 1e-6 * y.var()


@pytest.mark.parametrize("seed", range(5))
def test_sine_minimum_is_no_worse_than_grid_search(seed):
    """The phase and the mean are offset, so the highest spectral peak need not be the best fit."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, 60)) + rng.choice([0, -5, 30])
    y = np.sin(rng.uniform(0.3, 9) * x + rng.uniform(0, 6)) + rng.normal(rng.normal(0, 0.4), 0.3, 60)
    sines = np.sin(np.linspace(0.001, np.pi / np.median(np.diff(x)), 20_000)[:, None] * x)
    grid_min_loss = np.min(y @ y - (sines @ y) ** 2 / np.sum(sines**2, axis=1)) / len(x)
    assert make_objective(x, y, model="sine").lowest_point.loss <= grid_min_loss * (1 + 1e-4)


def test_sine_on_linear_data_avoids_high_frequency():
    assert gdviz.fit([1, 2, 3, 4], [2, 4, 6, 8], model="sine").train_loss() < 0.1


def test_wave_sample_stalls_in_local_minimum():
    run = gdviz.fit(sample="wave")
    assert run.status == "stuck"
    assert find_local_minimum(run.objective, run.get_points(-1)).loss in [
        minimum.loss for minimum in run.objective.minima[2:]
    ]


@pytest.mark.parametrize("formula", ["5+0*x", "x-x", "sin(x)*0+1"])
def test_constant_formula_of_one_variable_converges(formula):
    run = gdviz.fit(formula=formula)
    assert run.status == "converged"
    assert run.objective.parameter_scale.min() > 0
