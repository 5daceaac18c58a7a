"""A turn to a prompt: tidy the history, render it, encode it."""
