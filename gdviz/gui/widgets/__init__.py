"""General widgets and their style."""
