"""Logs, metrics and traces. None of them ever holds a prompt, an output or a key."""

import json
import logging
import os
import secrets
import sys
import time
from functools import lru_cache
from typing import Any

import prometheus_client as prometheus
from prometheus_client import multiprocess

from gateway.errors import SetupError
from gateway.pipeline.report import Report

MULTIPROCESS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
# The bounds that OpenTelemetry's GenAI conventions advise, with room for long reasoning.
_DURATIONS = tuple(0.01 * 2**power for power in range(17))
_FIRST_TOKEN = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 60)
_PER_TOKEN = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5)
_TOKENS = tuple(4**power for power in range(11))
_ENCODE = json.JSONEncoder(separators=(",", ":")).encode
_GEN_AI = ("gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_request_model")

log = logging.getLogger("gateway")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"
        line = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        # In ASCII, so that nothing which a client wrote can pass for the end of a line.
        return _ENCODE(line | getattr(record, "fields", {}))


def start_logging(level: str) -> None:
    # No line names its thread, process or caller, so none is looked up.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None  # the switch that the logging manual gives for this
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(level.upper())


def log_request(report: Report) -> None:
    usage, error = report.usage, report.error
    fields = {
        "request_id": report.origin.request_id,
        "trace_id": report.origin.traceparent and report.origin.traceparent[3:35],
        "api": report.origin.api,
        "model": report.model,
        "outcome": _error_type(report) or ",".join(finished.reason for finished in report.finished) or "ok",
        # Other messages may quote the request, or what the backend said about it.
        "cause": error.message if error and error.code in ("backend_unreachable", "backend_timeout") else None,
        "ms": round((time.monotonic() - report.started) * 1e3, 1),
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "calls": report.calls,
        "recoveries": sorted(set(report.recoveries)),
        "loosened": report.loosened,
        "unknown_fields": [name[:64] for name in report.unknown_fields[:16]],
        "dropped_tools": report.dropped_tools,
    }
    level = logging.WARNING if error and error.status >= 500 else logging.INFO
    log.log(level, "request", extra={"fields": {key: value for key, value in fields.items() if value}})


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()

        def histogram(name: str, about: str, buckets: tuple[float, ...], *labels: str) -> Any:
            metric = prometheus.Histogram(
                f"gen_ai_{name}", about, (*_GEN_AI, *labels), buckets=buckets, registry=registry
            )
            return lru_cache(None)(metric.labels)

        def counter(name: str, about: str, label: str) -> Any:
            return lru_cache(None)(
                prometheus.Counter(f"gateway_{name}", about, ("model", label), registry=registry).labels
            )

        self._duration = histogram("server_request_duration_seconds", "Time to a reply's end", _DURATIONS, "error_type")
        self._first = histogram("server_time_to_first_token_seconds", "Time to the first token", _FIRST_TOKEN)
        self._per_token = histogram("server_time_per_output_token_seconds", "Time for each later token", _PER_TOKEN)
        self._tokens = histogram("client_token_usage", "Tokens in a request", _TOKENS, "gen_ai_token_type")
        self._calls = counter("tool_calls", "Tool calls", "outcome")
        self._recoveries = counter(
            "recoveries", "Replies that were read although they strayed from their format", "kind"
        )
        self._left_out = counter("left_out", "Loosened schemas, unknown fields and hosted tools", "kind")
        self._open = prometheus.Gauge(
            "gateway_open_requests", "In progress", registry=registry, multiprocess_mode="livesum"
        )
        self._ready = prometheus.Gauge(
            "gateway_ready", "1 if any model is served", registry=registry, multiprocess_mode="livemostrecent"
        )
        prometheus.ProcessCollector(registry=registry)
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]

    def set_open(self, count: int) -> None:
        self._open.set(count)

    def record(self, report: Report) -> None:
        now, model, usage = time.monotonic(), report.model, report.usage
        labels = report.origin.api, report.backend, model
        self._duration(*labels, _error_type(report)).observe(now - report.started)
        if report.first_token is not None:
            self._first(*labels).observe(report.first_token - report.started)
        if report.finished:
            self._tokens(*labels, "input").observe(usage.prompt)
            self._tokens(*labels, "output").observe(usage.completion)
            if report.first_token is not None and (later := usage.completion / len(report.finished) - 1) > 0:
                self._per_token(*labels).observe((now - report.first_token) / later)
        for outcome in report.calls:
            self._calls(model, outcome).inc()
        for kind in set(report.recoveries):
            self._recoveries(model, kind).inc()
        counts = report.loosened, len(report.unknown_fields), report.dropped_tools
        for kind, count in zip(("loosened_schema", "unknown_field", "hosted_tool"), counts, strict=True):
            if count:
                self._left_out(model, kind).inc(count)

    def render(self, *, ready: bool) -> bytes:
        self._ready.set(ready)
        registry = self._registry
        if MULTIPROCESS_FOLDER in os.environ:
            registry = prometheus.CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(registry)


class Spans:
    """One OTLP span for each request, written when it is over, so that nothing runs on a token's path."""

    def __init__(self, endpoint: str) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
            from opentelemetry.sdk.trace.id_generator import IdGenerator
        except ImportError:
            raise SetupError("otlp_endpoint needs the otlp extra. In a clone, run: pip install '.[otlp]'") from None
        ids = self._ids = [0, 0]

        class Announced(IdGenerator):
            """A span takes the ids that the backend was already told."""

            def generate_trace_id(self) -> int:
                return ids[0]

            def generate_span_id(self) -> int:
                return ids[1]

        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "toolcall-gateway")})
        self._provider = TracerProvider(resource=resource, id_generator=Announced())
        url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url)))
        self._tracer = self._provider.get_tracer("gateway")

    @staticmethod
    def context(caller: str | None) -> str:
        """The traceparent of a request's own span."""
        trace_id, flags = (caller[3:35], caller[-2:]) if caller else (secrets.token_hex(16), "01")
        return f"00-{trace_id}-{secrets.token_hex(8)}-{flags}"

    def record(self, report: Report) -> None:
        from opentelemetry import propagate, trace

        origin, usage = report.origin, report.usage
        self._ids[:] = [int(part, 16) for part in str(origin.traceparent).split("-")[1:3]]
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": origin.api,
            "gen_ai.provider.name": report.backend,
            "gen_ai.request.model": report.model,
            "gen_ai.response.id": origin.request_id,
            "gen_ai.response.finish_reasons": [finished.reason for finished in report.finished],
            "gen_ai.usage.input_tokens": usage.prompt,
            "gen_ai.usage.output_tokens": usage.completion,
        }
        parent = propagate.extract({"traceparent": origin.caller} if origin.caller else {})
        started = time.time_ns() - int((time.monotonic() - report.started) * 1e9)
        name = f"{origin.api} {report.model}".strip()
        span = self._tracer.start_span(name, parent, trace.SpanKind.SERVER, attributes, start_time=started)
        if error_type := _error_type(report):
            span.set_attribute("error.type", error_type)
            span.set_status(trace.StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()


def _error_type(report: Report) -> str:
    return report.error.code if report.error else "client_left" if report.abandoned else ""
