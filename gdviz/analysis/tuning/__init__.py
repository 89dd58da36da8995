"""Automatic learning rates and step counts, and sweeps over runs."""
