"""Common bugs of a training loop, injected on purpose."""
