"""The inspector's page, and the recent traces that it shows."""

import itertools
import time
from pathlib import Path

from cachetools import FIFOCache
from fastapi import FastAPI, HTTPException, Response

from gateway.api.protocol import encode
from gateway.pipeline.report import Report
from gateway.pipeline.service import Service
from gateway.turn import Json

KEPT_BYTES = 32 << 20
_LEAST_SHARE = KEPT_BYTES // 100  # so that at most 100 traces are kept
_FILES = {
    "/inspect": ("page.html", "text/html"),
    "/inspect/page.css": ("page.css", "text/css"),
    "/inspect/page.js": ("page.js", "text/javascript"),
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def add(app: FastAPI, service: Service) -> frozenset[str]:
    """Returns the paths of the page's own files, which hold no data."""
    kept: FIFOCache[int, tuple[Json, bytes]] = FIFOCache(KEPT_BYTES, lambda entry: max(len(entry[1]), _LEAST_SHARE))
    numbers = itertools.count(1)

    def keep(report: Report) -> None:
        if (trace := report.trace) is None:
            return
        trace.model, trace.duration_ms = report.model, round((time.monotonic() - report.started) * 1e3, 2)
        trace.error = report.error.message if report.error else "The client left." if report.abandoned else None
        data, number = encode(trace), next(numbers)
        outcome = "error" if trace.error else report.finished[0].reason if report.finished else "counted"
        if len(data) <= KEPT_BYTES:
            summary = {"number": number, "id": trace.id, "api": trace.api, "created": trace.created, "outcome": outcome}
            kept[number] = summary, data

    service.on_report.append(keep)

    @app.get("/inspect/traces", include_in_schema=False)
    async def traces() -> Response:
        summaries = [kept[number][0] for number in sorted(kept, reverse=True)]
        return Response(encode(summaries), media_type="application/json", headers=_HEADERS)

    @app.get("/inspect/traces/{number:int}", include_in_schema=False)
    async def trace(number: int) -> Response:
        if number not in kept:
            raise HTTPException(404, "That trace is no longer kept")
        return Response(kept[number][1], media_type="application/json", headers=_HEADERS)

    for path, (name, media_type) in _FILES.items():
        page = Response((Path(__file__).parent / name).read_bytes(), media_type=media_type, headers=_HEADERS)
        app.router.add_route(path, page, ["GET"], name, include_in_schema=False)  # type: ignore[arg-type]
    return frozenset(_FILES)
