"""Writes the LLVM text for the operations of a program."""
