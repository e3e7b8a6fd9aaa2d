"""Types Python's statements, expressions and built-in objects."""
