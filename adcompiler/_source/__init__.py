"""From a function to its checked syntax tree."""
