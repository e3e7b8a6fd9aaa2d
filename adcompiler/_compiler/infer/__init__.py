"""From source and argument types to typed IR, by running the function on abstract values."""
