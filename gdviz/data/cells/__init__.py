"""Parsers for single cells: numbers, dates, labels and missing values."""
