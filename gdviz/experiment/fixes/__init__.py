"""Option changes that are tested on a failed run and then suggested."""
