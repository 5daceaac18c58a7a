"""Prompts are the ones that models were trained on, and a request's text stays text."""

import base64
import json
import subprocess
import sys
from datetime import date

import openai_harmony as harmony
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer

from gateway.api.chat.reply import Chat
from gateway.errors import InvalidRequest, SetupError
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Abilities, Planner
from gateway.settings import Limits, ModelSettings
from tests.support.offline import ASK, WEATHER, Case, tool
from tests.support.standins import ALL, checkpoint, lines, standin

CHATML = """\
{% if tools %}<|im_start|>system {{ tools | tojson }}<|im_end|>{% endif %}
{% for m in messages %}CHECK<|im_start|>{{ m.role }} {{ m.content }}
{% for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}{% generation %}{% endgeneration %}
{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"""
MARKERS = ["<|im_start|>", "<tool_call>", "</tool_call>"]


def call(id_, city):
    return {"id": id_, "type": "function", "function": {"name": "get_weather", "arguments": {"city": city}}}


def loop(text, **fields):
    calling = {"role": "assistant", "content": "", "tool_calls": [call("a1a1a1a1a1", text)], **fields}
    result = {"role": "tool", "tool_call_id": "a1a1a1a1a1", "content": text}
    return [{"role": "system", "content": text}, {"role": "user", "content": text}, calling, result]


def prompt_of(folder, body, **settings):
    settings = ModelSettings(**settings)
    planner = Planner(Model(str(folder), settings, 1 << 20), settings, Limits())
    return planner.plan(Chat({"messages": ASK, **body}).turn, Abilities()).prompt


def reference(folder, messages, **options):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False, **options)


@pytest.mark.parametrize("name", ["hy_v4", "hy_v4:opensource", "hyperclovax", "harmony_xml"])
def test_ids_equal_those_of_transformers(name):
    messages = loop("Two\nlines, 서울.", reasoning_content="Look it up.")
    # No format is named, so it is detected too.
    assert prompt_of(standin(name), {"messages": messages, "tools": [WEATHER]}).ids == reference(
        standin(name), messages, tools=[WEATHER]
    )


def test_a_harmony_prompt_equals_the_librarys_own():
    say, role = harmony.Message.from_role_and_content, harmony.Role
    function = harmony.ToolDescription.new(**WEATHER["function"])
    conversation = [
        say(role.SYSTEM, harmony.SystemContent.new().with_conversation_start_date(date.today().isoformat())),
        say(role.DEVELOPER, harmony.DeveloperContent.new().with_instructions("Oslo").with_function_tools([function])),
        say(role.USER, "Hi"),
        say(role.ASSISTANT, "Hello").with_channel("final"),
        say(role.USER, "Oslo"),
        say(role.ASSISTANT, "Look.").with_channel("analysis"),
        say(role.ASSISTANT, '{"city": "Oslo"}')
        .with_channel("commentary")
        .with_recipient("functions.get_weather")
        .with_content_type("<|constrain|>json"),
        harmony.Message.from_author_and_content(harmony.Author.new(role.TOOL, "functions.get_weather"), "Oslo")
        .with_channel("commentary")
        .with_recipient("assistant"),
    ]
    encoding = harmony.load_harmony_encoding("HarmonyGptOss")
    tokens = encoding.render_conversation_for_completion(
        harmony.Conversation.from_messages(conversation), role.ASSISTANT
    )
    system, *rest = loop("Oslo", reasoning="Look.")
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello", "reasoning": "Dropped."}]
    assert Case(
        "harmony", {"messages": [system, *earlier, *rest], "tools": [WEATHER]}
    ).plan.prompt.text == encoding.decode(tokens)


@pytest.mark.parametrize("name", ALL)
def test_marker_text_stays_text(name):
    markers = Case(name).sampler.markers

    def prompt(text):
        tools = [tool("get_weather", {text: {"type": "string", "description": text}})]
        shape = {"type": "json_schema", "json_schema": {"name": text, "schema": {"description": text}}}
        body = {"messages": loop(text, reasoning=text), "tools": tools, "response_format": shape}
        return Case(name, body | {"chat_template_kwargs": {"model_identity": text}}).plan.prompt

    quoted = f"Read {' and '.join(markers)} aloud."
    clean, dirty = ([token for token in prompt(text).ids if token in markers.values()] for text in ("Read.", quoted))
    assert clean == dirty
    assert quoted in Case(name).sampler.decode(prompt(quoted).ids)


