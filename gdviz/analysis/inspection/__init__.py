"""The arithmetic of a single step."""
