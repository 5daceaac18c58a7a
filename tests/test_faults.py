"""Failures are loud, and no work goes on for a client that has left."""

import json
import signal
import socket

import httpx
import openai
import pytest

from tests.support.engines import Vllm
from tests.support.offline import ASK, NOW
from tests.support.running import command, eventually, running, served
from tests.support.standins import standin

LONG = "word " * 2000
BODIES = {
    "/v1/chat/completions": {"messages": ASK},
    "/v1/responses": {"input": "Go."},
    "/v1/messages": {"messages": ASK, "max_tokens": 9999},
}


def test_the_gateway_outlives_its_backend_and_probes_it_again(engine):
    engine.stop()
    with running(
        {"backend_url": engine.url, "format": "hermes", "timeouts": {"health_interval": 0.1}}, wait_for="/healthz"
    ) as gateway:
        down = gateway.chat()
        assert (gateway.status(), down.status_code, down.headers["retry-after"]) == (503, 503, "1")
        assert [command("health", "--port", gateway.port, *flag).returncode for flag in ([], ["--live"])] == [1, 0]
        engine.start()
        eventually(lambda: gateway.status() == 200)
        assert gateway.chat({"tools": [NOW]}).status_code == 200

        engine.stop()
        eventually(lambda: gateway.status() == 503)
        engine.ignores_grammars = True
        engine.start()
        eventually(lambda: gateway.status() == 200)
        assert gateway.chat({"tools": [NOW]}).status_code == 503


def test_one_model_that_is_down_leaves_the_others_served(engine):
    down = Vllm(standin("hermes"))
    with running({"models": [served(down, "hermes", aliases=["down"]), served(engine, "hermes")]}) as gateway:
        assert [gateway.chat({"model": name}).status_code for name in ("standin", "down")] == [200, 503]


def test_slowness_is_kept_alive_and_silence_times_out(engine):
    with running(
        served(engine, "hermes", timeouts={"keep_alive": 0.05, "first_token": 1.5, "silence": 0.5})
    ) as gateway:
        for path, idle in zip(
            BODIES, ('"delta":{},"finish_reason":null', "event: response.in_progress", "event: ping"), strict=True
        ):
            engine.play("Late.<|im_end|>", wait=0.7)
            text = gateway.http.post(path, json=BODIES[path] | {"stream": True}).text
            assert text.count(idle) >= 2
            assert '"error":{' not in text

        script = engine.play("Half", fault="stall")
        with pytest.raises(openai.APIError, match="nothing more"):
            list(gateway.openai.chat.completions.create(model="standin", messages=ASK, stream=True))
        assert script.over.wait(30)
        engine.play("Never", wait=60)
        assert gateway.chat().json()["error"]["code"] == "backend_timeout"


@pytest.mark.parametrize(("status", "expected"), [(400, 400), (401, 502), (429, 429), (500, 502), (503, 503)])
def test_a_backends_refusal_is_an_http_error_and_is_not_retried(gateway, engines, status, expected):
    script = engines["hy_v4"].play(status=status)
    assert gateway.chat({"model": "hy_v4", "stream": True}).status_code == expected
    assert len(script.requests) == 1


def test_a_connection_that_drops_after_the_first_byte_is_not_retried(gateway, engines):
    script = engines["hy_v4"].play("Half", fault="drop", delay=0.01)
    assert gateway.chat({"model": "hy_v4"}).status_code == 502
    assert len(script.requests) == 1


def test_a_connection_that_drops_before_the_first_byte_is_retried(gateway, engines, monkeypatch):
    engine, generate, dropped = engines["hy_v4"], engines["hy_v4"].generate, []

    async def drop_once(request, body):
        if not dropped and request.headers["x-request-id"] != "probe":
            dropped.append(request.transport.abort())
        return await generate(request, body)

    monkeypatch.setattr(engine, "generate", drop_once)
    engine.play("</think>Yes.<｜hy_end｜>")
    assert gateway.chat({"model": "hy_v4"}).status_code == 200
    assert dropped


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_leaves_stops_the_generation(gateway, engines, path, stream):
    script = engines["hy_v4"].play(LONG, delay=0.05)
    with post(gateway, path, BODIES[path] | {"model": "hy_v4", "stream": stream}):
        eventually(lambda: script.sent > 2)
    assert script.over.wait(30)


def post(gateway, path, body):
    """A connection whose reply nobody reads."""
    connection, data = socket.socket(), json.dumps(body).encode()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", gateway.port))
    connection.sendall(
        b"POST %b HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%b" % (path.encode(), len(data), data)
    )
    return connection


def test_a_slow_reader_slows_its_own_stream_and_no_other():
    engine = Vllm(standin("hermes"), context=10**7).start()
    with running(served(engine, "hermes", timeouts={"silence": 0.3})) as gateway:
        script = engine.play("word " * 100, repeat=True)
        with post(
            gateway, "/v1/chat/completions", {"messages": ASK, "stream": True, "logprobs": True, "top_logprobs": 20}
        ):
            counts = []
            eventually(lambda: counts.append(script.sent) or (len(counts) > 30 and counts[-30] == counts[-1] > 0))
            assert not script.over.is_set()
            engine.play("Quick.<|im_end|>")
            assert gateway.chat().status_code == 200
        assert script.over.wait(30)


@pytest.mark.parametrize("path", BODIES)
def test_sigterm_lets_streams_finish_and_ends_the_rest_with_an_error(engine, path):
    with running(served(engine, "hermes", timeouts={"drain": 3})) as gateway:
        body = BODIES[path] | {"stream": True}
        engine.play("A short reply that ends in time.<|im_end|>", delay=0.03)
        with gateway.http.stream("POST", path, json=body) as short:
            script = engine.play(LONG, delay=0.05)
            with gateway.http.stream("POST", path, json=body) as endless:
                gateway.process.send_signal(signal.SIGTERM)
                eventually(lambda: gateway.status() == 503)
                refused = httpx.post(gateway.url + path, json=body)
                assert (gateway.status("/healthz"), refused.status_code, refused.headers["retry-after"]) == (
                    200,
                    503,
                    "1",
                )
                assert b'"error":{' not in short.read()
                assert b"shut down before the reply was complete" in endless.read()
        assert script.over.wait(30)
        assert gateway.process.wait(30) in (0, -signal.SIGTERM)


@pytest.mark.parametrize("words", [20_000, 1_000_000])
def test_context_overflow_is_the_400_that_agents_know(gateway, engines, words):
    script = engines["hy_v4"].play()
    response = gateway.chat(
        {"model": "hy_v4", "stream": True, "messages": [{"role": "user", "content": "word " * words}]}
    )
    error = response.json()["error"]
    assert (response.status_code, error["code"], script.requests) == (400, "context_length_exceeded", [])
    assert all(
        phrase in error["message"]
        for phrase in ("prompt is too long", "exceeds the context window", "maximum context length")
    )
