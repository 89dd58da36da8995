import json
import re

import numpy as np
import pytest

import gdviz
from gdviz.experiment.fixes.conditions import FixContext
from gdviz.experiment.fixes.rules import FixCandidate, propose_fixes
from gdviz.experiment.fixes.search import _FixSearch
from gdviz.experiment.fixes.trials import FixTrialRunner
from gdviz.models.common.capabilities import Supervised
from gdviz.utils.formatting import format_number
from gdviz.utils.progress import report_progress_to

VALLEY = {"sample": "valley"}
SGD = {"method": "sgd", "lr": 0.05, "epochs": 40}


@pytest.mark.parametrize(
    ("options", "fix_keys"),
    [
        ({**VALLEY, "lr": 0.01}, {"scale"}),
        ({**VALLEY, "lr": 1e-4, "epochs": 5000}, {"scale", "lr"}),
        ({**VALLEY, "lr": 1e-4, "epochs": 5}, {"scale", "lr", "epochs"}),
        ({"lr": 1}, {"lr"}),
        ({"lr": 1e-9, "epochs": 300}, {"lr"}),
        ({"epochs": 10}, {"epochs"}),
        ({"tolerance": 0.01}, {"tolerance"}),
        (SGD, {"schedule"}),
        ({**SGD, "schedule": "power", "power": 0.01}, {"schedule", "power"}),
        ({"optimizer": "lion", "lr": 0.3}, {"lr"}),
        ({"optimizer": "previous-gradient", "momentum_rate": 0.5}, {"momentum_rate"}),
        ({"optimizer": "adamw", "weight_decay": 1}, {"weight_decay"}),
        ({"model": "logistic", "noise": 0}, {"l2"}),
        ({"landscape": "two-wells"}, {"optimizer"}),
        ({"landscape": "saddle", "start": (1, 0)}, {"start"}),
        ({"sample": "wave"}, {"method"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_fix_addresses_cause_and_converges(options, fix_keys):
    run = gdviz.fit(**options)
    fix = json.loads(json.dumps(run.fix, allow_nan=False))
    assert fix.keys() == fix_keys
    assert gdviz.fit(**{**options, **fix}).status == "converged"
    assert "To make it converge" in run.message


def test_nonconverging_fix_is_reported_as_improvement():
    options = {"formula": "abs(x) + 1e9 * abs(y)", "lr": 10}
    run = gdviz.fit(**options)
    assert "does not make it converge" in run.message
    assert gdviz.fit(**{**options, **run.fix}).train_loss() < run.train_loss(0)


@pytest.mark.parametrize("options", [{}, {"formula": "x + y"}])
def test_converged_or_unbounded_run_has_no_fix(options):
    assert gdviz.fit(**options).fix is None


def test_fix_search_resumes_after_cancellation():
    def raise_interrupt(fraction):
        raise KeyboardInterrupt

    run = gdviz.fit(lr=1)
    with pytest.raises(KeyboardInterrupt), report_progress_to(raise_interrupt):
        run.find_fix()
    assert run.find_fix().label == "Lower the learning rate to 0.054"


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"model": "logistic", "noise": 0}, {"l2": 0.03}),
        ({"landscape": "saddle", "start": (1, 0)}, {"start": [0.15, -1.84]}),
    ],
    ids=str,
)
def test_fix_uses_small_penalty_or_start_near_minimum(options, fix):
    assert gdviz.fit(**options).fix == fix


def test_changing_start_has_lowest_priority():
    assert "start" not in gdviz.fit(formula="x^10", lr=1e-5, epochs=100).fix
    assert "start" not in gdviz.fit(landscape="rosenbrock", lr=1e-6, epochs=100).fix


def test_fix_never_increases_final_loss():
    """This run passes exactly through the minimum, which no noisy run can match."""
    options = {
        "landscape": "bowl",
        "condition": 1,
        "noise": 1e-3,
        "optimizer": "momentum",
        "lr": 1,
        "epochs": 1,
    }
    run = gdviz.fit(**options)
    assert gdviz.fit(**options | run.fix).train_loss() <= run.train_loss()


def test_more_epochs_are_tried_before_full_batch():
    run = gdviz.fit(**SGD)
    candidates = propose_fixes(FixContext(run, run.diagnosis, run.options))
    tried_options = [candidate.keywords for candidate in candidates]
    assert tried_options.index({"epochs": 400}) < tried_options.index({"method": "batch"})


@pytest.mark.parametrize(("row_count", "max_epochs"), [(50, 500_000), (200_000, 299)])
def test_fix_trials_have_individual_and_total_budgets(row_count, max_epochs):
    run = gdviz.fit(sample="large", rows=row_count, loss="huber", lr=1e-9, epochs=1)
    trial_runner = FixTrialRunner(run, run.setup, 0)
    assert trial_runner.run_trial({"epochs": max_epochs + 2}) is None
    assert [bool(trial_runner.run_trial({"epochs": max_epochs})) for _ in range(5)] == [True] * 4 + [False]


@pytest.mark.parametrize("bug", ["uphill", "sequential", "frozen"])
def test_injected_bug_is_reported_and_fix_removes_it(bug):
    run = gdviz.fit(mistake=bug)
    assert (run.fix, run.lr, run.lr_limit) == ({"mistake": None}, gdviz.fit().lr, None)
    assert run.config.bug.description in run.diagnosis.message
    assert "rate" not in run.diagnosis.message


