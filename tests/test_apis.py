"""All three APIs through their real SDKs."""

import json

import anthropic
import openai
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.offline import ASK, NOW, WEATHER, Case
from tests.support.standins import MAIN

FUNCTIONS = [WEATHER["function"], NOW["function"]]
RESPONSES_TOOLS = [{"type": "function", **function} for function in FUNCTIONS]
MESSAGES_TOOLS = [
    {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in FUNCTIONS
]
CALLS = [("get_weather", {"city": "서울"}), ("now", {})]
HY4 = {"model": "hy_v4"}


def chat_turn(gateway, model, history):
    """Each of these adds a turn and its results to `history`, and returns the text and the calls."""
    with gateway.openai.chat.completions.stream(model=model, messages=history, tools=[WEATHER, NOW]) as stream:
        message = stream.get_final_completion().choices[0].message
    calls = message.tool_calls or []
    history += [message, *({"role": "tool", "tool_call_id": call.id, "content": "sleet"} for call in calls)]
    return message.content or "", [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def responses_turn(gateway, model, history):
    with gateway.openai.responses.stream(model=model, input=history, tools=RESPONSES_TOOLS) as stream:
        response = stream.get_final_response()
    calls = [item for item in response.output if item.type == "function_call"]
    history += [
        *response.output,
        *({"type": "function_call_output", "call_id": c.call_id, "output": "sleet"} for c in calls),
    ]
    return response.output_text, [(call.name, json.loads(call.arguments)) for call in calls]


def messages_turn(gateway, model, history):
    with gateway.anthropic.messages.stream(
        model=model, max_tokens=2000, messages=history, tools=MESSAGES_TOOLS
    ) as stream:
        blocks = stream.get_final_message().content
    calls = [block for block in blocks if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "sleet"} for call in calls]
    history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return "".join(block.text for block in blocks if block.type == "text"), [(call.name, call.input) for call in calls]


TURNS = [chat_turn, responses_turn, messages_turn]


def events(response):
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]


@pytest.mark.parametrize("name", MAIN)
def test_one_output_gives_the_same_tool_loop_on_every_api(gateway, engines, name):
    case, prompts = Case(name, {"tools": [WEATHER, NOW]}), []
    for turn in TURNS:
        history = list(ASK)
        engines[name].play(case.write("Look it up.", calls=CALLS))
        assert turn(gateway, name, history) == ("", CALLS)
        script = engines[name].play(case.write("Now answer.", "It sleets."))
        assert turn(gateway, name, history) == ("It sleets.", [])
        prompts.append(engines[name].sampler.decode(script.prompts[0]))
    assert prompts[0] == prompts[1] == prompts[2]
    assert prompts[0].count("sleet") == 2
    # That one template keeps no reasoning before a tool's result.
    assert ("Look it up." in prompts[0]) == (name != "hyperclovax")


@pytest.mark.parametrize("name", MAIN)
@pytest.mark.parametrize("turn", TURNS)
def test_each_sdk_raises_on_a_failure_in_mid_stream(gateway, engines, name, turn):
    engines[name].play(
        Case(name).write("Look it up.", "It is a long answer.")[:-30], obeys=False, fault="drop", delay=0.002
    )
    with pytest.raises((openai.APIError, anthropic.APIError), match="dropped the connection"):
        turn(gateway, name, list(ASK))


def test_replies_validate_against_the_sdks_own_types(gateway, engines):
    engines["hy_v4"].play(Case("hy_v4").write("Hm.", "One moment.", CALLS), delay=0.001)
    body = HY4 | {"input": "Go.", "tools": RESPONSES_TOOLS, "metadata": {"a": "b"}, "top_logprobs": 1}
    whole = Response.model_validate(gateway.http.post("/v1/responses", json=body).json())
    assert ([item.type for item in whole.output], whole.metadata) == (
        ["reasoning", "message", *["function_call"] * 2],
        {"a": "b"},
    )
    stream = [
        TypeAdapter(ResponseStreamEvent).validate_python(e)
        for e in events(gateway.http.post("/v1/responses", json=body | {"stream": True}))
    ]
    assert [event.sequence_number for event in stream] == list(range(len(stream)))
    assert [event.item for event in stream if event.type == "response.output_item.done"] == stream[-1].response.output

    body = HY4 | {"messages": ASK, "max_tokens": 999, "tools": MESSAGES_TOOLS}
    message = Message.model_validate(gateway.http.post("/v1/messages", json=body).json())
    assert ([block.type for block in message.content], message.stop_reason) == (
        ["thinking", "text", *["tool_use"] * 2],
        "tool_use",
    )
    for event in events(gateway.http.post("/v1/messages", json=body | {"stream": True})):
        TypeAdapter(RawMessageStreamEvent).validate_python(event)
    counted = gateway.anthropic.messages.count_tokens(**HY4, messages=ASK, tools=MESSAGES_TOOLS).input_tokens
    assert counted == message.usage.input_tokens + message.usage.cache_read_input_tokens


