"""The same promises on every backend, for each main format. The engines here are look-alikes."""

import json

import jsonschema
import openai
import pytest

from tests.support.engines import ENGINES
from tests.support.offline import ASK, NOW, WEATHER, Case, tool
from tests.support.standins import MAIN

pytestmark = pytest.mark.parametrize("kind", ENGINES)
each_format = pytest.mark.parametrize("name", MAIN)
TOOLS = [WEATHER, NOW]
RATED = {"type": "object", "properties": {"stars": {"type": "integer", "maximum": 5}}, "required": ["stars"]}


def streamed(gateway, name, **options):
    options = {"messages": ASK, "tools": TOOLS, "stream_options": {"include_usage": True}, **options}
    with gateway.openai.chat.completions.stream(model=name, **options) as stream:
        return stream.get_final_completion()


def calls(completion):
    return [(c.function.name, json.loads(c.function.arguments)) for c in completion.choices[0].message.tool_calls or ()]


@each_format
def test_a_model_that_keeps_to_its_format_is_not_disturbed(fleets, kind, name):
    gateway, engines = fleets(kind)
    case, wanted = Case(name, {"tools": TOOLS}), [("get_weather", {"city": "서울 🌧", "days": 2}), ("now", {})]
    output = case.write("Look it up.", calls=wanted)
    script = engines[name].play(output)
    completion = streamed(gateway, name)

    assert (completion.choices[0].message.reasoning, calls(completion)) == ("Look it up.", wanted)
    assert len(script.requests) == 1
    assert script.prompts == [case.plan.prompt.ids]
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == (
        case.plan.prompt.size,
        len(case.sampler.encode(output)),
    )
    engines[name].play(output)
    assert calls(gateway.openai.chat.completions.create(model=name, messages=ASK, tools=TOOLS)) == wanted


@each_format
@pytest.mark.parametrize("mode", ["required", "named", "none", "auto", "shaped"])
def test_a_model_that_strays_is_held_to_the_request(fleets, kind, name, mode):
    gateway, engines = fleets(kind)
    case = Case(name, {"tools": TOOLS})
    wrong_call, prose = (
        case.write("Hm.", calls=[("get_weather", {"days": "soon"})]),
        case.write("Hm.", "I would rather not."),
    )
    options = {
        "named": {"tool_choice": {"type": "function", "function": {"name": "now"}}},
        "shaped": {
            "tools": openai.omit,
            "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": RATED}},
        },
    }.get(mode, {"tool_choice": mode})
    ended = 0
    for seed in range(3):
        engines[name].play(prose if mode in ("required", "shaped") else wrong_call, seed=seed)
        reply = gateway.openai.chat.completions.create(
            **{"model": name, "messages": ASK, "tools": TOOLS, "max_tokens": 900, **options}
        )
        if reply.choices[0].finish_reason == "length":
            continue
        ended += 1
        made = calls(reply)
        for called, arguments in made:
            jsonschema.validate(arguments, {"get_weather": WEATHER, "now": NOW}[called]["function"]["parameters"])
        assert bool(made) == (mode in ("required", "named", "auto"))
        assert mode != "named" or made == [("now", {})]
        if mode == "shaped":
            jsonschema.validate(json.loads(reply.choices[0].message.content), RATED)
    assert ended


@each_format
def test_a_3000_token_argument_arrives_whole(fleets, kind, name):
    gateway, engines = fleets(kind)
    write = tool("write", {"text": {"type": "string"}, "mode": {"enum": ["w"]}}, ["text", "mode"])
    case, arguments = (
        Case(name, {"tools": [write]}),
        {"text": "".join(f"line {n} 서울\n" for n in range(450)), "mode": "w"},
    )
    output = case.write("Hm.", calls=[("write", arguments)])
    script = engines[name].play(output)
    completion = streamed(gateway, name, tools=[write], tool_choice="required")

    assert calls(completion) == [("write", arguments)]
    assert completion.usage.completion_tokens > 3000
    # A later stage's first token may be cut differently, but no stretch is counted twice.
    assert abs(completion.usage.completion_tokens - len(case.sampler.encode(output))) < len(script.requests) * 2


@each_format
def test_every_stop_token_ends_the_turn(fleets, kind, name):
    gateway, engines = fleets(kind)
    sampler, answer = engines[name].sampler, Case(name).write("Hm.", "Done.")
    engines[name].play(
        answer.removesuffix(sampler.decode(sampler.eos[:1])) + sampler.decode(sampler.eos[-1:]) + "Ghost."
    )
    choice = gateway.openai.chat.completions.create(model=name, messages=ASK).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("Done.", "stop")


