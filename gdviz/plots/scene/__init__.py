"""What charts draw: the runs, and their state at the playhead."""
