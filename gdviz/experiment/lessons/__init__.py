"""Lesson files, with their questions and checked claims."""

from gdviz.experiment.lessons.lesson import read_lesson

__all__ = ["read_lesson"]
