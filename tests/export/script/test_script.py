import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gdviz
from gdviz.export.script import write_script
from gdviz.models.common.losses import LOSSES
from gdviz.models.common.scaling import SCALES
from gdviz.models.mlp.options import ACTIVATIONS
from gdviz.models.registry import MODELS
from gdviz.objectives.formula.objective import LANDSCAPES
from gdviz.objectives.formula.tokenizer import FUNCTIONS
from gdviz.optimizers import OPTIMIZERS
from gdviz.optimizers.schedules import SCHEDULES
from gdviz.training.bugs.registry import BUGS

MINIBATCH_OPTIONS = {"method": "minibatch", "batch_size": 7, "epochs": 4, "lr": 0.01, "seed": 5}
FULL_VECTOR_OPTIMIZERS = [
    name for name, optimizer_spec in OPTIMIZERS.items() if not optimizer_spec.is_per_coordinate
]
NONQUADRATIC_SOURCES = [{"landscape": "rosenbrock"}, {"sample": "blobs"}, {"sample": "blobs", "l2": 0.1}]
PROXIMAL_SOURCES = [
    {"sample": "curve", "degree": 4, "scale": "whiten", "loss": "sse", "l2": 0.1},
    {"sample": "curve", "degree": 4, "scale": "center", "loss": "mae"},
    {"sample": "three-classes", "scale": "standard"},
    {"sample": "three-classes", "scale": "whiten"},
    {"sample": "moons", "layers": [3, 2]},
]
PROXIMAL_BUGS = ["sequential", "skipped-row", "penalised-intercept"]
CASES = [
    {},
    {"epochs": 0},
    *(
        {"optimizer": name, **MINIBATCH_OPTIONS}
        for name, optimizer_spec in OPTIMIZERS.items()
        if optimizer_spec.is_per_coordinate
    ),
    *({"schedule": name, **MINIBATCH_OPTIONS} for name in SCHEDULES),
    *(
        {"loss": name, "scale": "standard", "l1": 0.1, "l2": 0.2, **MINIBATCH_OPTIONS}
        for name in LOSSES
        if name != "log"
    ),
    *({"model": name, "scale": "standard", "holdout": 0.25, **MINIBATCH_OPTIONS} for name in MODELS),
    *({"landscape": name, "epochs": 50, "lr": 0.0005} for name in LANDSCAPES),
    *({"method": "sgd", "order": order, "epochs": 3, "lr": 0.01} for order in ("shuffle", "file", "replace")),
    {"method": "minibatch", "batch_size": 500, "order": "replace", "epochs": 5, "lr": 0.01},
    {
        "loss": "huber",
        "delta": 0.4,
        "scale": "center",
        "holdout": 0.3,
        "split": "tail",
        "epochs": 30,
        "lr": 0.1,
    },
    {
        "sample": "valley",
        "scale": "standard",
        "optimizer": "adam",
        "epochs": 3000,
        "lr": 0.5,
        "start": "random",
    },
    {"schedule": "cosine", "epochs": 900, "tolerance": 1e-3, "lr": 0.1},
    {"landscape": "two-wells", "noise": 2, "epochs": 200, "lr": 0.01},
    {"formula": "sqrt(1 + x^2) + max(x, y)^2 / exp(y) + y^2", "epochs": 40, "lr": 0.01},
    {"formula": "3 t^2 + sin t", "noise": 0.5, "epochs": 9, "lr": 0.1, "clip": 2},
    *({"sample": "homes", "scale": name, "l1": 0.3, "l2": 2, "epochs": 9, "lr": 1e-8} for name in SCALES),
    *(
        {"sample": "curve", "degree": 4, "scale": name, "intercept": False, **MINIBATCH_OPTIONS, "lr": 1e-4}
        for name in SCALES
    ),
    *(
        {"sample": "blobs", "degree": 3, "scale": name, "l2": 0.1, **MINIBATCH_OPTIONS, "lr": 1e-3}
        for name in SCALES
    ),
    *({"sample": "three-classes", "scale": name, "l1": 0.1, **MINIBATCH_OPTIONS} for name in SCALES),
    {"sample": "three-classes", "intercept": False, **MINIBATCH_OPTIONS},
    *({"sample": "wave", "scale": name, **MINIBATCH_OPTIONS} for name in ("none", "features")),
    *(
        {"sample": "moons", "activation": name, "layers": [3, 2], "l2": 0.1, **MINIBATCH_OPTIONS}
        for name in ACTIVATIONS
    ),
    {
        "sample": "homes",
        "model": "mlp",
        "degree": 2,
        "scale": "whiten",
        "loss": "huber",
        "l1": 0.1,
        **MINIBATCH_OPTIONS,
    },
    {"sample": "three-classes", "model": "mlp", **MINIBATCH_OPTIONS},
    *(
        {"optimizer": name, **source, "epochs": 3}
        for name in FULL_VECTOR_OPTIMIZERS
        for source in NONQUADRATIC_SOURCES
    ),
    *(
        {"mistake": name, "optimizer": "adam", "l2": 0.3, "sample": "homes", **MINIBATCH_OPTIONS}
        for name in BUGS
    ),
    *(
        {"mistake": name, "variant": 2, "loss": "sse", **MINIBATCH_OPTIONS, "lr": 1e-3}
        for name in BUGS
        if BUGS[name].variants_help and name != "swapped"
    ),
    *({"optimizer": "proximal", "l1": 0.05, **source, **MINIBATCH_OPTIONS} for source in PROXIMAL_SOURCES),
    *({"mistake": name, "optimizer": "proximal", "l1": 0.3, **MINIBATCH_OPTIONS} for name in PROXIMAL_BUGS),
    *({"optimizer": "newton", "sample": "three-classes", "l2": l2, "epochs": 3} for l2 in (0, 0.1)),
    {
        "optimizer": "newton",
        "sample": "homes",
        "loss": "sse",
        "l2": 3,
        "scale": "whiten",
        **MINIBATCH_OPTIONS,
        "lr": 0.5,
    },
    {"mistake": "skipped-row", "variant": 3, "rows": 15, **MINIBATCH_OPTIONS},
    {"mistake": "sequential", "landscape": "bowl", "epochs": 5},
    {"formula": "0^x + x^2 + y^2", "start": (1, 1), "epochs": 3, "lr": 0.1},
    {"lr": 5},
    {"sample": "s-curve", "lr": 0.2, "epochs": 2000},
    {"lr": 1e100, "method": "sgd"},
    {"formula": "log(x) + y^2", "start": (1, 1), "lr": 0.1},
]


