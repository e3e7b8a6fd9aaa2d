"""Rewrites a function so that its operations call the tape."""
