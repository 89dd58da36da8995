import numpy as np
import pytest

import gdviz

X = np.linspace(1, 5, 30)
MULTIMODAL_OPTIONS = {"formula": "x*cos(0.15*pi*x)", "start": [10], "epochs": 10}
NEWTON = {"optimizer": "newton"}


@pytest.mark.parametrize(
    ("options", "cause", "expected_text", "fix_keys"),
    [
        ({"loss": "sse", "lr": 0.05}, "summed", "a sum over 80 rows", {"loss"}),
        ({"loss": "sse", "lr": 0.1, "method": "minibatch", "batch_size": 8}, "summed", "over 8 rows", None),
        ({"loss": "sse", "lr": 1}, "", "above the stable limit", {"lr"}),
        ({"l2": 100, "lr": 0.05}, "penalty", "penalty of 100 multiplies the curvature by 37", {"lr"}),
        ({"l2": 100, "lr": 1}, "", "above the stable limit", {"lr"}),
        ({"l2": 1e4, "epochs": 100}, "penalty", "makes the loss ill-conditioned", None),
        ({"l1": 30, "lr": 0.05}, "kink", "L1 penalty", None),
        ({"clip": 0.01, "epochs": 200}, "clip", "to a norm of 0.01", {"clip"}),
        ({"optimizer": "adamw", "weight_decay": 1}, "decay", "has stopped", {"weight_decay"}),
        ({**MULTIMODAL_OPTIONS, "lr": 2}, "jumped", "into a worse basin", {"lr", "epochs"}),
        ({**MULTIMODAL_OPTIONS, **NEWTON}, "climbs", "has climbed to a maximum", {"optimizer", "epochs"}),
        (
            {**MULTIMODAL_OPTIONS, **NEWTON, "start": [12], "lr": 0.1},
            "climbs",
            "approaching a maximum",
            None,
        ),
        ({**NEWTON, "loss": "huber"}, "singular", "Hessian is singular", {"optimizer"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_diagnosis_reports_cause_and_fix(options, cause, expected_text, fix_keys):
    run = gdviz.fit(**options)
    assert (run.diagnosis.cause, expected_text in run.diagnosis.message) == (cause, True), (
        run.diagnosis.message
    )
    assert fix_keys is None or run.fix.keys() == fix_keys


@pytest.mark.parametrize(("y_max", "cause"), [(90, ""), (110, "large-y"), (1e6, "large-y")])
def test_large_target_is_diagnosed_for_adam(y_max, cause):
    run = gdviz.fit(X - 3, y_max * X / 5, optimizer="adam", lr=0.05, epochs=400, scale="none")
    assert run.diagnosis.cause == cause
    assert not cause or run.fix["scale"] == "standard"


@pytest.mark.parametrize(("condition", "cause"), [(95, ""), (105, "narrow")])
def test_ill_conditioning_threshold_is_100(condition, cause):
    assert gdviz.fit(landscape="bowl", condition=condition, lr=1e-3, epochs=100).diagnosis.cause == cause


def test_degenerate_minimum_has_no_condition_number():
    assert gdviz.fit(formula="x^2 + y^4", lr=0.01, epochs=1).condition_number is None
    assert gdviz.fit(formula="(x^2 + y^2 - 1)^2", lr=0.001, epochs=1).condition_number is None
    ill_conditioned_run = gdviz.fit(formula="x^2 + x^4 + 1e-8 y^2", lr=0.01, epochs=1)
    assert ill_conditioned_run.condition_number == pytest.approx(1e8, rel=1e-3)
