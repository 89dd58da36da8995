"""Optimizers, which turn a gradient into a step, and learning-rate schedules."""

from gdviz.optimizers import elementwise, full_vector, proximal
from gdviz.optimizers.base import OPTIMIZERS, Optimizer, Values

__all__ = ["OPTIMIZERS", "Optimizer", "Values", "elementwise", "full_vector", "proximal"]
