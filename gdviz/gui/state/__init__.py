"""The window's state and the worker threads that compute it."""
