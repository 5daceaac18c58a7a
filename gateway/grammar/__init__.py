"""A format, tools and a choice to a grammar tree, and that tree in each backend's notation. No I/O."""
