"""Two-parameter paths are pinned: a saved experiment must give the same run in every release."""

import json
from pathlib import Path

import numpy as np
import pytest

import gdviz

PINNED_CASES = json.loads(Path(__file__).with_name("pinned_paths.json").read_text())
X = 2 + (np.arange(23) * 7 % 23) / 4
NOISE = (np.arange(23) * 5 % 11 - 5) / 4
DATASETS = {"numbers": (X, 1.5 * X - 4 + NOISE), "classes": (X, X + 2 * NOISE > 5), None: ()}


@pytest.mark.parametrize("case", PINNED_CASES, ids=lambda case: case["name"])
def test_path_matches_released_version(case):
    run = gdviz.fit(*DATASETS[case["points"]], **case["options"])
    actual_points = run.path[[1, run.steps // 2, run.steps]]
    if case["is_arithmetic"]:
        assert actual_points.tolist() == case["path"]
    else:  # sin, exp and similar functions differ in the last bit between C libraries
        np.testing.assert_allclose(actual_points, case["path"], rtol=1e-11)
