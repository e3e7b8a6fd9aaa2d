"""Prints the typed IR as a Python module that runs on NumPy."""
