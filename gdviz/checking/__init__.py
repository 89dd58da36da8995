"""Comparison of the steps of a student's own loop with correct descent."""
