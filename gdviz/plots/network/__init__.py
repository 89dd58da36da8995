"""Diagram of a neural network's units and weights."""
