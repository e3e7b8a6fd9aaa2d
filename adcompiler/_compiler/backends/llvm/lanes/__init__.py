"""Runs the independent trips of a scalar loop side by side, in the lanes of vectors."""
