"""The rules for `scipy.signal`."""
