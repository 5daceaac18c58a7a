"""What each main format tolerates, and what is an error."""

import json

import pytest

from gateway.errors import BadOutput, InvalidRequest
from gateway.events import ArgumentsDelta, CallStarted
from tests.support.invariants import check_any_output
from tests.support.offline import ASK, NOW, WEATHER, Case, calls_of, tool

NOTE = tool(
    "note",
    {
        "text": {"type": "string"},
        "tag": {"type": ["string", "null"]},
        "mode": {"type": ["string", "integer"]},
        "opts": {"type": "object"},
    },
)
TOOLS = {"tools": [WEATHER, NOW, NOTE, tool("open file", {})]}
NEXT = "<|end|><|start|>assistant"
XML = "<|channel|>analysis <|constrain|>xml<|message|>"
SOLAR = "<|tool_call:begin|>a1a1a1a1a1<|tool_call:name|>note<|tool_call:args|>%s<|tool_call:end|>"
HEAD = " -> tool/function_call\n"


def pair(key, value):
    return f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>"


def hy(*parts):
    return f"</think><tool_calls><tool_call>note{''.join(parts)}</tool_call></tool_calls>"


def parameter(key, rest):
    return f'<rfl:parameter name="{key}">{rest}'


READ = [
    ("harmony", "<|channel|>commentary<|message|>Wait." + NEXT + " to=functions.now<|channel|>analysis json<|message|>{}" + NEXT + " to=now<|channel|>commentary<|message|>", "", "Wait.", [("now", "{}"), ("now", "{}")]),
    ("harmony", '<|channel|>final json<|message|>{"ok":true}', "", '{"ok":true}', []),
    ("harmony", "<|channel|>analysis<|message|>One." + NEXT + "<|channel|>analysis<|message|>" + NEXT + "<|channel|>odd<|message|>Two.", "One.\nTwo.", "", []),
    ("harmony", "<|channel|>analysis<|message|>Hm.<|channel|>final<|message|>Yes.", "Hm.", "Yes.", []),
    ("harmony", "<|message|>A<|end|>junk<|start|>user<|message|>B" + NEXT + "<|channel|>final<|message|>C", "", "A\nC", []),
    ("harmony", "<|channel|>final to=functions.now<|constrain|>json<|message|>{}]", "", "", [("now", "{}")]),
    ("harmony", "<|channel|>commentary to=functions.open file json<|message|>{}", "", "", [("open file", "{}")]),
    ("harmony", "<|channel|>commentary to=functions.note<|message|>not JSON<|end|>", "", "", [("note", "not JSON")]),
    ("harmony", "<|channel|>analysis<|message|>Hm." + NEXT + " Just text.", "Hm.", "Just text.", []),
    ("hy_v4", "<think>Again.</think>Yes, 1 < 2.", "Again.", "Yes, 1 < 2.", []),
    ("hy_v4", hy(pair("text", 42), pair("tag", "null"), pair("text", "again")) + " Bye.", "", "", [("note", '{"text": "42", "tag": null}')]),
    ("hy_v4", hy("\n<arg_key> opts </arg_key>\n<arg_value>{'metric': True}</arg_value> x "), "", "", [("note", '{"opts": {"metric": true}}')]),
    ("hy_v4", hy(pair("text", "a</tool_call><tool_call>b"), pair("new", 1)), "", "", [("note", '{"text": "a</tool_call><tool_call>b", "new": "1"}')]),
    ("hy_v4", hy("<arg_key>text</arg_key><arg_value>open"), "", "", [("note", '{"text": "open"}')]),
    ("hy_v4", hy(pair("opts", '{"a": "</arg_value>"}')), "", "", [("note", '{"opts": {"a": "</arg_value>"}}')]),
    ("hy_v4", "Hm.<tool_calls><tool_call>unheard_of</tool_call>", "Hm.", "", [("unheard_of", "{}")]),
    ("hy_v4:opensource", "</think:opensource>Write <tool_calls> there.", "", "Write <tool_calls> there.", []),
    ("hyperclovax", HEAD + '[{"name": "note", "arguments": {"text": "}]"}}, {"name": "now"}]', "", "", [("note", '{"text": "}]"}'), ("now", "{}")]),
    ("hyperclovax", HEAD + '{"name": "note", "input": {"text":"서울"}}<|im_end|>', "", "", [("note", '{"text":"서울"}')]),
    ("hyperclovax", HEAD + '[{"parameters": "{\\"text\\": \\"a\\"}", "name": "note"}]', "", "", [("note", '{"text": "a"}')]),
    ("hyperclovax", HEAD + '[{"name": "note", "text": "beside"}]', "", "", [("note", '{"text": "beside"}')]),
    ("hyperclovax", (HEAD + '[{"name": "now"}]<|im_end|>\n<|im_start|>assistant') * 2, "", "", [("now", "{}")] * 2),
    ("hyperclovax", '\n[{"name": "now", "arguments": {}}]', "", '[{"name": "now", "arguments": {}}]', []),
    ("hyperclovax", "\nThe role is assistant" + HEAD + "[see]<|im_end|>", "", "The role is assistant" + HEAD + "[see]", []),
    ("harmony_xml", f" to=get_weather{XML}" + parameter("city", "\n007\n") + parameter("days", "\n2\n"), "", "", [("get_weather", '{"city": "007", "days": 2}')]),
    ("harmony_xml", f" to=note{XML}" + parameter("mode", "\n644 rw\n</rfl:parameter>") + parameter("text", "\n</rfl:parameter>"), "", "", [("note", '{"mode": "644 rw", "text": ""}')]),
    ("harmony_xml", f" to=note{XML}" + parameter("opts", '\n{"a": 1}\n\n') + parameter("text", "\nA<|end|>B\n<|end|>"), "", "", [("note", '{"opts": {"a": 1}, "text": "A<|end|>B"}')]),
    ("harmony_xml", f" to=note{XML}" + parameter("text", f"\nA<|end|><|start|><|start|>Assistant to=now{XML}"), "", "", [("note", '{"text": "A"}'), ("now", "{}")]),
    ("harmony_xml", "<|channel|>analysis to=now<|message|>" + parameter("any", "\n1\n<|end|><|start|>now to=assistant<|channel|>analysis<|message|>Noon."), "", "", [("now", '{"any": "1"}')]),
    ("harmony_xml", "<|channel|>analysis<|message|>Hm.<|constrain|><|start|>assistant<|channel|>final <|constrain|>json<|message|>{}<|fim_pad|>more", "Hm.", "{}", []),
    ("solar_open", SOLAR % "{text: 'tea', mode: 0x1F, opts: {a: (1, +2., .5), b: NaN,},} // done", "", "", [("note", '{"text": "tea", "mode": 31, "opts": {"a": [1, 2.0, 0.5], "b": null}}')]),
    ("solar_open", SOLAR % "" + SOLAR % '{"text": "a\nb\\d", "text": 2, "opts": {"k": 1, "k": 2}', "", "", [("note", "{}"), ("note", '{"text": "a\\nb\\\\d", "opts": {"k": 1}}')]),
    ("solar_open", SOLAR % '{"text": oops}', "", "", [("note", '{"text": oops}')]),
    ("solar_open", "<|tool_call:begin|>x<|tool_call:name|>now<|tool_call:end|>" + SOLAR % "{}", "", "", [("now", "{}"), ("note", "{}")]),
    ("solar_open", "<|think|>Hm.<|content|>Yes.", "Hm.", "Yes.", []),
    ("solar_open", "No marker.", "", "No marker.", []),
    ("hermes", 'Sure.\n<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>\nDone.', "", "Sure.\nDone.", [("now", "{}")]),
    ("hermes", '<think>\nHm.<tool_call>\n{"name": "now", "arguments": {}}}', "Hm.", "", [("now", "{}")]),
    ("hermes", "A<|unused|></think>B\n", "", "AB\n", []),
    ("qwen3_xml", "</think>See <function=x>.\n<function=now>\n</function>", "", "See <function=x>.", [("now", "{}")]),
    ("qwen3_xml", '</think><tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>', "", "", [("now", "{}")]),
    ("mistral_small", '[TOOL_CALLS]now[CALL_ID]abc123XYZ[ARGS]{}[TOOL_CALLS]now[ARGS]{} Done.', "", "Done.", [("now", "{}")] * 2),
    ("llama4_pythonic", '<|python_start|>[note(text="""a"b""", opts={"k": None})]<|python_end|>', "", "", [("note", '{"text": "a\\"b", "opts": {"k": null}}')]),
]  # fmt: skip


