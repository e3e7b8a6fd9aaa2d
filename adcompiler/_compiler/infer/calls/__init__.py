"""Types calls: to the user's functions, to libraries, and to this package."""
