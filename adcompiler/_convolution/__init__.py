"""Computes a convolution layer and its two transposes, on plain arrays of one dtype."""