@pytest.mark.parametrize("alphabet", ["tokens", "text"])
@pytest.mark.parametrize(
    ("name", "output", "reasoning", "content", "calls"), READ, ids=[f"{n}-{r[0]}" for n, r in enumerate(READ)]
)
def test_near_misses_are_read(name, output, reasoning, content, calls, alphabet):
    case = Case(name, TOOLS, alphabet)
    for tokens in (output, list(case.planner.model.vocabulary.mark(output.partition("<|fim_pad|>")[0]))):
        whole = case.read(tokens)
        assert (whole.reasoning, whole.content) == (reasoning, content)
        assert [(call.name, call.arguments) for call in whole.calls] == calls


@pytest.mark.parametrize(
    ("name", "body", "output", "cause"),
    [
        ("harmony", TOOLS, "<|channel|>analysis to=python code<|message|>print(1)", "built-in tool python"),
        ("harmony", TOOLS, "<|channel|>commentary to=functions.now", "inside its header"),
        ("harmony", TOOLS, "<|channel|>fin", "unfinished header"),
        ("harmony", TOOLS, '<|channel|>commentary to=functions.note<|message|>{"text": "Os', "inside a string"),
        ("harmony_xml", {}, f"<|channel|>analysis<|message|>Try.{NEXT} to=now{XML}", "no tool was offered"),
        ("hy_v4", TOOLS | {"tool_choice": "none"}, hy(), "does not allow"),
        ("hy_v4", TOOLS | {"tool_choice": "required"}, "</think>No.", "tool_choice demands"),
        ("hy_v4", TOOLS, "</think><tool_calls><tool_call></tool_call>", "no readable name"),
        (
            "hy_v4",
            TOOLS,
            "</think><tool_calls><tool_call>note<arg_key>text</arg_key><arg_value>a",
            "inside an argument",
        ),
        ("hyperclovax", TOOLS, HEAD + "[]<|im_end|>", "empty list"),
        ("hyperclovax", TOOLS, HEAD + '[{"arguments": {}}]', "with a name"),
        ("qwen3_xml", TOOLS, "<tool_call>n</tool_call>", "not in the model's format"),
        ("hermes", TOOLS, "<tool_call>\nplease look it up\n</tool_call>", "not in the model's format"),
        (
            "solar_open",
            {"tools": [tool("note", {"text": {"type": "string"}}, strict=True)]},
            SOLAR % '{"text": 1}',
            "#/properties/text/type",
        ),
        ("solar_open", {"response_format": {"type": "json_object"}}, "<|content|>Sure!", "not JSON"),
    ],
)
def test_what_cannot_be_delivered_is_an_error(name, body, output, cause):
    with pytest.raises(BadOutput, match=cause):
        Case(name, body).read(output)


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, " 3\n", " 3\n"),
        ({}, "3", "3"),
        ({"type": "int64"}, " 007 ", 7),
        ({"type": "integer"}, "1_0", "1_0"),
        ({"type": "double"}, "1e999", "1e999"),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "bool"}, "TRUE", True),
        ({"type": "dict"}, "{1,2}", "{1,2}"),
        ({"type": "list"}, "[see the docs]", "[see the docs]"),
        ({"type": "array"}, "[True, None]", [True, None]),
        ({"type": "boolean"}, "[1]", [1]),
        ({"type": "string", "nullable": True}, "None", None),
        ({"type": ["string", "null"]}, "nullable", "nullable"),
        ({"type": ["string", "integer"]}, "007", "007"),
        ({"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 10}]}, "7", "7"),
        ({"oneOf": [{"type": "string"}, {"type": "object"}]}, '{"a": 1}', {"a": 1}),
        ({"oneOf": [{"type": "string"}, {"type": "object"}]}, "{a} b", "{a} b"),
        ({"enum": ["1", "2"]}, "2", "2"),
        ({"const": 2}, "2", 2),
    ],
)
def test_a_raw_value_is_typed_by_its_schema(schema, text, value):
    whole = Case("hy_v4", {"tools": [tool("note", {"v": schema})]}).read(hy(pair("v", text)))
    assert json.dumps(calls_of(whole)[0][1]["v"]) == json.dumps(value)


