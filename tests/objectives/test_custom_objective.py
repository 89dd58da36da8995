"""An objective with only the five members of `Objective`."""

import numpy as np
import pytest

from gdviz.api import Run, fit, race
from gdviz.experiment.documents.plot_specs import get_available_plots
from gdviz.experiment.experiment import Experiment
from gdviz.experiment.setup import Setup
from gdviz.models.common.capabilities import LinearTerms, Penalized, Supervised
from gdviz.models.mlp.capabilities import Layered
from gdviz.objectives.capabilities import Compiled, KnownMinima, Predictor
from gdviz.objectives.formula.capabilities import Symbolic
from gdviz.objectives.local_geometry import is_in_flat_region
from gdviz.objectives.protocol import Objective
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.plots.scene.scene import build_scene
from gdviz.utils.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 2)) * [1, 2]
Y = X @ [1.5, -0.5] + 0.7 + RNG.normal(0, 0.1, 20)
DESIGN_MATRIX = np.column_stack([X, np.ones(20)])


class LeastSquaresObjective:
    parameter_names = ("a", "b", "c")
    sample_count = 20

    def initialize_parameters(self, seed):
        return np.array([-1.0, 1.0, 2.0])

    def compute_loss(self, parameters, batch=None):
        return np.mean((DESIGN_MATRIX @ parameters - Y)[slice(None) if batch is None else batch] ** 2)

    def compute_gradient(self, parameters, batch=None):
        rows = slice(None) if batch is None else batch
        return 2 * (DESIGN_MATRIX[rows] @ parameters - Y[rows]) @ DESIGN_MATRIX[rows] / len(Y[rows])


class DoubleWellObjective:
    """Non-convex, with minima where each parameter is ±1."""

    sample_count = 0

    def __init__(self, offset=0.0, parameter_count=4):
        self.offset, self.parameter_names = offset, tuple(f"p{index}" for index in range(parameter_count))

    def initialize_parameters(self, seed):
        return np.linspace(0.3, 2, len(self.parameter_names))

    def compute_loss(self, parameters, batch=None):
        assert batch is None
        return float(np.sum((parameters**2 - 1) ** 2)) + self.offset

    def compute_gradient(self, parameters, batch=None):
        assert batch is None
        parameters *= 4 * (parameters**2 - 1)  # modifying the argument must be harmless
        return parameters


def train_objective(objective, **options):
    return Run(Setup.from_experiment(Experiment(objective=objective).with_options(options))).run_to_end()


def assert_paths_match(**options):
    options = {"epochs": 10, "start": (-1, 1, 2), **options}
    if not OPTIMIZERS[options["optimizer"]].has_line_search:
        options["lr"] = 0.05
    expected = fit(X, Y, scale="none", **options)
    setup = Setup.from_experiment(Experiment(objective=LeastSquaresObjective()).with_options(options))
    setup.objective.parameter_scale = expected.objective.parameter_scale  # sizes the first step of L-BFGS
    np.testing.assert_allclose(Run(setup).run_to_end().path, expected.path, atol=1e-8)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_array_path_equals_compiled_path(optimizer):
    assert_paths_match(optimizer=optimizer)


@pytest.mark.parametrize("order", ["shuffle", "file", "replace"])
@pytest.mark.parametrize("batch_size", [1, 6, 20])
def test_batches_and_clipping_equal_compiled_path(order, batch_size):
    assert_paths_match(optimizer="momentum", method="minibatch", batch_size=batch_size, order=order, clip=2)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedule_equals_compiled_path(schedule):
    assert_paths_match(optimizer="plain", schedule=schedule)


def test_update_fn_receives_full_vectors(monkeypatch):
    shapes = []
    monkeypatch.setattr(np, "sqrt", lambda value: shapes.append(np.shape(value)) or value**0.5)
    train_objective(DoubleWellObjective(parameter_count=100), optimizer="adam", lr=0.01, epochs=3)
    assert shapes.count((100,)) == 3