def test_a_cut_call_is_left_out_and_the_reply_says_so(gateway, engines):
    engines["hy_v4"].play(Case("hy_v4").write("Hm.", calls=[("get_weather", {"city": "far " * 50})]))
    last = events(
        gateway.http.post(
            "/v1/responses",
            json=HY4 | {"input": "Go.", "tools": RESPONSES_TOOLS, "max_output_tokens": 30, "stream": True},
        )
    )[-1]
    assert (last["type"], last["response"]["incomplete_details"]) == (
        "response.incomplete",
        {"reason": "max_output_tokens"},
    )
    assert [item["type"] for item in last["response"]["output"]] == ["reasoning"]
    message = gateway.anthropic.messages.create(**HY4, messages=ASK, tools=MESSAGES_TOOLS, max_tokens=30)
    assert (message.stop_reason, [block.type for block in message.content]) == ("max_tokens", ["thinking"])


def test_a_failed_response_ends_with_both_events(gateway, engines):
    engines["hy_v4"].play("Hm", fault="error", delay=0.01)
    error, failed = events(gateway.http.post("/v1/responses", json=HY4 | {"input": "Go.", "stream": True}))[-2:]
    assert error["code"] == error["error"]["code"] == "backend_error"
    assert TypeAdapter(ResponseStreamEvent).validate_python(failed).response.status == "failed"


def test_namespaces_custom_tools_and_tool_search_go_and_come_back(gateway, engines):
    now = {"type": "function", **NOW["function"]}
    tools = [
        {"type": "namespace", "name": "clock", "description": "", "tools": [now]},
        {
            "type": "namespace",
            "name": "watch",
            "description": "",
            "tools": [now, now | {"name": "later", "defer_loading": True}],
        },
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "start: LINE+"},
        },
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object", "properties": {"query": {}}}},
        {"type": "web_search"},
    ]
    engine = engines["hy_v4"]
    script = engine.play(
        Case("hy_v4").write(
            calls=[("watch__now", {}), ("patch", {"input": '+ "a"\n'}), ("tool_search", {"query": "x"})]
        )
    )
    with gateway.openai.responses.stream(**HY4, input="Go.", tools=tools) as stream:
        function, custom, search = stream.get_final_response().output
    assert (function.name, function.namespace, custom.input, search.arguments) == (
        "now",
        "watch",
        '+ "a"\n',
        {"query": "x"},
    )
    prompt = engine.sampler.decode(script.prompts[0])
    assert ["start: LINE+" in prompt, "web_search" in prompt, "later" in prompt] == [True, False, False]

    script = engine.play("</think>Done.<｜hy_end｜>")
    found = {
        "type": "tool_search_output",
        "call_id": search.call_id,
        "execution": "client",
        "tools": [now | {"name": "later"}],
    }
    results = [
        {
            "type": "function_call_output",
            "call_id": function.call_id,
            "output": [{"type": "input_text", "text": "noon"}],
        },
        found,
    ]
    gateway.openai.responses.create(
        **HY4, input=[*ASK, function, custom, search, {"type": "web_search_call"}, *results], tools=tools
    )
    prompt = engine.sampler.decode(script.prompts[0])
    assert all(
        part in prompt for part in ("<tool_call>watch__now</tool_call><tool_call>patch", '"name": "later"', "noon")
    )


