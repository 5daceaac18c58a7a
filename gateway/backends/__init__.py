"""One file a backend: what it can do, how to send it a prompt and a grammar, and how to read its tokens."""
