import time

import numpy as np

HEADER = "| what | gdviz | baseline | ratio | target |"
TIME_UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_best_time(function, repeats=5):
    return min(measure_seconds(function) for _ in range(repeats))


def format_duration(elapsed_seconds):
    unit, scale = next((unit, scale) for unit, scale in TIME_UNITS.items() if elapsed_seconds >= scale)
    return f"{elapsed_seconds / scale:.3g} {unit}"


def format_ratio_row(label, gdviz_seconds, baseline_name, baseline_seconds, max_ratio):
    """Return a table row; `max_ratio` is the largest time ratio that meets the target, if any."""
    target_text = (
        f"≤ {max_ratio:.2g}" + ("" if gdviz_seconds <= max_ratio * baseline_seconds else ", **missed**")
        if max_ratio
        else ""
    )
    return (
        label,
        format_duration(gdviz_seconds),
        f"{baseline_name} {format_duration(baseline_seconds)}",
        f"{gdviz_seconds / baseline_seconds:.2f}",
        target_text,
    )


def format_budget_row(label, gdviz_seconds, budget):
    return format_ratio_row(label, gdviz_seconds, "budget", budget, 1)


def make_regression(row_count, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 1, row_count)
    return x, 1.7 * x - 0.4 + rng.normal(0, 1, row_count)


def write_table_file(directory, row_count):
    path = directory / f"{row_count}.csv"
    np.savetxt(path, np.column_stack(make_regression(row_count)), "%.6f", ",", header="x,y", comments="")
    return path
