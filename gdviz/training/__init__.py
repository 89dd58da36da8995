"""The training loop, its batches, stopping rules and history."""
