"""NumPy's two interfaces to polynomials."""
