"""Drawing primitives shared by all charts."""
