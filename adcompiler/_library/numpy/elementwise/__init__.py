"""Functions that map over elements."""
