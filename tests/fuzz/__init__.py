"""Differential testing on generated programs."""
