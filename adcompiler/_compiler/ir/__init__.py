"""The typed IR: structured SSA over scalars and arrays."""
