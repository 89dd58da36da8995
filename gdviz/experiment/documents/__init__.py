"""An experiment with its view, and the files that it is loaded from and saved to."""
