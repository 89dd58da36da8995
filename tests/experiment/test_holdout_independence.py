"""No default, automatic choice or fix depends on the values in the test rows."""

import numpy as np
import pytest

import gdviz


def make_data(task):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(60, 15 if task == "wide" else 1))
    y = np.sin(2 * x[:, 0]) + 0.3 * rng.normal(size=60)
    return x, {"classes": y > 0, "separable": x[:, 0] > 0}.get(task, y).astype(float)


def get_choices(run):
    fix = run.find_fix()
    return run.config, run.objective.scale, run.params, run.status, fix and (fix.keywords, fix.advice)


@pytest.mark.parametrize(
    ("task", "options", "has_fix"),
    [
        ("curve", {}, False),
        ("curve", {"lr": 5}, True),
        ("curve", {"method": "sgd", "lr": 0.1, "epochs": 30}, True),
        ("curve", {"degree": 3}, False),
        ("curve", {"degree": 14}, True),
        ("curve", {"degree": 9, "scale": "standard", "epochs": 300}, True),
        ("curve", {"model": "sine"}, False),
        ("wide", {}, True),
        ("wide", {"l1": 0.1}, True),
        ("classes", {"model": "logistic"}, False),
        ("separable", {"model": "logistic"}, True),
        ("wide", {"model": "mlp", "epochs": 200}, True),
        ("curve", {"model": "mlp"}, None),
    ],
    ids=str,
)
def test_choices_ignore_test_rows(task, options, has_fix):
    x, y = make_data(task)
    options = {**options, "holdout": 0.5, "split": "tail"}
    run = gdviz.fit(x, y, **options)
    assert has_fix in (None, run.fix is not None)
    # A copy of the training rows hides any overfitting, and distant rows with other targets mimic it.
    for test_x, test_y in ((x[:30], y[:30]), (100 * x[30:] + 7, 1 - y[30:])):
        other_run = gdviz.fit(np.r_[x[:30], test_x], np.r_[y[:30], test_y], **options)
        assert other_run.test_loss() != run.test_loss()
        assert get_choices(other_run) == get_choices(run)
