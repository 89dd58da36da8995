"""Runs stop at a degenerate minimum, except those in files that were saved before they did."""

import json

import pytest

import gdviz
from gdviz.experiment.documents import file_format
from gdviz.experiment.documents.document import Document
from gdviz.experiment.runs.run import Run
from gdviz.experiment.setup import Setup


@pytest.mark.parametrize(
    ("formula", "optimizer", "max_steps"),
    [
        ("x^4", "newton", 100),
        ("x^6 + y^2", "newton", 100),
        ("(x - 1000)^4 / 1e8 + 5", "newton", 100),
        ("(y - x^2)^2 + x^4", "newton", 100),
        ("x^4", "adam", 20_000),
        ("x^4", "plain", 500_000),
    ],
)
def test_run_stops_at_degenerate_minimum(formula, optimizer, max_steps):
    run = gdviz.fit(formula=formula, optimizer=optimizer)
    assert (run.status, run.steps <= max_steps) == ("converged", True)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_saved_run_keeps_step_count(tmp_path, is_legacy):
    run, path = gdviz.fit(formula="x^4", optimizer="newton"), tmp_path / "quartic.gdviz"
    file_format.save_document(Document(run.setup.experiment), None, path)
    if is_legacy:
        content = json.loads(path.read_text())
        del content["stopping_rule"]
        path.write_text(json.dumps(content))
    reloaded_run = Run(Setup.from_experiment(file_format.load_document(path).experiment)).run_to_end()
    assert reloaded_run.steps == (pytest.approx(271_391, rel=0.01) if is_legacy else run.steps)
