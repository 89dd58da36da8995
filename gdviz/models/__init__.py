"""The models that can be fitted to data."""
