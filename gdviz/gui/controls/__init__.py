"""Widgets that edit the experiment and move the playhead."""
