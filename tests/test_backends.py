"""What is particular to one backend, and the probes."""

import json

from tokenizers import Tokenizer, processors

from tests.support.engines import Tgi
from tests.support.offline import NOW
from tests.support.running import command, eventually, running, served
from tests.support.standins import base_tokenizer, checkpoint

CALL = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'


def test_sglang_may_stream_only_the_new_ids(fleets, monkeypatch):
    gateway, engines = fleets("sglang")
    monkeypatch.setattr(engines["hy_v4"], "incremental", True)
    script = engines["hy_v4"].play("</think>One two three.<｜hy_end｜>")
    assert (
        gateway.chat({"model": "hy_v4", "cache_salt": "a"}).json()["choices"][0]["message"]["content"]
        == "One two three."
    )
    assert script.requests[0]["extra_key"] == "a"


def test_tgi_gets_its_bos_exactly_once(tmp_path):
    tokenizer = Tokenizer.from_str(base_tokenizer())
    tokenizer.add_special_tokens(["<s>"])
    bos = tokenizer.token_to_id("<s>")
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", bos)])
    folder = checkpoint(tmp_path, "<s>{{ tools | tojson }}{{ messages[0].content }}", ["</s>"], tokenizer=tokenizer)
    engine = Tgi(folder).start()
    with running({"backend_url": engine.url, "model": str(folder), "format": "mistral"}) as gateway:
        script = engine.play("Hi.</s>")
        assert gateway.chat().status_code == 200
    assert script.prompts[0].count(bos) == 1


def test_the_model_and_its_adapters_are_named_as_the_backend_names_them(engine):
    with running({"backend_url": f"{engine.url}/v1/", "format": "hermes", "aliases": ["short"]}) as gateway:
        assert [model.id for model in gateway.openai.models.list()] == ["standin", "standin-lora", "short"]
        for asked, sent in (("standin-lora", "standin-lora"), ("short", "standin")):
            script = engine.play()
            assert gateway.chat({"model": asked}).json()["model"] == asked
            assert script.requests[0]["model"] == sent
        assert gateway.chat({"model": "other"}).json()["error"]["code"] == "model_not_found"


def test_an_engine_without_token_nodes_gets_markers_as_text(engine):
    engine.refuses_token_nodes = True
    with running(served(engine, "hermes")) as gateway:
        engine.play(f"⟦{CALL}⟧<|im_end|>")
        assert gateway.chat({"tools": [NOW]}).json()["choices"][0]["finish_reason"] == "tool_calls"


def test_a_backend_that_ignores_grammars_serves_only_requests_without_one(engine):
    engine.ignores_grammars = True
    with running(served(engine, "hermes")) as gateway:
        refused = gateway.chat({"tools": [NOW]})
        assert refused.status_code == 503
        assert "--structured-outputs-config" in refused.json()["error"]["message"]
        assert gateway.chat().status_code == 200
    doctor = command("doctor", "--backend-url", engine.url, "--format", "hermes", "--json")
    failed = [finding for finding in json.loads(doctor.stdout)["models"][0] if finding["status"] == "fail"]
    assert (doctor.returncode, failed[0]["check"]) == (1, "grammar")
    assert "--reasoning-parser" in failed[0]["fix"]


def test_a_backend_with_another_tokenizer_is_not_served(engine):
    engine.other_tokenizer = True
    with running(served(engine, "hermes"), wait_for="/healthz") as gateway:
        eventually(lambda: "--model" in gateway.http.get("/readyz").text)
        assert gateway.chat().status_code == gateway.status() == 503


def test_doctor_passes_on_a_sound_set_up_and_names_a_missing_backend(engine):
    sound = command("doctor", "--backend-url", engine.url, "--format", "hermes")
    assert sound.returncode == 0, sound.stdout
    assert [
        line.split()[1] for line in sound.stdout.splitlines()
    ] == "backend tokenizer format stop grammar alphabet call".split()
    engine.stop()
    down = command("doctor", "--backend-url", engine.url)
    assert down.returncode == 1
    assert "Start the server" in down.stdout


def test_a_probe_that_fails_by_itself_changes_nothing(engine, monkeypatch):
    with running(served(engine, "hermes", timeouts={"health_interval": 0.1})) as gateway:
        read, probes = engine.read, engine.probes
        monkeypatch.setattr(engine, "read", lambda body: 1 / 0)
        assert gateway.chat().status_code == 502
        eventually(lambda: engine.probes > probes + 2)
        monkeypatch.setattr(engine, "read", read)
        engine.play(f"{CALL}<|im_end|>")
        assert gateway.chat({"tools": [NOW]}).status_code == 200
        assert "ExcludeToken" in engine.script.requests[0]["structured_outputs"]["structural_tag"]