def test_replay_is_exact():
    run = train_objective(LeastSquaresObjective(), optimizer="adam", method="sgd", lr=0.01, epochs=3)
    assert np.array_equal(run.explain(37).point_after, run.path[38])
    assert "gradient g" in str(run.explain(37))


@pytest.mark.parametrize("offset", [0, 1000, -1000])
@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({}, "converged"),
        ({"optimizer": "adam"}, "converged"),
        ({"lr": 1e-4, "epochs": 100}, "unfinished"),
        ({"lr": 1, "epochs": 100}, "diverged"),
    ],
)
def test_diagnosis_and_fix_ignore_loss_offset(offset, options, status):
    run = train_objective(DoubleWellObjective(offset), **options)
    assert run.status == status
    fixed_run = train_objective(DoubleWellObjective(offset), **options | (run.fix or {}))
    assert fixed_run.status == "converged"
    np.testing.assert_allclose(np.abs(fixed_run.params), 1, atol=0.02)


def test_unbounded_loss_is_diagnosed_as_unbounded():
    objective = DoubleWellObjective()
    objective.compute_loss = lambda parameters, batch: -parameters @ parameters
    objective.compute_gradient = lambda parameters, batch: -2 * parameters
    assert "without bound" in train_objective(objective, lr=0.1, epochs=500).message


def test_wrong_gradient_shape_is_rejected():
    objective = DoubleWellObjective()
    objective.compute_gradient = lambda parameters, batch: 1.0
    with pytest.raises(InputError, match=r"compute_gradient must return shape \(4,\), got \(\)"):
        train_objective(objective)


def test_different_objectives_cannot_be_compared():
    with pytest.raises(InputError, match="objective"):
        race(*(train_objective(DoubleWellObjective(offset), lr=0.01, epochs=1) for offset in (0, 1)))


@pytest.mark.parametrize(
    "objective", [DoubleWellObjective(), DoubleWellObjective(parameter_count=1), LeastSquaresObjective()]
)
def test_applicable_exports_are_written(objective, tmp_path):
    run = train_objective(objective, lr=0.02, epochs=30)
    plots = get_available_plots(build_scene([run]))
    assert {"surface", "loss", "step"} <= plots.keys()
    for plot in ("all", *plots):
        run.export(tmp_path / "run.png", plot=plot)
    run.export(tmp_path / "run.csv")
    assert len((tmp_path / "run.csv").read_text().splitlines()) == 32
    for name in ("run.py", "run.gdviz"):
        with pytest.raises(InputError, match="written in Python"):
            run.export(tmp_path / name)


def test_flatness_is_measured_beyond_two_parameters():
    objective = train_objective(DoubleWellObjective(), lr=0.01, epochs=0).objective
    assert not is_in_flat_region(objective, np.ones(4))
    objective.source.compute_loss = lambda parameters, batch: parameters[:3] @ parameters[:3]
    objective.source.compute_gradient = lambda parameters, batch: parameters * [2, 2, 2, 0]
    assert is_in_flat_region(objective, np.zeros(4))


DATA_CAPABILITIES = {Predictor, Supervised, Penalized, LinearTerms}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": "line"}, {Compiled, KnownMinima, *DATA_CAPABILITIES}),
        ({"model": "sine"}, {Compiled, KnownMinima, *DATA_CAPABILITIES}),
        ({"model": "mlp"}, {Compiled, Layered, *DATA_CAPABILITIES}),
        ({"landscape": "bowl"}, {Compiled, KnownMinima, Symbolic}),
        (None, set()),
    ],
)
def test_objective_has_expected_capabilities(options, expected):
    experiment = (
        Experiment().with_options(options) if options else Experiment(objective=DoubleWellObjective())
    )
    objective = Setup.from_experiment(experiment).objective
    capabilities = {Compiled, KnownMinima, Layered, Symbolic, *DATA_CAPABILITIES}
    assert isinstance(objective, Objective)
    assert {capability for capability in capabilities if isinstance(objective, capability)} == expected
