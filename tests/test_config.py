"""Settings, and the mistakes that people make in them."""

import re
from pathlib import Path

import pytest

from gateway import __version__
from gateway.config import load_settings, ready_to_serve
from gateway.errors import SetupError
from gateway.settings import Settings
from tests.support.running import command, running, served

SHIPPED = Path(__file__).parent.parent / "config.yaml"


def load(tmp_path, text, flags=None, environment=None, encoding="utf-8"):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    return load_settings(str(tmp_path / "config.yaml"), flags or {}, environment or {})


def test_the_shipped_file_holds_the_defaults_and_mentions_every_key(tmp_path):
    assert load_settings(str(SHIPPED), {}, {}).model_dump() == Settings().model_dump()
    assert [key for key in Settings.model_fields if key not in SHIPPED.read_text().lower()] == []
    uncommented = re.sub(r"(?m)^# (\w+:|  )", r"\1", SHIPPED.read_text())
    assert [model.aliases for model in load(tmp_path, uncommented).each_model()] == [["large"], ["small"]]


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    text = "port: 1\nworkers: 1\nhost: localhost\nlimits: {n: 2, tools: 3}\nhold_calls: true\nmodels: [{grammar: off, format: a}]"
    environment = {
        "TOOLCALL_PORT": "2",
        "TOOLCALL_WORKERS": "2",
        "TOOLCALL_LIMITS_N": "4",
        "GATEWAY_PORT": "tcp://10.0.0.1:80",
    }
    settings = load(tmp_path, text, {"port": "3", "format": "b"}, environment)
    assert (settings.port, settings.workers, settings.host, settings.limits.n, settings.limits.tools) == (
        3,
        2,
        "localhost",
        4,
        3,
    )
    (model,) = settings.each_model()
    assert (model.hold_calls, model.grammar, model.format) == (True, "off", "b")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_read(tmp_path, encoding):
    settings = load(
        tmp_path,
        "version: '1'\r\nport: '9000'\r\nlog_level: INFO\r\nlimits:\r\nrevision: 1234567\r\n",
        encoding=encoding,
    )
    assert (settings.port, settings.log_level, settings.revision) == (9000, "info", "1234567")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port: 1\nbackend-url: x", "line 2: backend-url: unknown key. Did you mean backend_url?"),
        ("models:\n  - model: a\n  - backend_url: engine:8000", "line 3: models.1.backend_url: expected a URL such as"),
        ("limits:\n  n: many", "line 2: limits.n: Input should be a valid integer"),
        ("drain: 5", "line 1: drain: this key belongs at another level"),
        ("port: 1\nport: 2", "line 2: port is set twice"),
        ("limits:\n\tn: 2", "line 2: .*Indent with spaces"),
        ("backend: vlm", "line 1: backend: Input should be 'vllm'"),
        ("version: 2", "line 1: version"),
        ("- a", "line 1: expected lines of the form"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(SetupError, match=f"config.yaml, {message}"):
        load(tmp_path, text)


def test_a_mistake_in_a_variable_names_the_variable(tmp_path):
    with pytest.raises(SetupError, match="TOOLCALL_PORT: port: "):
        load(tmp_path, "", environment={"TOOLCALL_PORT": "tcp://10.0.0.1:80"})


def test_an_empty_key_file_does_not_open_the_gateway(tmp_path):
    (tmp_path / "keys").write_text("\n")
    with pytest.raises(SetupError, match="holds no key"):
        ready_to_serve(load(tmp_path, "api_keys_file: keys\nbackend: local"))


def test_the_command_names_its_version_and_both_ways_to_a_backend():
    assert command("--version").stdout == f"gateway {__version__}\n"
    result = command("serve")
    assert result.returncode == 2
    assert re.search("--backend-url.*--backend local", result.stderr)


def test_a_models_defaults_and_cap_reach_the_backend(engine):
    settings = served(
        engine, "hermes", sampling={"temperature": 0.6, "top_k": 20}, max_output_tokens=50, stream_interval=4
    )
    with running(settings | {"forward": ["vllm_xargs"], "template_options": {"enable_thinking": False}}) as gateway:
        script = engine.play()
        gateway.chat({"temperature": 1, "max_tokens": 999, "vllm_xargs": {"a": 1}})
        wanted = {"temperature": 1, "top_k": 20, "max_tokens": 50, "stream_interval": 4, "vllm_xargs": {"a": 1}}
        assert script.requests[0].items() >= wanted.items()
        assert engine.sampler.decode(script.prompts[0]).endswith("</think>\n\n")
        assert "Try another --port" in command("serve", "--backend-url", engine.url, "--port", gateway.port).stderr
