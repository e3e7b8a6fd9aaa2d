"""Decides what runs for each call, and records its step."""
