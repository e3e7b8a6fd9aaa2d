"""SciPy's functions. Each module waits for the SciPy package that it is named after."""
