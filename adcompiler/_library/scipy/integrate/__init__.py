"""Integrals and differential equations. SciPy's own steps are never differentiated."""
