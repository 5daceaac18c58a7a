"""Logs, metrics and traces."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.offline import ASK, WEATHER, tool
from tests.support.running import eventually, running, served

PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


def total(gateway, name, **labels):
    samples = (
        s for family in text_string_to_metric_families(gateway.http.get("/metrics").text) for s in family.samples
    )
    return sum(sample.value for sample in samples if sample.name == name and sample.labels.items() >= labels.items())


def test_a_request_leaves_one_log_line_and_its_metrics(engine):
    with running(served(engine, "hermes")) as gateway:
        calls = (
            '<tool_call>{"name": "get_weather", "arguments": {city: 1}}</tool_call><tool_call>{"name": "f"}</tool_call>'
        )
        script = engine.play(calls + "<|im_end|>", obeys=False)
        body = {"tools": [WEATHER, tool("f", {"a": {"uniqueItems": True}})], "brand\u2028new": 1}
        response = gateway.chat(body, {"x-request-id": "abc-1", "traceparent": PARENT})
        assert response.headers["x-request-id"] == script.headers[0]["x-request-id"] == "abc-1"
        assert script.headers[0]["traceparent"] == PARENT
        assert " " not in gateway.chat({"model": "made-up"}, {"x-request-id": 'a "b"'}).headers["x-request-id"]
        engine.play()
        gateway.http.post("/v1/responses", json={"input": "Go.", "tools": [{"type": "web_search"}]})

        eventually(lambda: total(gateway, "gen_ai_server_request_duration_seconds_count") == 3)
        line = next(line for line in map(json.loads, gateway.log.splitlines()) if line.get("request_id") == "abc-1")
        assert (
            line.items()
            >= {"outcome": "tool_calls", "calls": ["invalid", "valid"], "unknown_fields": ["brand\u2028new"]}.items()
        )
        for name, labels in [
            (
                "gen_ai_server_request_duration_seconds_count",
                {"error_type": "model_not_found", "gen_ai_request_model": ""},
            ),
            ("gen_ai_server_time_to_first_token_seconds_count", {"gen_ai_operation_name": "chat"}),
            (
                "gen_ai_server_time_per_output_token_seconds_count",
                {"gen_ai_operation_name": "chat", "gen_ai_provider_name": "vllm"},
            ),
            ("gen_ai_client_token_usage_count", {"gen_ai_operation_name": "chat", "gen_ai_token_type": "output"}),
            ("gateway_tool_calls_total", {"outcome": "valid"}),
            ("gateway_tool_calls_total", {"outcome": "invalid"}),
            ("gateway_recoveries_total", {"kind": "loose_json"}),
            *(
                ("gateway_left_out_total", {"kind": kind})
                for kind in ("loosened_schema", "unknown_field", "hosted_tool")
            ),
            ("gateway_ready", {}),
        ]:
            assert total(gateway, name, **labels) == 1, (name, labels)
        assert gateway.http.get("/metrics/backend").text == "engine_requests_running 0\n"


def test_workers_add_up_their_metrics_and_drain(engine):
    with running(served(engine, "hermes"), "--workers", "2") as gateway:
        eventually(lambda: gateway.log.count('"message":"ready"') == 2)
        for _ in range(12):
            assert httpx.post(f"{gateway.url}/v1/chat/completions", json={"messages": ASK}).status_code == 200
        eventually(lambda: total(gateway, "gen_ai_server_request_duration_seconds_count") == 12)
        engine.play("A reply that outlasts the signal.<|im_end|>", delay=0.08)
        with gateway.http.stream("POST", "/v1/chat/completions", json={"messages": ASK, "stream": True}) as stream:
            gateway.process.terminate()
            assert stream.read().endswith(b"[DONE]\n\n")
        assert gateway.process.wait(30) == 0


def test_a_span_is_the_callers_child_and_the_backends_parent(engine):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    collector = HTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    with running(served(engine, "hermes", otlp_endpoint=f"http://127.0.0.1:{collector.server_port}")) as gateway:
        script = engine.play()
        gateway.chat(headers={"traceparent": PARENT})
    (span,) = eventually(lambda: received)[0].resource_spans[0].scope_spans[0].spans
    assert f"00-{span.trace_id.hex()}-{span.parent_span_id.hex()}-01" == PARENT
    assert script.headers[0]["traceparent"] == f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01"
    assert span.name == "chat standin"
