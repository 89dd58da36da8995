"""The numba compiler front end and the vector intrinsics that kernels use."""
