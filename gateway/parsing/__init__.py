"""Marked text to events. No I/O."""