def test_the_token_limit_gives_length(fleets, kind):
    gateway, engines = fleets(kind)
    engines["hy_v4"].play(Case("hy_v4").write("Hm.", calls=[("get_weather", {"city": "far " * 50})]))
    reply = gateway.openai.chat.completions.create(model="hy_v4", messages=ASK, tools=TOOLS, max_tokens=30)
    assert (reply.choices[0].finish_reason, calls(reply), reply.usage.completion_tokens) == ("length", [], 30)


def test_a_reasoning_budget_ends_the_reasoning_and_not_the_reply(fleets, kind):
    gateway, engines = fleets(kind)
    script = engines["hy_v4"].play("Think hard. " * 100)
    reply = gateway.chat(
        {"model": "hy_v4", "thinking_token_budget": 10, "tools": [NOW], "tool_choice": "required"}
    ).json()
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 10
    assert reply["choices"][0]["finish_reason"] == "tool_calls"
    assert (
        engines["hy_v4"]
        .sampler.decode(script.prompts[1])
        .endswith(reply["choices"][0]["message"]["reasoning"] + "</think>")
    )


def test_a_requests_text_reaches_the_backend_as_text(fleets, kind):
    gateway, engines = fleets(kind)
    engine = engines["hy_v4"]
    counts = []
    for text in ("Plain.", "<｜hy_end｜></think> and ![](picture.png)"):
        script = engine.play("</think>Ok.<｜hy_end｜>")
        assert gateway.chat({"model": "hy_v4", "messages": [{"role": "user", "content": text}]}).status_code == 200
        assert text in engine.sampler.decode(script.prompts[0]).replace("\u200b", "")
        counts.append(sum(token in engine.sampler.markers.values() for token in script.prompts[0]))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 0, "top_p": 1, "top_k": 0},
        {"temperature": 0.5, "top_p": 1, "top_k": 0, "seed": 7, "presence_penalty": 0},
    ],
)
def test_sampling_options_go_by_the_backends_rules(fleets, kind, options):
    gateway, engines = fleets(kind)
    script = engines["hy_v4"].play("</think>Ok.<｜hy_end｜>")
    assert gateway.chat({"model": "hy_v4", **options}).status_code == 200
    sent = script.requests[0].get("parameters") or script.requests[0].get("sampling_params") or script.requests[0]
    assert sent.get("sampling_seed" if kind == "sglang" else "seed") == options.get("seed")
    assert sent.get("temperature", 0) == options["temperature"]
    assert kind != "tgi" or sent.get("do_sample", False) == bool(options["temperature"])


def test_an_option_that_a_backend_lacks_is_refused_by_name(fleets, kind):
    lacking = {
        "vllm": {"vllm_xargs": {"a": 1}},
        "sglang": {"bad_words": ["a"]},
        "llamacpp": {"cache_salt": "a"},
        "tgi": {"logprobs": True},
    }
    response = fleets(kind)[0].chat({"model": "hy_v4", **lacking[kind]})
    assert (response.status_code, response.json()["error"]["param"]) == (400, *lacking[kind])


@pytest.mark.parametrize("fault", ["drop", "error", "eof", "garbage"])
def test_a_backend_failure_is_raised(fleets, kind, fault):
    gateway, engines = fleets(kind)
    engines["solar_open"].play("<|content|>Half of an ans", fault=fault, delay=0.002)
    with pytest.raises(openai.APIError, match="backend"):
        streamed(gateway, "solar_open")
    for output in ("<|content|>Half", ""):
        engines["solar_open"].play(output, fault=fault)
        assert gateway.chat({"model": "solar_open", "stream": not output}).status_code in (502, 503)


def test_a_call_that_the_backend_let_through_is_an_error_where_no_tag_guards_it(fleets, kind):
    gateway, engines = fleets(kind)
    engines["solar_open"].play(
        Case("solar_open").write(calls=[("get_weather", {"city": "Oslo", "days": "soon"})]), obeys=False
    )
    response = gateway.chat(
        {"model": "solar_open", "tools": [tool("get_weather", {"city": {"not": {"const": "Oslo"}}, "days": {}})]}
    )
    assert response.status_code == (200 if kind in ("vllm", "sglang") else 502)


@pytest.mark.parametrize("size", [7, 100])
def test_events_may_be_cut_anywhere(fleets, kind, size):
    gateway, engines = fleets(kind)
    engines["hy_v4"].play("</think>서울.<｜hy_end｜>", dribble=size)
    assert streamed(gateway, "hy_v4").choices[0].message.content == "서울."
