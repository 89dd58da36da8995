"""Tables of numbers and formulas, with one layout for the window and all exports."""
