"""Laws that hold for every format file, so that a new one is tested for free."""

import itertools
import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.events import ArgumentsDelta
from gateway.vocabulary import Decoder
from tests.support.invariants import NOTE, check_any_output
from tests.support.offline import NOW, WEATHER, Case, calls_of, tool
from tests.support.standins import ALL

pytestmark = [pytest.mark.parametrize("name", ALL), pytest.mark.parametrize("alphabet", ["tokens", "text"])]

TEXT = st.text("ab <>/|\"'\\\n\t{}[],:=é서🌧", max_size=20)
PROSE = TEXT.map(lambda text: f"So {text}.")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.just(1.5) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=2),
    max_leaves=4,
)
VALUES = {"text": TEXT, "count": st.integers(), "exact": st.booleans(), "items": st.lists(JSON, max_size=2)}
CALLS = st.lists(
    st.tuples(st.just("note"), st.fixed_dictionaries({}, optional=VALUES)) | st.just(("now", {})), max_size=3
)

TREE = {
    "type": "object",
    "properties": {"label": {"type": "string"}, "kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}}},
}
AWKWARD = tool(
    "plan.v2-x",
    {
        "mode": {"enum": ["fast", "2", 3, None]},
        "size": {"type": "integer", "minimum": -5, "exclusiveMaximum": 120},
        "ratio": {"type": ["number", "null"], "minimum": 0, "maximum": 0.75},
        "either": {"anyOf": [{"type": "string"}, {"type": "integer", "minimum": 1000}]},
        "code": {"type": "string", "pattern": r"^[A-Z]{2}-\d+$"},
        "title": {"type": "string", "minLength": 3},
        "pair": {"type": "array", "prefixItems": [{"type": "boolean"}, {"const": "x"}], "items": False, "minItems": 2},
        "tree": {"$ref": "#/$defs/tree"},
        "free": {"type": "object"},
        "both": {
            "allOf": [
                {"properties": {"a": {"type": "integer"}}, "required": ["a"]},
                {"properties": {"b": {"type": "null"}}},
            ]
        },
    },
    ["mode", "size", "code", "title"],
)
AWKWARD["function"]["parameters"]["$defs"] = {"tree": TREE | {"required": ["label"]}}


def message_in(case, data):
    wire = case.plan.layout.wire
    reasoning = data.draw(PROSE) if wire.reasoning and case.plan.start in ("start", "reasoning") else ""
    calls = data.draw(CALLS)
    has_preamble = not wire.bare and (wire.preamble or not wire.spec.header)
    return reasoning, data.draw(PROSE) if not calls or (has_preamble and data.draw(st.booleans())) else "", calls


@given(data=st.data())
def test_what_is_written_reads_back_in_any_chunking(name, alphabet, data):
    case = Case(name, {"tools": [NOTE, NOW]}, alphabet)
    reasoning, content, calls = message_in(case, data)
    output = case.write(reasoning, content, calls)
    assert case.refusal(output) is None

    # The parser sees other cuts when the tokens differ, so the text is also fed in arbitrary pieces.
    vocabulary = case.planner.model.vocabulary
    marked = vocabulary.mark(output)[:-1]
    marked = vocabulary.spell(marked) if alphabet == "text" and data.draw(st.booleans()) else marked
    cuts = sorted(data.draw(st.lists(st.integers(0, len(marked)), max_size=8)))
    pieces = [marked[start:end] for start, end in itertools.pairwise([0, *cuts, len(marked)])]
    wholes = [case.read(output), case.read(list(marked)), case.read([marked]), case.read(pieces)]
    for whole in wholes:
        assert (whole.reasoning, whole.content, calls_of(whole)) == (reasoning, content, calls)
        assert [call.arguments for call in whole.calls] == [call.arguments for call in wholes[0].calls]


@pytest.mark.parametrize("choice", ["required", "auto", "none"])
def test_a_random_walk_through_the_grammar_is_a_valid_reply(name, alphabet, choice):
    tools = {t["function"]["name"]: t for t in (AWKWARD, WEATHER, NOW)}
    case, ended = Case(name, {"tools": list(tools.values()), "tool_choice": choice}, alphabet), 0
    for seed in range(8):
        ids = list(itertools.islice(case.sampler.walk(case.sampler.matcher(case.grammar), seed), 1500))
        whole = case.read(ids, "length")
        ended += whole.finished.reason != "length"
        assert bool(whole.calls) == (choice == "required") or choice == "auto" or whole.finished.reason == "length"
        for called, arguments in calls_of(whole):
            jsonschema.validate(arguments, tools[called]["function"]["parameters"])
        assert not [marker for marker in case.sampler.markers if marker in whole.content + whole.reasoning]
    assert ended >= 4


@given(data=st.data())
def test_damaged_output_is_read_or_refused_and_never_leaks(name, alphabet, data):
    case = Case(name, {"tools": [NOTE, NOW]}, alphabet)
    ids = case.sampler.encode(case.write(*message_in(case, data)))[:-1]
    markers = sorted(set(case.sampler.markers.values()) - set(case.sampler.eos))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(ids)))
        ids[at : at + data.draw(st.integers(0, 3))] = data.draw(
            st.lists(st.sampled_from(markers) | st.integers(0, 899), max_size=2)
        )
    finish = data.draw(st.sampled_from(["stop", "length"]))
    decoder = Decoder(case.planner.model.vocabulary, ())
    reasoning, content, _ = check_any_output(name, alphabet, "".join(map(decoder.decode, ids)), finish) or ("", "", [])
    assert not [marker for marker in case.sampler.markers if marker in content + reasoning]


def test_a_cut_call_is_never_a_success(name, alphabet):
    case = Case(name, {"tools": [WEATHER]}, alphabet)
    arguments = {"city": "Oslo by the sea", "days": 12}
    ids = case.sampler.encode(case.write(calls=[("get_weather", arguments)]))[:-1]
    for size in range(len(ids)):
        whole = case.read(ids[:size], "length")
        assert whole.finished.reason == "length"
        assert calls_of(whole) in ([], [("get_weather", arguments)])
        streamed = "".join(e.text for e in case.events(ids[:size], "length") if isinstance(e, ArgumentsDelta))
        assert whole.calls or not streamed.endswith("}")


@pytest.mark.parametrize(
    "value",
    ["line of text\n" * 100, list(range(300)), [{"a": [n]} for n in range(100)]],
    ids=["text", "list", "nested"],
)
def test_arguments_stream_as_they_are_written(name, alphabet, value):
    case = Case(name, {"tools": [NOTE]}, alphabet)
    arguments = {"text" if isinstance(value, str) else "items": value}
    deltas = [e.text for e in case.events(case.write(calls=[("note", arguments)])) if isinstance(e, ArgumentsDelta)]
    assert json.loads("".join(deltas)) == arguments
    assert max(map(len, deltas)) < 40
