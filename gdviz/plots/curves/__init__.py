"""Charts of a quantity against the step or a hyperparameter."""
