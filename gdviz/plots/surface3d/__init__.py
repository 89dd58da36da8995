"""The 3D loss surface, rendered in software."""
