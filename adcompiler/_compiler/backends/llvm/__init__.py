"""Turns a typed program into LLVM text, and that into a function that CPython can call."""
