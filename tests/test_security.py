"""Keys, web pages, TLS, and what stays out of logs and errors."""

import ssl
import subprocess

import pytest

from tests.support.engines import Vllm
from tests.support.offline import ASK, tool
from tests.support.running import command, eventually, running, served
from tests.support.standins import standin


def test_keys_guard_every_api_and_go_no_further(engine, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# team\r\nfile-key \r\n")
    settings = served(
        engine, "hermes", api_keys=["own-key"], api_keys_file=str(tmp_path / "keys"), backend_api_key="engine-key"
    )
    with running(settings | {"log_level": "debug"}) as gateway:
        for headers in ({}, {"authorization": "Bearer wrong"}, {"authorization": "own-key"}, {"x-api-key": ""}):
            assert gateway.chat(headers=headers).json()["error"]["code"] == "invalid_api_key"
        assert gateway.http.post("/v1/messages").json()["error"]["type"] == "authentication_error"
        assert [gateway.status(path) for path in ("/v1/models", "/openapi.json", "/healthz", "/metrics")] == [
            401,
            401,
            200,
            200,
        ]

        script = engine.play("A private answer.<|im_end|>")
        private = {"messages": [{"role": "user", "content": "A private question."}]}
        for headers in ({"authorization": "bearer own-key"}, {"x-api-key": "file-key"}):
            assert gateway.chat(private, headers).status_code == 200
        assert all(sent["authorization"] == "Bearer engine-key" and "x-api-key" not in sent for sent in script.headers)
        refused = gateway.chat(
            {"messages": [{"role": "user", "content": {"private": "question"}}]}, {"x-api-key": "own-key"}
        )
        eventually(lambda: gateway.log.count('"message":"request"') == 3)
        assert not any(secret in gateway.log + refused.text for secret in ("private", "-key"))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"host": "rebound.example:8080"}, 403),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, 403),
        ({"host": "localhost:8080", "origin": "http://localhost:8080"}, 200),
        ({"host": "[::1]:8080"}, 200),
    ],
)
def test_without_a_key_no_web_page_can_use_the_gateway(gateway, engines, headers, status):
    engines["hy_v4"].play()
    assert gateway.chat({"model": "hy_v4"}, headers).status_code == status


def test_listening_widely_needs_a_key_or_a_decision(engine):
    result = command("serve", "--backend-url", engine.url, "--host", "0.0.0.0")
    assert result.returncode == 2
    assert "allow_unauthenticated" in result.stderr


def test_a_reference_in_a_schema_is_never_fetched(gateway, engines, engine, monkeypatch):
    asked = []
    monkeypatch.setattr(engine, "pages", lambda: asked.append(1) or {})
    engines["hy_v4"].play(
        "</think><tool_calls><tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call></tool_calls><｜hy_end｜>"
    )
    reply = gateway.chat({"model": "hy_v4", "tools": [tool("f", {"a": {"$ref": f"{engine.url}/schema.json"}})]}).json()
    assert (reply["choices"][0]["finish_reason"], asked) == ("tool_calls", [])


def test_the_backend_is_trusted_by_its_own_ca_file_only(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=engine -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    engine = Vllm(standin("hermes"), ssl=context).start()
    with running(served(engine, "hermes", backend_ca_file=str(certificate))) as gateway:
        assert gateway.chat({"messages": ASK}).status_code == 200
    assert "backend_ca_file" in command("doctor", "--backend-url", engine.url).stdout
