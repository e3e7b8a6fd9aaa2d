"""Turns complex numbers into pairs of reals, after differentiation and before machine code."""
