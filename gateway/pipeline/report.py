"""What became of one request: the source of its log line, its metrics and its trace."""

import time
from typing import Literal

from msgspec import Struct, field

from gateway.errors import GatewayError
from gateway.events import Finished, Usage
from gateway.pipeline.trace import Trace
from gateway.turn import Origin

Outcome = Literal["valid", "invalid", "truncated", "dropped"]


class Report(Struct):
    origin: Origin
    started: float = field(default_factory=time.monotonic)
    model: str = ""  # only ever a name that the backend or the operator gave
    backend: str = ""
    first_token: float | None = None
    finished: list[Finished] = []
    calls: list[Outcome] = []
    recoveries: list[str] = []
    loosened: int = 0
    unknown_fields: list[str] = []
    dropped_tools: int = 0
    error: GatewayError | None = None
    abandoned: bool = False  # the client left
    trace: Trace | None = None

    @property
    def usage(self) -> Usage:
        """Over all choices. The prompt counts once."""
        each = [finished.usage for finished in self.finished] or [Usage()]
        completion, reasoning = sum(u.completion for u in each), sum(u.reasoning for u in each)
        return Usage(each[0].prompt, completion, reasoning, min(u.cached for u in each))
