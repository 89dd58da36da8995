"""Base classes of charts."""
