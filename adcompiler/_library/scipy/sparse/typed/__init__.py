"""Sparse matrices in typed code. None of this runs on the tape, which goes through SciPy's own."""
