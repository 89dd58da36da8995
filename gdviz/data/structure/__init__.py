"""The grid of cells that every file format is read into, and detection of the table in it."""