def run_script(script, capsys):
    runpy.run_path(script, run_name="__main__")
    return [float(token) for token in capsys.readouterr().out.partition(":")[2].split()]


@pytest.mark.parametrize("options", CASES, ids=str)
def test_script_reproduces_run(options, tmp_path, capsys):
    run = gdviz.fit(**options)
    write_script(run, tmp_path / "run.py")
    # A line search compares losses, which locate a minimum only to the square root of their precision.
    tolerance = 1e-9 if run.config.optimizer.is_per_coordinate else 1e-6
    assert run_script(tmp_path / "run.py", capsys) == pytest.approx(run.params, rel=tolerance, abs=1e-12)


def make_degenerate_data(rng):
    """Return x with dependent or constant columns, often more terms than rows, and a noisy y."""
    row_count, column_count = rng.choice([4, 6, 12, 30]), rng.choice([3, 5])
    x = rng.normal(size=(row_count, column_count))
    match rng.choice(["multiple", "constant", "sum", "binary", "one-hot", "independent"]):
        case "multiple":
            x[:, 1] = 3 * x[:, 0]
        case "constant":
            x[:, 1] = 0.1
        case "sum":
            x[:, -1] = x[:, :-1].sum(axis=1) + 1
        case "binary":
            x = 0.7 * np.resize([0, 1, 1, 0, 1, 0, 0], x.shape) + 0.1
        case "one-hot":
            x = np.eye(column_count)[np.arange(row_count) % column_count]
    return x, x @ rng.normal(size=column_count) + rng.normal(size=row_count)


# Newton's method under l1 is excluded: with a singular Hessian it diverges, and then so does its script.
DEGENERATE_OPTIONS = {
    "plain": [{"l1": 1e-12}, {"l1": 1e-3}, {"l1": 0.1, "l2": 0.1}, {"l2": 1e-12}],
    "proximal": [{"l1": 1e-12}, {"l1": 0.1}, {"l1": 2, "l2": 0.1}],
    "newton": [{}, {}, {"l2": 0.1}],
}


@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize("optimizer", DEGENERATE_OPTIONS)
def test_script_reproduces_run_on_degenerate_data(optimizer, class_count, tmp_path, capsys):
    for seed in range(30):
        rng = np.random.default_rng([seed, class_count])
        x, y = make_degenerate_data(rng)
        scale = rng.choice([*SCALES, "whiten"])
        options = {
            "lr": 0.5 if optimizer == "newton" else 1e-4 if scale in ("none", "center") else 0.01,
            "degree": rng.choice([1, 2] if class_count else [1, 2, 3]),
            **rng.choice(DEGENERATE_OPTIONS[optimizer]),
        }
        if class_count:
            y, options["model"] = y.argsort().argsort() * class_count // len(y), "logistic"
        run = gdviz.fit(x, y, optimizer=optimizer, scale=scale, epochs=8, **options)
        write_script(run, tmp_path / "run.py")
        # Whitening under a vanishing penalty amplifies rounding by 1e8, times the columns' condition number.
        is_amplified = scale == "whiten" and 1e-12 in options.values()
        tolerance = 1e-5 if is_amplified else 1e-7
        expected = pytest.approx(run.params, abs=tolerance * np.abs(run.params).max() + 1e-12)
        assert run_script(tmp_path / "run.py", capsys) == expected, (seed, scale, options)


