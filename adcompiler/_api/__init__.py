"""The public functions, as a thin layer over the two tiers."""