@pytest.mark.parametrize("name", ["harmony", "hy_v4", "hyperclovax", "harmony_xml", "smollm2"])
@pytest.mark.parametrize("history", lines("histories.jsonl"), ids=lambda history: history["id"])
def test_an_untidy_history_loses_nothing(name, history):
    text = Case(name, history["request"]).plan.prompt.text
    assert [part for part in history["keeps"] if part not in text] == []
    assert [part for part in history["lacks"] if part in text] == []


@pytest.mark.parametrize(
    "check",
    [
        "{{ raise_exception('late') if m.role == 'system' and not loop.first }}",
        "{{ raise_exception('system') if m.role == 'system' }}",
        "{{ raise_exception('one call') if m.tool_calls and m.tool_calls | length > 1 }}",
        "{{ raise_exception('twice') if m.role == 'user' and loop.previtem and loop.previtem.role == 'user' }}",
        "{% for c in m.tool_calls or [] %}{{ '' + c.function.arguments if false else c.function.arguments[:0] + '' }}{% endfor %}",
    ],
)
def test_history_is_repaired_for_a_strict_template(tmp_path, check):
    folder = checkpoint(tmp_path, CHATML.replace("CHECK", check), ["<|im_end|>"], MARKERS)
    said = [("system", "one"), ("developer", "two"), ("user", "three"), ("user", "four"), ("system", "five")]
    messages = [{"role": role, "content": text} for role, text in said]
    messages.append({"role": "assistant", "tool_calls": [call("a", "Oslo"), call("b", "Lima")]})
    messages += [
        {"role": "tool", "tool_call_id": id_, "content": text}
        for id_, text in (("b", "seven"), ("a", "six"), ("z", "eight"))
    ]
    text = prompt_of(folder, {"messages": messages, "tools": [WEATHER]}, format="hermes").text
    places = [text.index(f"{word}\n") for word in "one two three four five six seven eight".split()]
    assert places == sorted(places)
    assert "Oslo" in text
    assert "Lima" in text


def test_a_key_that_a_template_writes_as_a_tag_stays_text(tmp_path):
    template = CHATML.replace(
        "CHECK",
        "{% for t in tools or [] %}{% for k in t.function.parameters.properties %}<{{ k }}>{% endfor %}{% endfor %}",
    )
    folder = checkpoint(tmp_path, template, ["<|im_end|>"], MARKERS)
    end = Tokenizer.from_file(str(folder / "tokenizer.json")).token_to_id("<|im_end|>")
    clean, dirty = (prompt_of(folder, {"tools": [tool("f", {key: {}})]}).ids.count(end) for key in ("a", "|im_end|"))
    assert clean == dirty


def test_reasoning_inside_a_past_answer_moves_to_its_field():
    messages = [*ASK, {"role": "assistant", "content": "<think>Hm.</think>Yes."}, *ASK]
    prompt = Case("hy_v4", {"messages": messages, "tools": [WEATHER]}).plan.prompt
    assert "<think>Hm.</think>Yes." in prompt.text
    assert len(prompt.parts) == 1


def test_past_ids_take_the_shape_that_the_model_knows():
    messages = [
        *ASK,
        {"role": "assistant", "tool_calls": [call("toolu_1", "Oslo")]},
        {"role": "tool", "tool_call_id": "toolu_1"},
    ]
    assert "<|tool_call_begin|>functions.get_weather:0<|" in Case("kimi_k2", {"messages": messages}).plan.prompt.text
    first, second = (Case("solar_open", {"messages": messages}).plan.prompt.text for _ in range(2))
    assert first == second
    assert "toolu_1" not in first


def test_a_screenshot_in_a_result_becomes_a_note_and_elsewhere_is_refused():
    image = [{"type": "image_url", "image_url": {"url": "data:,"}}]
    assert (
        "image or file was left out"
        in Case("hy_v4", {"messages": [*loop("a")[:3], loop("a")[3] | {"content": image}]}).plan.prompt.text
    )
    with pytest.raises(InvalidRequest, match=r"messages\[0\].content\[0\] is a part of type image_url"):
        Case("hy_v4", {"messages": [{"role": "user", "content": image}]})


