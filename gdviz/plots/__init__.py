"""Plots of runs at a playhead, shared by the window and exports."""
