"""Charts of the loss over one or two parameters."""
