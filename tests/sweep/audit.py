"""Checks of gdviz's diagnosis of a run against the oracle."""

import re

import numpy as np

import gdviz

TOLERANCE_FACTOR = 1.05  # allows for the oracle's rounding error
MAX_FORECAST_STEPS = 300_000  # maximum steps taken to verify a forecast


def audit_diagnosis(case):
    with np.errstate(all="ignore"):
        run = gdviz.fit(*case.data, **case.options)
        for check in (check_status, check_auto_lr, check_forecast, check_fix):
            yield from (
                f"{violation}. Diagnosis: {run.status}: {run.message}" for violation in check(case, run)
            )


def audit_separable_case(case):
    """Yield a message unless a run that only lowers the loss of separable classes is `no-minimum`."""
    with np.errstate(all="ignore"):
        run = gdviz.fit(*case.data, **case.options)
        losses = case.loss_fn(run.params_at(slice(None)))
        is_descending = losses[-1] < losses[0] and np.all(np.diff(losses) <= 0)
        if run.status == "converged" or (is_descending and run.status != "no-minimum"):
            yield f"The classes are separable. Diagnosis: {run.status}: {run.message}"


def get_tolerance(options):
    return 1e-3 if options.get("method", "batch") == "batch" else 1e-2


def compute_endpoint_losses(case, run):
    return case.loss_fn(run.params_at([0, -1]))


def check_status(case, run):
    initial_loss, final_loss = compute_endpoint_losses(case, run)
    start = run.params_at(0)
    tolerance = get_tolerance(case.options)
    if run.status == "converged" and not case.is_close(run.params, start, TOLERANCE_FACTOR * tolerance):
        yield "Not at the minimum"
    second_half = run.params_at(np.linspace(run.steps // 2, run.steps, 2000).astype(int))
    if (
        run.status != "converged"
        and run.steps > 400
        and case.is_close(second_half, start, tolerance / 2).all()
    ):
        yield "Within tolerance throughout the second half of the run"
    if run.status != "diverged" and final_loss > TOLERANCE_FACTOR * 1e6 * max(
        abs(initial_loss), initial_loss - case.loss_fn(case.optimum)
    ):
        yield "Final loss exceeds 1e6 times the initial loss"
    if run.status == "diverged" and final_loss <= initial_loss:
        longer_run = gdviz.fit(
            *case.data, **case.options | {"lr": run.lr, "epochs": MAX_FORECAST_STEPS // case.row_count * 10}
        )
        if compute_endpoint_losses(case, longer_run)[1] <= initial_loss:
            yield "A much longer run also ends below the initial loss"
    if run.status == "no-minimum":
        yield "The loss has a minimum"
    if run.status == "stuck" and case.data:
        yield "Stalled on a convex loss"


def check_auto_lr(case, run):
    initial_loss, final_loss = compute_endpoint_losses(case, run)
    if "lr" not in case.options and not final_loss <= initial_loss:
        yield "Final loss exceeds the initial loss at the automatic learning rate"


def check_forecast(case, run):
    forecast_match = re.search(r"about ([\d,]+) more step", run.diagnosis.message)
    if (
        not forecast_match
        or (predicted_steps := int(forecast_match[1].replace(",", ""))) > MAX_FORECAST_STEPS
    ):
        return
    steps_per_epoch = run.steps / run.epochs
    epochs = int((run.steps + 2 * predicted_steps + 10) / steps_per_epoch) + 1
    longer_run = gdviz.fit(*case.data, **case.options | {"lr": run.lr, "epochs": epochs})
    steps = run.steps + np.linspace(predicted_steps // 2, 2 * predicted_steps, 500).astype(int)
    params, start, tolerance = longer_run.params_at(steps), run.params_at(0), get_tolerance(case.options)
    if not case.is_close(params, start, TOLERANCE_FACTOR * tolerance).any():
        yield "Not converged after twice the predicted steps"
    if (
        predicted_steps > 2
        and case.is_close(params, start, tolerance / TOLERANCE_FACTOR).all()
        and "method" not in case.options
    ):
        yield "Converged after half the predicted steps"


def check_fix(case, run):
    if not run.fix:
        return
    fixed_run = gdviz.fit(*case.data, **case.options | run.fix)
    loss_before = compute_endpoint_losses(case, run)[1]
    loss_after = compute_endpoint_losses(case, fixed_run)[1]
    if loss_after > loss_before + 1e-8 * abs(loss_before):
        yield "The fix ends at a worse loss"
    is_within_tolerance = (
        loss_after - case.loss_fn(case.optimum)
        <= TOLERANCE_FACTOR * get_tolerance(case.options) * case.baseline_loss
    )
    if "To make it converge" in run.message and not (is_within_tolerance and fixed_run.status == "converged"):
        yield "The fix does not converge"
