"""A fast subset of the sweep, with few optimizers because each requires compilation."""

import pytest

from tests.sweep.audit import audit_diagnosis, audit_separable_case
from tests.sweep.oracle import make_case, make_separable_case


@pytest.mark.parametrize("seed", range(80))
def test_diagnosis_agrees_with_oracle(seed):
    assert list(audit_diagnosis(make_case(seed, optimizers=("plain", "adam")))) == []


@pytest.mark.parametrize("seed", range(10))
def test_separable_classes_have_no_minimum(seed):
    assert list(audit_separable_case(make_separable_case(seed))) == []


def test_noisy_auto_lr_run_does_not_exceed_initial_loss():
    """The loss is so ill-conditioned that the highest stable learning rate stays near the initial loss."""
    assert list(audit_diagnosis(make_case(846))) == []
