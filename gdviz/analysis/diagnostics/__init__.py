"""The status of a run, and its cause."""
