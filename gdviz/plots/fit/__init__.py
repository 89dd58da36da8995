"""Charts of the data and the model's fit, by number of features."""