def test_built_in_tools_are_calls_when_the_request_declares_them():
    case = Case("harmony", {"tools": [NOW], "chat_template_kwargs": {"builtin_tools": ["python", "browser"]}})
    for output, call in [
        ('<|channel|>analysis to=python code<|message|>print("1")<|call|>', ("python", {"input": 'print("1")'})),
        (
            ' to=browser.search<|channel|>analysis json<|message|>{"query": "x"}<|call|>',
            ("browser.search", {"query": "x"}),
        ),
    ]:
        assert case.refusal(output) is None
        assert calls_of(case.read(output)) == [call]
    assert case.refusal(" to=functions.other<|channel|>")


def test_a_bare_array_is_a_call_only_when_one_is_forced():
    case = Case("hyperclovax", TOOLS | {"tool_choice": "required"})
    assert calls_of(case.read('\n[{"name": "now", "arguments": {}}]')) == [("now", {})]


def test_a_written_id_is_kept_unless_it_is_malformed_or_used():
    past = {"role": "assistant", "tool_calls": [{"id": "b2b2b2b2b2", "function": {"name": "now"}}]}
    case = Case("solar_open", TOOLS | {"messages": [*ASK, past, {"role": "tool", "tool_call_id": "b2b2b2b2b2"}]})
    written = ["a1a1a1a1a1", "a1a1a1a1a1", "b2b2b2b2b2", "1", ""]
    ids = [call.id for call in case.read("".join((SOLAR % "{}").replace("a1a1a1a1a1", id_) for id_ in written)).calls]
    assert ids[0] == written[0]
    assert len({*ids, "b2b2b2b2b2"}) == 6
    assert all(len(id_) == 10 and id_.isalnum() for id_ in ids)


