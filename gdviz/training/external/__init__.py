"""Trajectories that another program computed."""