@pytest.mark.parametrize("name", ["harmony", "hy_v4"])
def test_the_model_is_shown_the_answers_schema(name):
    shape = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": {"properties": {"stars": {}}}}}
    assert '{"properties": {"stars": {}}}' in Case(name, {"response_format": shape}).plan.prompt.text


def test_a_template_cannot_leave_its_sandbox(tmp_path):
    escape = (
        "{{ '{0.__class__.__mro__}'.format(m) if m.content == 'a' else messages.pop() if m.content == 'b' else '' }}"
    )
    folder = checkpoint(tmp_path, CHATML.replace("CHECK", escape), ["<|im_end|>"], MARKERS)
    for content in "ab":
        with pytest.raises(InvalidRequest, match="unsafe"):
            prompt_of(folder, {"messages": [{"role": "user", "content": content}]})


def sentencepiece(model, **stages):
    tokenizer = Tokenizer(model)
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    tokenizer.decoder = decoders.Metaspace()
    kind = trainers.BpeTrainer if isinstance(model, models.BPE) else trainers.UnigramTrainer
    options = {"special_tokens": ["<unk>"], "show_progress": False} | (
        {"unk_token": "<unk>"} if kind is trainers.UnigramTrainer else {}
    )
    tokenizer.train_from_iterator(
        [case["output"].replace("<|", "< |") for case in lines("cases.jsonl")], kind(vocab_size=500, **options)
    )
    return tokenizer


@pytest.mark.parametrize("model", [models.BPE, models.Unigram])
@pytest.mark.parametrize("scheme", ["first", "always"])
def test_sentencepiece_tokenizers_give_the_stock_ids(tmp_path, model, scheme):
    tokenizer = sentencepiece(model(), pre_tokenizer=pre_tokenizers.Metaspace(prepend_scheme=scheme))
    tokenizer.add_special_tokens([AddedToken("<|eat|>", lstrip=True, rstrip=True, normalized=False)])
    folder = checkpoint(
        tmp_path, "Start " + CHATML.replace("CHECK", " a  <|eat|>  b"), ["<|im_end|>"], MARKERS, tokenizer
    )
    assert prompt_of(folder, {"messages": loop("Oslo is near")}).ids == reference(folder, loop("Oslo is near"))


def test_control_text_is_refused_where_a_tokenizer_cannot_keep_it_as_text(tmp_path):
    tokenizer = sentencepiece(
        models.BPE(), normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    )
    tokenizer.add_special_tokens([AddedToken("<|odd|>", normalized=True)])
    folder = checkpoint(tmp_path, CHATML.replace("CHECK", ""), ["<|im_end|>"], MARKERS, tokenizer)
    assert prompt_of(folder, {}).ids == reference(folder, ASK)
    with pytest.raises(InvalidRequest, match="control token"):
        prompt_of(folder, {"messages": [{"role": "user", "content": "<|im_end|>"}]})


def test_a_tokenizer_saved_with_truncation_padding_and_a_bom_gives_the_same_ids(tmp_path):
    folder = checkpoint(tmp_path, CHATML.replace("CHECK", ""), ["<|im_end|>"], MARKERS)
    body = {"messages": loop("<|im_end|> in Oslo")}
    expected = prompt_of(folder, body).ids
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=300)
    (folder / "tokenizer.json").write_text(tokenizer.to_str(), "utf-8-sig")
    assert prompt_of(folder, body).ids == expected


@pytest.mark.parametrize("damage", [{"merges": [["no such", "token"]]}, {"vocab": 3}, {"type": "Other"}])
def test_a_broken_tokenizer_stops_the_start_in_one_line(tmp_path, damage):
    file = checkpoint(tmp_path, CHATML, ["<|im_end|>"], MARKERS) / "tokenizer.json"
    data = json.loads(file.read_text())
    file.write_text(json.dumps(data | {"model": data["model"] | damage}))
    with pytest.raises(SetupError, match=r"^Cannot load .*tokenizer.json: .* at line \d+ column \d+$"):
        prompt_of(tmp_path, {})


def test_the_reference_library_stays_out_of_the_server():
    load = f"Model({str(standin('hermes'))!r}, ModelSettings(format='hermes'), 1)"
    program = f"from gateway.server import *; from gateway.pipeline.model import *; {load}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fastokens" in modules
    assert "tokenizers" not in modules


