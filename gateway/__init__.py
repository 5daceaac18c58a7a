"""An OpenAI-compatible gateway that gives open models valid, streamed tool calls."""

__version__ = "0.1.0"
