"""Code generators: one for Python on NumPy, and one for machine code."""
