"""Maps of the outcomes of many runs, by learning rate or by starting point."""
