"""Parse a saved trace again, with no backend and no checkpoint."""

import codecs
import json
from argparse import Namespace
from pathlib import Path

import msgspec
from pydantic import ValidationError

from gateway.errors import BadOutput, InvalidRequest
from gateway.formats.loading import load_format
from gateway.pipeline.recording import replay
from gateway.pipeline.trace import Trace


def run(arguments: Namespace) -> int:
    """Exits with 1 if the message is not the one that the client got."""
    try:
        trace = msgspec.json.decode(Path(arguments.trace).read_bytes().removeprefix(codecs.BOM_UTF8), type=Trace)
        if trace.turn is None or not trace.tokens:
            raise InvalidRequest(f"{arguments.trace} holds no output. Its request ended with: {trace.error}")
        message = replay(trace, trace.turn, load_format(arguments.format) if arguments.format else None)
    except OSError as error:
        raise InvalidRequest(f"{arguments.trace}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError, ValidationError) as error:
        raise InvalidRequest(f"{arguments.trace} is not a trace of version 1: {error}") from None
    except BadOutput as error:
        message = {"error": error.message}
    print(json.dumps(message, indent=2, ensure_ascii=False))
    recorded = trace.message or {"error": trace.error}
    if message != recorded:
        print(f"This differs from what was recorded:\n{json.dumps(recorded, indent=2, ensure_ascii=False)}")
    return int(message != recorded)
