"""Widgets that display the runs."""