def test_reasoning_comes_back_from_its_blob_alone(gateway, engines):
    engine = engines["hy_v4"]
    script = engine.play(Case("hy_v4").write("A secret plan.", calls=CALLS[1:]))
    thought, call = gateway.openai.responses.create(**HY4, input="Go.", tools=RESPONSES_TOOLS).output
    blob = {"type": "reasoning", "summary": [], "encrypted_content": thought.encrypted_content}
    gateway.openai.responses.create(
        **HY4,
        input=[*ASK, blob, call, {"type": "function_call_output", "call_id": call.call_id, "output": ""}],
        tools=RESPONSES_TOOLS,
    )
    assert "<think>A secret plan.</think>" in engine.sampler.decode(script.prompts[1])

    script = engine.play(Case("hy_v4").write("A secret plan.", "Yes."))
    options = HY4 | {"max_tokens": 999, "tools": MESSAGES_TOOLS, "thinking": {"type": "adaptive", "display": "omitted"}}
    blocks = gateway.anthropic.messages.create(**options, messages=ASK).content
    gateway.anthropic.messages.create(**options, messages=[*ASK, {"role": "assistant", "content": blocks}, *ASK])
    assert blocks[0].thinking == ""
    assert "<think>A secret plan.</think>" in engine.sampler.decode(script.prompts[1])


def test_messages_prefill_stop_sequences_and_blocks(gateway, engines):
    script = engines["hy_v4"].play(" Oslo. END more")
    system = [{"type": "text", "text": "x-anthropic-billing-header: 1"}, {"type": "text", "text": "Be brief."}]
    document = {
        "type": "document",
        "title": "Atlas",
        "source": {"type": "text", "media_type": "text/plain", "data": "Norway"},
    }
    messages = [{"role": "user", "content": [document]}, {"role": "assistant", "content": "It is"}]
    reply = gateway.anthropic.messages.create(
        **HY4, max_tokens=10**6, system=system, messages=messages, stop_sequences=["END"], timeout=60
    )
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == (" Oslo. ", "stop_sequence", "END")
    prompt = engines["hy_v4"].sampler.decode(script.prompts[0])
    assert prompt.endswith("</think>It is")
    assert ["Be brief." in prompt, "Atlas\nNorway" in prompt, "billing" in prompt] == [True, True, False]


@pytest.mark.parametrize(
    ("choice", "names"),
    [({"type": "any"}, {"get_weather", "now"}), ({"type": "tool", "name": "now"}, {"now"}), ({"type": "none"}, set())],
)
def test_messages_tool_choice_binds(gateway, engines, choice, names):
    engines["hy_v4"].play(Case("hy_v4").write("Hm.", "No.", [] if names else CALLS))
    reply = gateway.anthropic.messages.create(
        **HY4, max_tokens=2000, messages=ASK, tools=MESSAGES_TOOLS, tool_choice=choice
    )
    called = {block.name for block in reply.content if block.type == "tool_use"}
    assert called <= names
    assert bool(called) == bool(names)


def test_an_output_format_binds_on_both_apis(gateway, engines):
    engines["hy_v4"].play("</think>Certainly not.")
    shape = {"type": "json_schema", "schema": {"enum": ["yes"]}}
    assert (
        gateway.openai.responses.create(**HY4, input="Go.", text={"format": shape | {"name": "a"}}).output_text
        == '"yes"'
    )
    assert (
        gateway.anthropic.messages.create(**HY4, max_tokens=99, messages=ASK, output_config={"format": shape})
        .content[-1]
        .text
        == '"yes"'
    )


def test_state_is_refused_in_the_words_that_clients_know(gateway):
    previous = gateway.http.post("/v1/responses", json=HY4 | {"input": "Go.", "previous_response_id": "resp_1"})
    assert (previous.status_code, previous.json()["error"]["code"]) == (400, "previous_response_not_found")
    thread = gateway.http.post(
        "/v1/messages", json=HY4 | {"messages": ASK, "max_tokens": 9, "thread": {"type": "create"}}
    )
    details = {"error_code": "thread_unsupported_request"}
    assert thread.status_code == 400
    assert thread.json() == {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": "threads are not supported", "details": details},
    }


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("responses", {"input": [{"type": "item_reference", "id": "a"}]}, "item_reference"),
        ("responses", {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        ("responses", {"input": "a", "tools": [{"type": "local_shell"}]}, "local_shell"),
        (
            "responses",
            {"input": "a", "tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}},
            "web_search",
        ),
        ("responses", {"input": "a", "background": True}, "background"),
        (
            "messages",
            {"messages": [{"role": "user", "content": [{"type": "image", "source": {"type": "base64"}}]}]},
            "image",
        ),
        ("messages", {"messages": ASK, "tools": [{"type": "bash_20250124", "name": "bash"}]}, "input_schema"),
        ("messages", {"messages": ASK, "mcp_servers": [{}]}, "mcp_servers"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(gateway, path, body, cause):
    response = gateway.http.post(f"/v1/{path}", json=HY4 | body)
    assert response.status_code == 400
    assert cause in response.json()["error"]["message"]