@pytest.mark.parametrize("scale", ["center", "standard"])
def test_zero_absolute_error_has_zero_sign(scale, tmp_path, capsys):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, y = 0.7 * rng.integers(0, 3, (30, 3)), 0.3 * rng.integers(0, 4, 30)
        run = gdviz.fit(x, y, loss="mae", scale=scale, lr=0.01, epochs=5)
        assert run_script(run.export(tmp_path / "run.py").path, capsys) == pytest.approx(run.params, rel=1e-9)


def test_constant_column_is_centered_to_zero(tmp_path, capsys):
    x = np.column_stack([np.arange(9.0), np.full(9, 0.1)]) / 3
    run = gdviz.fit(x, np.cos(x[:, 0]), scale="center", optimizer="newton", lr=0.5, epochs=3)
    assert run_script(run.export(tmp_path / "run.py").path, capsys) == pytest.approx(run.params)


@pytest.mark.parametrize("values", [(0.1, 0.3), (0.7, 5.9)])
def test_square_of_binary_column_has_zero_weight(values, tmp_path, capsys):
    x, y = values * 10, np.resize([1, 3.0], 20) + np.cos(np.arange(20)) / 10
    run = gdviz.fit(x, y, degree=2)
    assert run.params == pytest.approx(np.insert(np.polyfit(x, y, 1), 1, 0), abs=1e-5)
    assert run_script(run.export(tmp_path / "run.py").path, capsys) == pytest.approx(run.params, abs=1e-9)


def test_too_deeply_nested_derivative_raises(tmp_path):
    run = gdviz.fit(formula="xy" * 300, start=(1, 1), lr=1e-9, epochs=1)
    with pytest.raises(gdviz.InputError, match="nested too deeply"):
        run.export(tmp_path / "run.py")


def test_script_needs_only_numpy_and_escapes_names(tmp_path):
    name = "\"\"\"'''\nraise SystemExit(3)\r\x00\\ {x} \ud800 η"
    run = gdviz.fit(pd.Series([1, 2, 4.0], name=name), pd.Series([2, 3, 9.0], name=name))
    write_script(run, tmp_path / "run.py")
    program = (
        "import runpy, sys; sys.modules.update(gdviz=None, numba=None, pandas=None, scipy=None);"
        "print(ascii(runpy.run_path('run.py', run_name='__main__')['COLUMNS'][0]))"
    )
    lines = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).splitlines()
    assert lines[0].startswith("slope and intercept: ") and lines[1:] == [ascii(name)]


def test_script_fits_embedded_data(tmp_path, capsys):
    write_script(gdviz.fit([1, 2, 4], [2, 3, 9], epochs=300), tmp_path / "run.py")
    text = (tmp_path / "run.py").read_text("utf-8")
    (tmp_path / "run.py").write_text(text.replace("\n4.0 9.0\n", "\n4.0 5.5\n"), "utf-8")
    assert run_script(tmp_path / "run.py", capsys) == pytest.approx(np.polyfit([1, 2, 4], [2, 3, 5.5], 1))


@pytest.mark.parametrize("function", sorted(FUNCTIONS))
def test_script_differentiates_every_function(function, tmp_path, capsys):
    arguments = "x y / 4, 0.3 - y" if function in ("min", "max") else "0.5 - x y / 4"
    formula = f"-{function}({arguments}) (x - 2)^3 / (1 + y^2) - (2 - x)^y + 2^(-x) - x^-1.5 - (x - y)"
    run = gdviz.fit(formula=formula, start=(0.7, 0.4), lr=0.01, epochs=3)
    write_script(run, tmp_path / "run.py")
    assert run.steps == 3 and run_script(tmp_path / "run.py", capsys) == pytest.approx(run.params, rel=1e-12)


def test_vanilla_descent_script_is_minimal(tmp_path):
    write_script(gdviz.fit([1, 2, 4], [2, 3, 9], scale="none", lr=0.01, epochs=300), tmp_path / "run.py")
    text = (tmp_path / "run.py").read_text("utf-8")
    assert len(text.splitlines()) < 40 and text.count("def ") == 1
    assert "theta = theta - lr * g" in text
