"""Synthetic datasets, each designed to show one phenomenon."""

from typing import Any

import numpy as np

from gdviz.data.synthetic.base import Points, RandomState, SyntheticDataset
from gdviz.data.synthetic.nonlinear import NETWORK_SAMPLES


def make_noisy_line(row_count: int, noise: float, rng: RandomState, x_min: float = -1) -> Points:
    """Generate y = 2x + 3 with Gaussian noise, for x uniform between `x_min` and 3."""
    x = rng.uniform(x_min, 3, row_count)
    return x, 2 * x + 3 + rng.normal(0, noise, row_count)


def make_exact_line(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = 1500x + 1 with Gaussian noise, for x = 1/500, 2/500, …"""
    k = np.arange(1.0, row_count + 1)
    return k / 500, 1 + 3 * k + rng.normal(0, noise, row_count)


def make_ill_conditioned_line(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = 1.3x + 8 with Gaussian noise, for x far from zero, which is ill-conditioned."""
    x = rng.uniform(25, 70, row_count)
    return x, 1.3 * x + 8 + rng.normal(0, noise, row_count)


def make_outliers(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate a noisy line with low outliers among the largest quarter of x."""
    x, y = make_noisy_line(row_count, noise, rng, x_min=0)
    outlier_indices = np.argsort(-x)[: row_count // 4 : 3]
    y[outlier_indices] -= rng.uniform(9, 14, len(outlier_indices))
    return x, y


def make_three_points(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = x + 1 for x = 1, 2, …, with every third y increased by 1, plus Gaussian noise."""
    x = np.arange(1.0, row_count + 1)
    return x, x + 1 + (x % 3 == 0) + rng.normal(0, noise, row_count)


def make_pass_fail(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate binary labels from a logistic model with its threshold at x = 3 and scale `noise`."""
    x = rng.uniform(0, 6, row_count)
    return x, (x - 3 + rng.logistic(0, noise, row_count) > 0).astype(float)


def make_wave(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = sin(2x) with Gaussian noise."""
    x = np.linspace(-3, 3, row_count)
    return x, np.sin(2 * x) + rng.normal(0, noise, row_count)


def make_s_curve(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = 1.5 tanh(1.2x) with Gaussian noise."""
    x = np.linspace(-3, 3, row_count)
    return x, 1.5 * np.tanh(1.2 * x) + rng.normal(0, noise, row_count)


def make_homes(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate house prices that are linear in area, rooms and age, with Gaussian noise."""
    area = rng.uniform(40, 220, row_count).round()
    rooms = (area / 35 + rng.normal(0, 0.9, row_count)).round().clip(1)
    age = rng.uniform(0, 80, row_count).round()
    price = 1.8 * area + 14 * rooms - 1.1 * age + 90 + rng.normal(0, noise, row_count)
    return np.column_stack([area, rooms, age]), price


def make_curve(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate y = sin(πx) with Gaussian noise, on a jittered grid from -1 to 1."""
    x = np.linspace(-1, 1, row_count) + rng.uniform(-0.6, 0.6, row_count) / row_count
    return x, np.sin(np.pi * x) + rng.normal(0, noise, row_count)


def make_clusters(
    centers: list[tuple[float, float]], row_count: int, noise: float, rng: RandomState
) -> Points:
    """Generate one Gaussian cluster per class, at `centers` with standard deviation `noise`."""
    y = np.arange(row_count) % len(centers)
    return np.array(centers)[y] + rng.normal(0, noise, (row_count, 2)), y.astype(float)


def make_blobs(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate two Gaussian clusters, one per class."""
    return make_clusters([(2.0, 2.5), (4.4, 4.1)], row_count, noise, rng)


def make_three_classes(row_count: int, noise: float, rng: RandomState) -> Points:
    """Generate three Gaussian clusters, one per class."""
    return make_clusters([(2.0, 2.0), (5.2, 2.6), (3.2, 5.0)], row_count, noise, rng)


def build_unscaled_defaults(start: tuple[float, float], **options: Any) -> dict[str, Any]:
    """Return default options with no scaling and the given `start`, plus `options`."""
    return {"scale": "none", "start": start, **options}


STUDY_COLUMNS, GROWTH_COLUMNS = ("hours", "score"), ("temperature", "growth")
CLASSIFICATION_COLUMNS = ("x1", "x2", "class")
SAMPLES = {
    "noisy-line": SyntheticDataset(
        "Noisy line", make_noisy_line, 80, 0.9, GROWTH_COLUMNS, defaults=build_unscaled_defaults((-4.0, 6.0))
    ),
    "exact-line": SyntheticDataset(
        "Exact line", make_exact_line, 499, 0.0, defaults=build_unscaled_defaults((0.0, 0.0))
    ),
    "valley": SyntheticDataset(
        "Narrow valley", make_ill_conditioned_line, 100, 10.0, defaults=build_unscaled_defaults((0.0, 0.0))
    ),
    "outliers": SyntheticDataset(
        "Outliers", make_outliers, 60, 0.5, STUDY_COLUMNS, defaults=build_unscaled_defaults((-2.0, -3.0))
    ),
    "large": SyntheticDataset(
        "Large",
        make_noisy_line,
        1_000_000,
        0.9,
        GROWTH_COLUMNS,
        defaults=build_unscaled_defaults((-4.0, 6.0)),
    ),
    "three-points": SyntheticDataset(
        "Three points", make_three_points, 3, 0.0, defaults=build_unscaled_defaults((0.0, 0.0))
    ),
    "pass-fail": SyntheticDataset(
        "Pass or fail",
        make_pass_fail,
        80,
        0.6,
        ("hours", "result"),
        ("fail", "pass"),
        {"model": "logistic", "scale": "standard", "start": (-1.0, 1.0)},
    ),
    "wave": SyntheticDataset(
        "Wave",
        make_wave,
        60,
        0.2,
        defaults=build_unscaled_defaults((1.0, 3.5), model="sine", lr=0.18, schedule="cosine", epochs=300),
    ),
    "s-curve": SyntheticDataset(
        "S-curve", make_s_curve, 60, 0.15, defaults=build_unscaled_defaults((-1.0, 1.2), model="network")
    ),
    "homes": SyntheticDataset("Homes", make_homes, 120, 25.0, ("area", "rooms", "age", "price")),
    "curve": SyntheticDataset(
        "Curve to overfit", make_curve, 30, 0.25, defaults={"degree": 3, "holdout": 0.4}
    ),
    "blobs": SyntheticDataset(
        "Two blobs", make_blobs, 120, 1.0, CLASSIFICATION_COLUMNS, ("A", "B"), {"model": "logistic"}
    ),
    "three-classes": SyntheticDataset(
        "Three classes",
        make_three_classes,
        150,
        1.0,
        CLASSIFICATION_COLUMNS,
        ("A", "B", "C"),
        {"model": "logistic"},
    ),
    **NETWORK_SAMPLES,
}
