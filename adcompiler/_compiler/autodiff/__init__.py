"""Reverse and forward mode, as passes over the typed IR."""
