"""Chat Completions: its fields, and the shape of its stream."""

import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.support.offline import ASK, NOW, WEATHER, Case

MODEL = {"model": "hy_v4"}
OUTPUT = "Hm.</think>One moment.<tool_calls><tool_call>get_weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call><tool_call>now</tool_call></tool_calls><｜hy_end｜>"
ANSWER = "Hm.</think>Water boils.<｜hy_end｜>"


def chunks(response):
    *events, last = [line.removeprefix("data: ") for line in response.text.split("\n\n") if line]
    assert last == "[DONE]"
    for event in events:
        ChatCompletionChunk.model_validate_json(event)
    return list(map(json.loads, events))


def test_chunks_come_in_the_order_that_every_client_accepts(gateway, engines):
    engines["hy_v4"].play(OUTPUT, delay=0.002)
    response = gateway.chat(
        MODEL | {"tools": [WEATHER, NOW], "stream": True, "stream_options": {"include_usage": True}}
    )
    *body, finish, usage = chunks(response)
    deltas = [chunk["choices"][0]["delta"] for chunk in body]
    kinds = [key for delta in deltas for key in delta]
    assert (list(dict.fromkeys(kinds)), kinds.count("role")) == (["role", "reasoning", "content", "tool_calls"], 1)
    parts = [delta["tool_calls"][0] for delta in deltas if "tool_calls" in delta]
    headers = [part for part in parts if "id" in part]
    assert [(h["index"], h["type"], h["function"]) for h in headers] == [
        (n, "function", {"name": name, "arguments": ""}) for n, name in enumerate(["get_weather", "now"])
    ]
    assert all(
        set(p) == {"index", "function"} and list(p["function"]) == ["arguments"] for p in parts if p not in headers
    )
    assert finish["choices"][0]["finish_reason"] == "tool_calls"
    assert (usage["choices"], usage["usage"]["prompt_tokens_details"]) == ([], {"cached_tokens": 3})
    assert (response.headers["cache-control"], response.headers["x-accel-buffering"]) == ("no-cache", "no")


def test_n_choices_are_separate_and_the_prompt_counts_once(gateway, engines):
    script = engines["hy_v4"].play(ANSWER, delay=0.001)
    whole = ChatCompletion.model_validate(gateway.chat(MODEL | {"n": 3, "seed": 5}).json())
    assert [(choice.index, choice.message.content) for choice in whole.choices] == [
        (n, "Water boils.") for n in range(3)
    ]
    assert sorted(request["seed"] for request in script.requests) == [5, 6, 7]
    size = len(engines["hy_v4"].sampler.encode(ANSWER))
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(script.prompts[0]), 3 * size)
    choices = [chunk["choices"][0] for chunk in chunks(gateway.chat(MODEL | {"n": 3, "stream": True}))]
    for index in range(3):
        own = [choice for choice in choices if choice["index"] == index]
        assert "".join(choice["delta"].get("content", "") for choice in own) == "Water boils."
        assert own[-1]["finish_reason"] == "stop"


def test_logprobs_cover_the_answer_alone(gateway, engines):
    engines["hy_v4"].play(OUTPUT)
    body = MODEL | {"tools": [WEATHER, NOW], "logprobs": True, "top_logprobs": 2}
    odds = ChatCompletion.model_validate(gateway.chat(body).json()).choices[0].logprobs.content
    assert "".join(entry.token for entry in odds) == "One moment."
    assert all([top.logprob for top in entry.top_logprobs] == [-0.5, -1.5] for entry in odds)
    streamed = [c["choices"][0].get("logprobs") for c in chunks(gateway.chat(body | {"stream": True}))]
    assert [entry["token"] for part in streamed if part for entry in part["content"]] == [entry.token for entry in odds]


def test_a_stop_string_cancels_the_backend_request(gateway, engines):
    script = engines["hy_v4"].play("</think>One. STOP " + "more " * 500, delay=0.01)
    reply = gateway.chat(MODEL | {"stop": "STOP"}).json()
    assert reply["choices"][0]["message"]["content"] == "One. "
    assert script.over.wait(30)
    assert script.sent < 400
    assert "stop" not in script.requests[0]


