"""Data input: files, Python arrays and synthetic datasets."""
