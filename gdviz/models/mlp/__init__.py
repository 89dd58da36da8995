"""Dense neural networks. Start with `kernels.py`: the forward pass and backpropagation."""
