"""The objective protocol, its optional capabilities, and the search for minima."""