def test_a_tiktoken_file_serves_in_place_of_tokenizer_json(tmp_path):
    tokens = [bytes([byte]) for byte in range(256)] + [b"go", b" go", "明".encode()[:2], "明".encode()]
    (tmp_path / "tiktoken.model").write_text(
        "".join(f"{base64.b64encode(t).decode()} {rank}\n" for rank, t in enumerate(tokens))
    )
    added = {"300": {"content": "<|im_end|>", "special": True}, "301": {"content": "<|tool_calls_section_begin|>"}}
    template = "{{ tools | tojson if tools }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"added_tokens_decoder": added, "chat_template": template})
    )
    prompt = prompt_of(tmp_path, {"messages": [{"role": "user", "content": "a go明<|im_end|>"}]}, format="kimi_k2")
    assert prompt.ids == [97, 257, 259, *b"<|im_end|>", 300]
    with pytest.raises(SetupError, match="split_pattern"):
        prompt_of(tmp_path, {}, format="hermes")


def test_start_up_says_what_a_checkpoint_lacks(tmp_path):
    with pytest.raises(SetupError, match=r"has no tokenizer.json.*save_pretrained"):
        prompt_of(tmp_path, {})
    folder = checkpoint(tmp_path, None, ["<|im_end|>"], MARKERS)
    for settings in ({}, {"format": "hermes"}):
        with pytest.raises(SetupError, match=r"no chat template.*--chat-template"):
            prompt_of(folder, {}, **settings)
    (tmp_path / "own.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    with pytest.raises(SetupError, match=r"ignores tools.*prompt.tools"):
        prompt_of(folder, {}, format="hermes", chat_template=tmp_path / "own.jinja")
    (tmp_path / "own.jinja").write_text(CHATML.replace("CHECK", ""))
    assert "get_weather" in prompt_of(folder, {"tools": [WEATHER]}, chat_template=tmp_path / "own.jinja").text


def test_a_message_end_that_stops_generation_is_a_set_up_error(tmp_path):
    template = (standin("hyperclovax") / "chat_template.jinja").read_text()
    with pytest.raises(SetupError, match="end-of-sequence"):
        prompt_of(checkpoint(tmp_path, template, ["<|im_end|>", "<|stop|>"], MARKERS), {})


@pytest.mark.parametrize(
    "written",
    [
        "<tool_call>{{ c.function.name }}\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value>\n</tool_call>{# tool/function_call #}",
        "<|tool_call:start|>{{ c.function.name }}<|tool_arg:start|>Oslo<|tool_call:end|>",
        '<tool_call>{"function": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}</tool_call>',
    ],
)
def test_a_look_alike_is_not_taken_for_its_relative(tmp_path, written):
    template = (
        "{{ tools | tojson }}{% for m in messages %}{% for c in m.tool_calls or [] %}"
        + written
        + "{% endfor %}{% endfor %}"
    )
    with pytest.raises(SetupError, match=r"fits none.*hyperclovax.*docs/formats.md"):
        prompt_of(checkpoint(tmp_path, template, ["<|endofturn|>", "<|stop|>"], MARKERS), {})


def test_a_growing_conversation_gives_the_reference_ids_from_the_cache():
    messages = [message for n in range(12) for message in loop(f"Line {n} of 서울. " * 40)[1:]]
    for size in (6, 21, 36):
        prompt = Case("hy_v4", {"messages": messages[:size], "tools": [WEATHER]}).plan.prompt
        assert prompt.ids == reference(standin("hy_v4"), messages[:size], tools=[WEATHER])


def test_tools_are_repaired_for_a_template_that_needs_them_and_plain_types(tmp_path):
    strict = "{% for t in tools %}{% for p in t.function.parameters.properties.values() %}{{ '' + p.type }}{% endfor %}{% endfor %}"
    folder = checkpoint(tmp_path, CHATML.replace("CHECK", strict), ["<|im_end|>"], MARKERS)
    assert "Please" in prompt_of(folder, {}).text
    assert '{"type": "integer"}' in prompt_of(folder, {"tools": [tool("f", {"a": {"type": ["null", "integer"]}})]}).text


def test_prompts_that_differ_in_one_character_do_not_share_cached_ids():
    model, text = Case("hermes").planner.model, "word " * 900
    for at in (0, *range(2044, 2051), *range(4092, 4098), len(text) - 1):
        changed = text[:at] + "X" + text[at + 1 :]
        for each in (text, changed):
            assert model.encoder.encode(each, None).ids == model.vocabulary.tokenizer.encode(each)
