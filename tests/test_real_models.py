"""A real SmolLM2: in process, and on the servers whose URLs are in the environment."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.offline import tool
from tests.support.running import command, eventually, running

EXAMPLES = Path(__file__).parent.parent / "examples"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEATHER = tool(
    "get_weather",
    {"city": {"enum": ["Oslo", "Lima"]}, "days": {"type": "integer", "minimum": 1, "maximum": 9}},
    ["city", "days"],
)
QUESTION = [{"role": "user", "content": "What is the weather in Oslo?"}]
NAMED = {"type": "function", "function": {"name": "get_weather"}}


@pytest.fixture(scope="module")
def local():
    with running({}, "--backend", "local", "--model", SMALL, patience=900) as gateway:
        yield gateway


def forced_call(gateway, messages):
    options = {"tools": [WEATHER], "tool_choice": NAMED, "temperature": 0, "max_tokens": 100}
    with gateway.openai.chat.completions.stream(model=SMALL, messages=messages, **options) as stream:
        pieces = [event.arguments_delta for event in stream if event.type == "tool_calls.function.arguments.delta"]
        message = stream.get_final_completion().choices[0].message
    arguments = json.loads(message.tool_calls[0].function.arguments)
    assert arguments["city"] in ("Oslo", "Lima")
    assert arguments["days"] in range(1, 10)
    assert len(pieces) > 3
    return message


def example(name, gateway):
    line = [EXAMPLES / name] if name.endswith(".sh") else [sys.executable, EXAMPLES / name]
    return subprocess.run([*line, gateway.url], check=True, capture_output=True, text=True).stdout


def test_a_tool_loop_on_the_local_model(local):
    message = forced_call(local, QUESTION)
    messages = [*QUESTION, message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "17 degrees"}]
    options = {"tools": [WEATHER], "tool_choice": "none", "temperature": 0, "max_tokens": 12, "logprobs": True}
    choice = local.openai.chat.completions.create(model=SMALL, messages=messages, **options).choices[0]
    assert choice.message.content
    assert "".join(entry.token for entry in choice.logprobs.content) == choice.message.content


def test_a_seed_repeats_a_sample(local):
    first, again, other = (
        local.chat({"seed": seed, "temperature": 1.5, "max_tokens": 8}).json()["choices"] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_the_printed_command_and_the_structured_example_run(local):
    body = json.loads(eventually(lambda: re.search(r"curl -N \S+ -d '(.*)'", local.log))[1])
    assert local.chat(body | {"max_tokens": 3}).text.endswith("[DONE]\n\n")
    assert re.fullmatch(r"sentiment='(positive|negative)' stars=[1-5]\n", example("structured_answer.py", local))


def test_the_guides_made_up_format_streams_enforced_calls():
    own = ["--format", EXAMPLES / "acme" / "format.yaml", "--chat-template", EXAMPLES / "acme" / "template.jinja"]
    with running({}, "--backend", "local", "--model", SMALL, *own, patience=900) as gateway:
        assert forced_call(gateway, QUESTION).tool_calls[0].function.name == "get_weather"


@pytest.mark.parametrize("variable", ["TEST_VLLM_URL", "TEST_LLAMACPP_URL"])
def test_the_examples_on_a_real_server_with_smollm2_1_7b(variable):
    if not (url := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    with running({}, "--backend-url", url, patience=300) as gateway:
        assert re.search(r'-> get_weather\(\{"city": "Oslo"\}\)\n.*17', example("tool_loop.py", gateway))
        assert example("stream.sh", gateway).count('"arguments"') > 3
    assert command("doctor", "--backend-url", url).returncode == 0
