"""The rules for `scipy.ndimage`."""