def test_a_marker_in_prose_without_tools_loses_no_text():
    assert Case("hermes").read("The <tool_call> tag opens a call.").content == "The  tag opens a call."
    assert Case("smollm2").read("The <tool_call> tag.").content == "The <tool_call> tag."


def test_later_calls_are_dropped_without_parallel_calls():
    case = Case("solar_open", TOOLS | {"parallel_tool_calls": False})
    assert calls_of(case.read(SOLAR % '{"text": "a"}' + SOLAR % '{"text": "b"}')) == [("note", {"text": "a"})]
    assert case.report.calls == ["valid", "dropped"]


def test_held_calls_come_whole_and_valid_or_not_at_all():
    case = Case("hy_v4", TOOLS, hold_calls=True)
    output = hy(pair("text", "a long value"))
    assert [e.text for e in case.events(output) if isinstance(e, ArgumentsDelta)] == ['{"text": "a long value"}']
    assert not any(isinstance(e, CallStarted) for e in case.events(output[:-40], "length"))
    for bad in (hy(pair("opts", "3")), output.removesuffix("</tool_calls>"), hy(pair("text", "a"), "junk")):
        with pytest.raises(BadOutput):
            case.read(bad)


def test_markers_in_a_json_answer_are_data():
    output = '<|channel|>final<|message|>{"a": "<|end|>", "a": 2}'
    assert Case("harmony", {"response_format": {"type": "json_object"}}).read(output).content == '{"a": "<|end|>"}'


def test_stop_strings_cut_only_the_answer():
    case = Case("hy_v4", TOOLS | {"stop": ["HALT", "ab", "abc"]})
    whole = case.read("HALT here</think>One HAL two HALT three")
    assert (whole.reasoning, whole.content, whole.finished.stop_string) == ("HALT here", "One HAL two ", "HALT")
    assert calls_of(case.read(hy(pair("text", "HALT")))) == [("note", {"text": "HALT"})]
    assert case.read("</think>x ab").content == "x "
    assert case.read("</think>x HA").content == "x HA"


def test_reasoning_tokens_leave_out_the_delimiters():
    case = Case("solar_open", {"include_reasoning": False})
    whole = case.read("<|think|>Look it up 서울.<|end|><|begin|>assistant<|content|>Yes.<|flush|>")
    assert (whole.reasoning, whole.content) == ("", "Yes.")
    assert whole.finished.usage.reasoning == len(case.sampler.encode("Look it up 서울."))


