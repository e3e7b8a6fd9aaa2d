"""Types operations on numbers and arrays."""