def test_fix_drops_unused_options():
    run = gdviz.fit(method="minibatch", batch_size=5, lr=0.1, epochs=1)
    changes = FixTrialRunner(run, run.setup, 0).get_effective_changes(
        {"method": "batch", "optimizer": "lbfgs", "lr": "auto"}
    )
    assert changes == {"method": "batch", "optimizer": "lbfgs", "batch_size": None, "lr": None}


def test_only_first_candidates_are_tried_individually():
    run = gdviz.fit(lr=1)
    candidates = [FixCandidate({name: 7}) for name in ("lr", "epochs", "seed", "clip")]
    tried_options = _FixSearch(run, run.diagnosis, FixTrialRunner(run, run.setup, 0))._iter_option_changes(
        iter(candidates)
    )
    assert [len(keywords) for keywords in tried_options] == [1, 1, 2, 3, 4]


def test_candidate_exceeding_option_limit_is_skipped():
    run = gdviz.fit(formula="x^2 + 1e-9 y^2", start=(1, 0.002), lr=0.3, epochs=2)
    assert run.diagnosis.remaining_steps > 50_000_000
    assert "epochs must be" not in run.message


def test_separable_fix_penalty_ignores_large_scale_column():
    x = np.random.default_rng(0).normal(size=(60, 3)) * [1, 1, 1000]
    y = x[:, 0] + x[:, 1] > 0
    fix = gdviz.fit(x, y, model="logistic").fix
    assert gdviz.fit(x, y, model="logistic", **fix).score(x, y) > 0.95


def describe_settings(run):
    """Map the label pattern expected for each changed setting to that setting's value in `run`."""
    config, objective = run.config, run.objective
    supervised = objective if isinstance(objective, Supervised) else None
    return {
        "learning rate": None if config.optimizer.has_line_search else config.lr,
        "epoch|until convergence": config.until_converged or config.steps // run.batches.steps_per_epoch,
        "momentum|gradient descent|adam|l-bfgs": config.optimizer.name,
        "cosine|constant": config.schedule.name,
        "batch|sgd": config.batch_size,
        "clip": config.clip,
        "tolerance": config.tolerance or 0,
        "bug": bool(config.bug),
        "start": run.setup.experiment.get_value("start"),
        "standardise|whiten": supervised and supervised.scale,
        "degree": supervised and supervised.degree,
        "l2": supervised and supervised.l2,
        "mean": supervised and supervised.loss_spec.name,
    }


@pytest.mark.parametrize(
    "options",
    [
        *(
            objective_options | faulty_options
            for objective_options in (
                {},
                VALLEY,
                {"model": "logistic", "noise": 0},
                {"landscape": "rosenbrock"},
            )
            for faulty_options in ({"lr": 50}, {"epochs": 3}, {"lr": 1e-7, "epochs": 20}, {"tolerance": 0.1})
        ),
        SGD,
        {"method": "sgd", "epochs": 1},
        {"clip": 1e-6, "lr": 0.01, "epochs": 50},
        {"loss": "sse", "lr": 0.05},
        {"mistake": "uphill"},
        {"sample": "wave"},
        {"sample": "curve", "degree": 12},
        {"l1": 30, "lr": 0.05},
        {"l1": 1, "lr": 5},
        {"l1": 1, "epochs": 2},
        {"l1": 1, "scale": "none", "tolerance": 0.1},
        {"model": "mlp", "epochs": 5},
        {"model": "mlp", "optimizer": "plain", "epochs": 20},
    ],
    ids=str,
)
def test_label_names_every_change(options):
    run = gdviz.fit(**options)
    fix = run.find_fix()
    fixed_run = gdviz.fit(**options | run.fix)
    old_values, new_values = describe_settings(run), describe_settings(fixed_run)
    patterns = [pattern for pattern, value in new_values.items() if value not in (old_values[pattern], None)]
    assert [pattern for pattern in patterns if not re.search(pattern, fix.label.lower())] == [], fix.label
    if "learning rate" in patterns:
        assert f"learning rate to {format_number(fixed_run.config.lr)}" in fix.label
    assert fixed_run.status == "converged" or not fix.is_convergent


def test_l1_oscillation_is_fixed_by_proximal_optimizer():
    assert gdviz.fit(l1=30, lr=0.05).fix == {"optimizer": "proximal"}


def make_word_frequencies(seed):
    """Return spambase-like data: 4,600 rows of 57 sparse, heavy-tailed columns, some class-specific."""
    rng, shape = np.random.default_rng(seed), (4600, 57)
    y = rng.random(shape[0]) < 0.39
    effects = np.outer(y - 0.5, rng.normal(size=shape[1]))
    is_present = rng.random(shape) < rng.uniform(0.02, 0.4, shape[1]) * np.exp(effects)
    x = is_present * rng.lognormal(effects / 2 - 1, 1.1)
    x[:, 0] = np.where(~y & (rng.random(len(y)) < 0.25), rng.lognormal(0, 1.5, len(y)), 0)
    x[np.flatnonzero(y)[:4], 0] = 0.1
    x[:, 1] = x[:, 2] + (rng.random(len(y)) < 0.003) * rng.random(len(y))
    x[:, -3:] = np.ceil(rng.lognormal([1, 3, 5] + effects[:, -3:], 1.3))
    return x, y


@pytest.mark.parametrize("options", [{}, {"epochs": 300, "scale": "none"}], ids=str)
def test_wide_sparse_logistic_fit_gets_convergent_fix(options):
    x, y = make_word_frequencies(0)
    options = {"model": "logistic", **options}
    run = gdviz.fit(x, y, **options)
    assert run.status != "converged"
    assert gdviz.fit(x, y, **options | run.fix).status == "converged"
