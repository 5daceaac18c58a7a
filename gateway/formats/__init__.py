"""Format files: their schema, loading and detection, and a format bound to one checkpoint's tokens."""
