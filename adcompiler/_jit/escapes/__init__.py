"""Runs the escapes of typed code, and learns from them how to type it better."""
