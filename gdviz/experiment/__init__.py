"""The user's validated options, and the runs derived from them."""
