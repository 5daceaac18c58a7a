"""The inspector in real Chromium, and the traces that it saves."""

import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.engines import Vllm
from tests.support.offline import WEATHER
from tests.support.optional import program
from tests.support.running import command, eventually, running, served
from tests.support.standins import DATA, standin

KEY = {"x-api-key": "own-key"}
OUTPUT = "Look <b>it</b> up.</think>One moment.<tool_calls><tool_call>get_weather<arg_key>city</arg_key><arg_value>서울</arg_value></tool_call><｜hy_end｜>"


@pytest.fixture(scope="module")
def inspected():
    engine = Vllm(standin("hy_v4")).start()
    with running(served(engine, "hy_v4", api_keys=["own-key"]), "--inspect") as gateway:
        yield gateway, engine


def test_it_is_off_by_default_behind_the_key_and_bounded(gateway, inspected):
    assert gateway.status("/inspect") == 404
    watched, engine = inspected
    assert [watched.status(path) for path in ("/inspect", "/inspect/traces", "/inspect/traces/1")] == [200, 401, 401]
    engine.play()
    for _ in range(105):
        watched.chat(headers=KEY)
    assert len(watched.http.get("/inspect/traces", headers=KEY).json()) == 100


def test_the_page_shows_a_request_as_text_and_saves_a_trace_that_replays(inspected, tmp_path):
    gateway, engine = inspected
    engine.play(OUTPUT, obeys=False)
    hostile = "<img src=x onerror=\"document.title='run'\">"
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=program("chromium"), args=quiet).new_page()
        problems = []
        page.on("pageerror", problems.append)
        page.on(
            "request", lambda request: request.url.startswith((gateway.url, "blob:")) or problems.append(request.url)
        )
        page.goto(f"{gateway.url}/inspect")
        expect(page.locator("#status")).to_have_text("Enter the gateway's API key.")
        page.fill("#key", "own-key")
        page.fill(
            "#request",
            json.dumps({"stream": True, "messages": [{"role": "user", "content": hostile}], "tools": [WEATHER]}),
        )
        page.click("#submit")

        expect(page.locator("#prompt")).to_contain_text(hostile, timeout=30_000)
        shown = {
            kind: "".join(page.locator(f"#tokens .{kind}").all_text_contents())
            for kind in ("reasoning", "answer", "name", "arguments", "recovered")
        }
        assert shown == {
            "reasoning": "Look <b>it</b> up.",
            "answer": "One moment.",
            "name": "get_weather",
            "arguments": "city서울",
            "recovered": "<｜hy_end｜>",
        }
        expect(page.locator("#grammar")).to_contain_text("root ::=")
        expect(page.locator("#chunks")).to_contain_text('"finish_reason":"tool_calls"')
        assert page.locator("main img, main b").count() == 0
        page.set_viewport_size({"width": 380, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / "trace.json")
        assert problems == []

    replayed = command("replay", tmp_path / "trace.json")
    assert (replayed.returncode, json.loads(replayed.stdout)["calls"]) == (
        0,
        [{"name": "get_weather", "arguments": '{"city": "서울"}'}],
    )


def test_a_failed_request_replays_to_the_same_error(inspected, tmp_path):
    gateway, engine = inspected
    engine.play("</think><tool_calls><tool_call></tool_call><｜hy_end｜>", obeys=False)
    error = gateway.chat({"tools": [WEATHER]}, KEY | {"x-request-id": "failed"}).json()["error"]["message"]
    (number,) = eventually(
        lambda: [t["number"] for t in gateway.http.get("/inspect/traces", headers=KEY).json() if t["id"] == "failed"]
    )
    (tmp_path / "trace.json").write_bytes(gateway.http.get(f"/inspect/traces/{number}", headers=KEY).content)
    replayed = command("replay", tmp_path / "trace.json")
    assert (replayed.returncode, json.loads(replayed.stdout)) == (0, {"error": error})


def test_a_saved_trace_of_version_1_opens_and_a_difference_is_told(tmp_path):
    replayed = command("replay", DATA / "trace-v1.json")
    assert (replayed.returncode, json.loads(replayed.stdout)["content"]) == (0, "One moment.")
    (tmp_path / "later.json").write_text((DATA / "trace-v1.json").read_text().replace('"version":1', '"version":2', 1))
    assert "not a trace of version 1" in command("replay", tmp_path / "later.json").stderr
    (tmp_path / "edited.json").write_text(
        (DATA / "trace-v1.json").read_text().replace('"content":"One moment."', '"content":"Other."')
    )
    differing = command("replay", tmp_path / "edited.json")
    assert (differing.returncode, "This differs" in differing.stdout) == (1, True)
