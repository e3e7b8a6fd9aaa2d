"""Python's operators, subscripts and loops, as rewritten code calls them."""