def test_hidden_reasoning_sends_no_empty_chunks(gateway, engines):
    engines["hy_v4"].play(ANSWER, delay=0.002)
    deltas = [
        chunk["choices"][0]["delta"]
        for chunk in chunks(gateway.chat(MODEL | {"include_reasoning": False, "stream": True}))
    ]
    assert all(list(delta) == ["content"] for delta in deltas[1:-1])


def test_a_custom_tool_gets_its_text_and_a_regex_binds_it(gateway, engines):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": r"SELECT \d"}}
    custom = {"type": "custom", "custom": {"name": "sql", "format": grammar}}
    script = engines["hy_v4"].play(Case("hy_v4").write(calls=[("sql", {"input": "DROP"})]))
    reply = gateway.openai.chat.completions.create(
        **MODEL, messages=ASK, tools=[custom], tool_choice={"type": "custom", "custom": {"name": "sql"}}
    )
    (call,) = reply.choices[0].message.tool_calls
    assert (call.type, call.custom.name, call.custom.input[:-1]) == ("custom", "sql", "SELECT ")
    history = [*ASK, reply.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "1"}]
    script = engines["hy_v4"].play(ANSWER)
    gateway.openai.chat.completions.create(**MODEL, messages=history, tools=[custom])
    assert f"<arg_value>{call.custom.input}</arg_value>" in engines["hy_v4"].sampler.decode(script.prompts[0])


def test_options_reach_the_backend_and_harmless_fields_are_ignored(gateway, engines):
    script = engines["hy_v4"].play(ANSWER)
    forwarded = {"temperature": 0.5, "min_p": 0.1, "logit_bias": {"5": 2.0}, "cache_salt": "tenant", "priority": 1}
    harmless = {"user": "u", "store": True, "brand_new": 1, "echo": False, "audio": None, "modalities": ["text"]}
    extras = {
        "max_tokens": 5,
        "max_completion_tokens": 50,
        "return_token_ids": True,
        "return_prompt_text": True,
        "request_id": "r-1",
    }
    reply = gateway.chat(MODEL | forwarded | harmless | extras).json()
    assert script.requests[0].items() >= (forwarded | {"max_tokens": 50}).items()
    assert (reply["id"], reply["prompt_token_ids"]) == ("chatcmpl-r-1", script.prompts[0])
    assert reply["prompt_text"].endswith("<think>")
    assert reply["choices"][0]["token_ids"] == engines["hy_v4"].sampler.encode(ANSWER)


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"chat_template": "{{ 1 }}"}, "chat_template"),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"prompt_logprobs": 0}, "prompt_logprobs"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"modalities": ["audio"]}, "modalities[0]"),
        ({"temperature": -1}, "temperature"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "wizard"}]}, "messages[0].role"),
        ({"messages": [{"role": "function", "content": "1"}]}, "messages[0]"),
        ({"tools": [NOW, NOW]}, "tools"),
        ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "tools"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [NOW], "tool_choice": {"type": "function", "function": {"name": "other"}}}, "tool_choice"),
        ({"response_format": {"type": "json_object"}, "structured_outputs": {"regex": "a"}}, "structured_outputs"),
        ({"structured_outputs": {"regex": "(?=a)"}}, "structured_outputs"),
        ({"continue_final_message": True}, "messages"),
        ({"continue_final_message": True, "add_generation_prompt": True}, "add_generation_prompt"),
        ({"documents": [{"text": "a"}]}, "documents"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(gateway, body, param):
    response = gateway.chat(MODEL | body)
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", param)


def test_a_body_as_people_save_it_is_read(gateway, engines):
    engines["hy_v4"].play(ANSWER)
    saved = json.dumps(MODEL | {"messages": ASK}, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    assert gateway.http.post("/v1/chat/completions", content=saved).status_code == 200
    for broken, cause in ((b'{"messages": [', "truncated"), (b"[]", "object"), (b'{"a": "\xff"}', "UTF-8")):
        assert cause in gateway.http.post("/v1/chat/completions", content=broken).json()["error"]["message"]
    assert "/v1/chat/completions" in gateway.http.post("/chat/completions").json()["error"]["message"]
