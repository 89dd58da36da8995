"""The lesson user interface."""