@pytest.mark.parametrize(
    ("begun", "ending", "output", "want"),
    [
        (
            {"content": "The capital is"},
            "<|channel|>final<|message|>The capital is",
            " Oslo.<|return|>",
            ("", " Oslo."),
        ),
        (
            {"reasoning": "It is"},
            "assistant<|channel|>analysis<|message|>It is",
            f" far.{NEXT}<|channel|>final<|message|>No.<|return|>",
            (" far.", "No."),
        ),
    ],
)
def test_a_message_can_be_continued(begun, ending, output, want):
    body = TOOLS | {"messages": [*ASK, {"role": "assistant", **begun}], "continue_final_message": True}
    case = Case("harmony_xml", body)
    whole = case.read(output)
    assert case.plan.prompt.text.endswith(ending)
    assert case.refusal(output) is None
    assert (whole.reasoning, whole.content) == want


def test_a_forced_call_cannot_follow_a_final_answer():
    body = TOOLS | {"messages": [*ASK, {"role": "assistant", "content": "It is"}], "continue_final_message": True}
    with pytest.raises(InvalidRequest, match="cannot make a call"):
        Case("harmony_xml", body | {"tool_choice": "required"})


@pytest.mark.parametrize(
    ("name", "effort", "start", "shown"),
    [
        ("harmony", "xhigh", "start", "Reasoning: high"),
        ("harmony", "none", "start", "Reasoning: low"),
        ("hy_v4", "none", "reasoned", "reasoning_effort:no_think"),
        ("hy_v4", "minimal", "reasoning", "reasoning_effort:high"),
        ("hyperclovax", "none", "answer", "assistant/think\n<|im_end|>"),
        ("hyperclovax", "high", "reasoning", "assistant/think\n"),
        ("harmony_xml", "none", "start", "Reasoning effort: 8"),
        ("solar_open", "none", "reasoned", "<|think|><|end|>"),
    ],
)
def test_reasoning_effort_becomes_the_nearest_level(name, effort, start, shown):
    case = Case(name, TOOLS | {"reasoning_effort": effort, "tool_choice": "required"})
    assert case.plan.start == start
    assert shown in case.plan.prompt.text
    opened = "<|im_end|>\n<|im_start|>assistant" * (start == "answer")
    assert case.refusal(opened + case.write(calls=[("now", {})])) is None


@pytest.mark.parametrize(
    ("name", "alphabet", "offered", "text", "content", "calls"),
    [
        ("minimax_m2", "tokens", False, "</think><minimax:tool_call>o<", "o<", []),
        ("mistral_small", "text", True, '[TOOL_CALLS]now[ARGS]"":[', ":[", [("now", "{}")]),
        (
            "glm_4_7",
            "tokens",
            True,
            "<tool_call>note<arg_key>items</arg_key><arg_value>[1</think>",
            "",
            [("note", '{"items": [1]}')],
        ),
    ],
)
def test_fuzzed_outputs_that_once_depended_on_chunking(name, alphabet, offered, text, content, calls):
    marked = Case(name).planner.model.vocabulary.mark(text)
    assert check_any_output(name, alphabet, marked, "stop", offered) == ("", content, calls)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"a\nb\"\"\"\\\\n\/\t", 'a\nb"""\\\\n/\t'),
        (r"x\u00e9\\u00e9y\\", "xé\\u00e9y\\"),
        (r"x\d\'\x41\n", "x\\d'A\n"),
        ("x\\n\ny", "x\n\ny"),
    ],
)
def test_an_escape_reads_the_same_wherever_a_token_ends(written, value):
    case = Case("hermes", TOOLS)
    encode = case.sampler.encode
    head, tail = '<tool_call>\n{"name": "note", "arguments": {"text": "', '"}}\n</tool_call><|im_end|>'
    for size in range(1, len(written) + 1):
        pieces = [written[at : at + size] for at in range(0, len(written), size)]
        assert calls_of(case.read([*encode(head), *pieces, *encode(tail)])) == [("note", {"text": value})]
    cut = case.events([*encode(head), "ab", "c\\"], "length")
    assert "".join(event.text for event in cut if type(event) is ArgumentsDelta) == '{"text": "abc'
