"""Utilities that are independent of gradient descent."""
