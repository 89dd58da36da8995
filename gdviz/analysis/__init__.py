"""Analysis of runs: diagnosis, hyperparameter tuning and step inspection."""
