"""The rules for the helpers that all of SciPy shares."""
