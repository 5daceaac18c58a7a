"""One folder a protocol: its request to a turn, and events to its wire shape."""
