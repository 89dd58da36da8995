"""Runs with known results: published tables, torch.optim and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest

import gdviz

REFERENCE = json.loads(Path(__file__).with_name("reference_runs.json").read_text())
MULTIVARIATE_REFERENCE = json.loads(Path(__file__).with_name("reference_many.json").read_text())
REFERENCE = {
    "tables": REFERENCE["tables"] | MULTIVARIATE_REFERENCE["tables"],
    "cases": REFERENCE["cases"] + MULTIVARIATE_REFERENCE["cases"],
}


def load_points(name, find_public_file):
    if name in REFERENCE["tables"]:
        return REFERENCE["tables"][name]["x"], REFERENCE["tables"][name]["y"]
    if name == "exact-line":
        k = np.arange(1, 500)
        return k / 500, 1 + 3 * k
    return np.loadtxt(find_public_file(name), delimiter=",").T


@pytest.mark.filterwarnings("ignore:order has no effect")  # the cases also set `order` for a full batch
@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["name"])
def test_run_matches_reference(case, find_public_file):
    run = gdviz.fit(*load_points(case["data"], find_public_file), **case["options"])
    for step, params in case.get("params_at", {}).items():
        np.testing.assert_allclose(run.path[int(step)], params, rtol=case["rtol"])
    for step, loss in case.get("train_loss_at", {}).items():
        np.testing.assert_allclose(run.train_loss(int(step)), loss, rtol=case["rtol"])
    assert run.steps == max(map(int, case.get("params_at", {}) | case.get("train_loss_at", {})))
