"""What all supervised models share: losses, penalties, scaling and batch kernels."""
