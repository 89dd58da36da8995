"""Dialogs for opening, saving, exporting, help and quitting."""
