"""Finds, guards, caches and runs compiled functions."""
