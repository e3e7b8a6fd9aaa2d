"""Typed units: finds or builds the compiled code for a call, and runs it."""
