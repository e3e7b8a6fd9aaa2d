"""Interpolants."""
