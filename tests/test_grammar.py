"""The grammar takes every valid value, and no other."""

import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import InvalidRequest
from gateway.grammar.matcher import Matcher
from gateway.grammar.numbers import number
from gateway.grammar.tree import Grammar, Rules
from tests.support.offline import NOW, WEATHER, Case, tool

TEXT = {"type": "string"}


def allows(case, arguments, name="f"):
    return case.refusal(case.write(calls=[(name, arguments)])) is None


@pytest.mark.parametrize("name", ["hermes", "hy_v4", "gemma_4", "llama4_pythonic"])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (
            {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1},
            [0, -(2**53) + 1, 2**53 - 1],
            [2**53, 1.5],
        ),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 1}, [0.1234567, 1, 1.0], [0, 0.0, 1.01, -0.5]),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, [0.5, 100], [0]),
        ({"type": "integer", "multipleOf": 7}, [0, -14, 7000007], [8]),
        ({"type": "integer", "nullable": True}, [1, None], [1.5]),
        ({"type": "string", "minLength": 1}, ["<b>", "서울", '"\n'], [""]),
        ({"type": "string", "minLength": 3}, ["<b>x", "서울시", 'a"\n'], ["ab"]),
        ({"type": "string", "pattern": r"\d{2}"}, ["12", 'a "12" b'], ["1 2"]),
        ({"type": "string", "pattern": r"^(x\d+)?$"}, ["", "x1"], ["1"]),
        ({"type": "string", "format": "date-time"}, ["2027-01-02T03:04:05Z"], ["2027-13-02T03:04:05Z"]),
        ({"enum": ["a b", 'q"', "서울"]}, ["a b", 'q"', "서울"], ["a"]),
        (
            {"type": "array", "items": {"type": "integer"}, "minItems": 1, "maxItems": 2},
            [[1], [1, 2]],
            [[], [1, 2, 3], ["a"]],
        ),
        (
            {"type": "array", "items": [TEXT, {"type": "integer"}], "additionalItems": False},
            [["a", 1]],
            [[1], ["a", 1, 2]],
        ),
        ({"type": "array", "items": TEXT, "enum": ["a", "b"]}, [["a", "b"]], [["c"]]),
        ({"type": "object", "properties": {}}, [{}, {"any": [1, {"x": None}]}], [[]]),
        ({"type": "object", "properties": {"a": TEXT}}, [{"a": "x"}], [{"b": "x"}]),
        (
            {"properties": {"ab": TEXT}, "additionalProperties": {"type": "integer"}},
            [{"a": 1, "abc": 2, "ab": "x"}],
            [{"ab": 1}, {"c": "x"}],
        ),
        (
            {"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
            [{"b": "x"}],
            [{}],
        ),
        ({"allOf": [{"type": "number", "minimum": 1}, {"type": "integer", "maximum": 3}]}, [1, 3], [0, 4, 1.5]),
        ({"type": "array", "items": {"$ref": "#/properties/v"}}, [[[], [[]]]], [[1]]),
    ],
)
def test_values(name, schema, good, bad):
    case = Case(name, {"tools": [tool("f", {"v": schema}, ["v"])], "tool_choice": "required"})
    assert [value for value in good if not allows(case, {"v": value})] == []
    assert [value for value in bad if allows(case, {"v": value})] == []


BOUNDS = st.none() | st.decimals(-120, 120, places=2)


@given(
    low=BOUNDS,
    high=BOUNDS,
    open_low=st.booleans(),
    open_high=st.booleans(),
    kind=st.sampled_from(["integer", "number"]),
)
def test_a_bounded_number_is_exactly_its_range(low, high, open_low, open_high, kind):
    keys = {"exclusiveMinimum" if open_low else "minimum": low, "exclusiveMaximum" if open_high else "maximum": high}
    rules = Rules()
    node, _ = number({"type": kind} | {key: float(bound) for key, bound in keys.items() if bound is not None}, rules)
    matcher = Matcher(Grammar(node, rules))
    near = [
        (bound or 0) + Decimal(step)
        for bound in (low, high, 0)
        for step in ("-1", "-0.1", "-0.001", "0", "0.001", "0.1", "1")
    ]
    for value in [*range(-130, 130), *(near if kind == "number" else ())]:
        state, size = matcher.advance(matcher.start, str(value))
        above = low is None or value > low or (value == low and not open_low)
        below = high is None or value < high or (value == high and not open_high)
        assert (size == len(str(value)) and state.complete) == (above and below), value


@pytest.mark.parametrize("name", ["harmony", "hy_v4", "harmony_xml"])
def test_required_keys_are_there_and_optional_ones_stand_anywhere(name):
    case = Case(name, {"tools": [tool("f", dict.fromkeys("dcbaxy", TEXT), "dcba")], "tool_choice": "required"})
    for keys in ("dcba", "ydcbax", "dyxcba", "dcxbya"):
        assert allows(case, dict.fromkeys(keys, "v"))
    assert allows(case, dict.fromkeys("abcd", "v")) == (name == "harmony_xml")
    for keys in ("dcb", "xy", "dcbaz"):
        assert not allows(case, dict.fromkeys(keys, "v"))


@pytest.mark.parametrize(
    ("schema", "what"),
    [
        ({"$ref": "#/nowhere"}, "a dangling $ref"),
        ({"$ref": "other.json"}, "a $ref to another document"),
        ({"$ref": "#/properties/v"}, "a $ref that leads only to itself"),
        ({"type": "string", "pattern": r"(?=a)\p{L}"}, "a pattern that cannot be read"),
        ({"type": "string", "pattern": "((a{200}){200}){200}"}, "a pattern that repeats too much"),
        ({"type": "string", "maxLength": 5}, "maxLength"),
        ({"type": "array", "maxItems": 10**9}, "an item count"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, "bounds that no number fits"),
        (False, "the whole schema"),
    ],
)
def test_an_awkward_schema_loosens_its_own_tool_only(schema, what):
    case = Case("hermes", {"tools": [tool("f", {"v": schema}, ["v"]), WEATHER], "tool_choice": "required"})
    assert list(case.plan.constraint.loosened) == ["f"]
    assert case.plan.constraint.loosened["f"][0].startswith(what)
    assert allows(case, {"city": "Oslo"}, "get_weather")
    assert not allows(case, {}, "get_weather")
    assert case.read(case.write(calls=[("f", {"v": 1})])).calls


def test_a_strict_tool_is_held_to_its_greatest_length():
    case = Case("hermes", {"tools": [tool("f", {"v": {"type": "string", "maxLength": 3}}, strict=True)]})
    assert allows(case, {"v": 'a"\n'})
    assert not allows(case, {"v": "abcd"})


def test_references_that_explode_are_refused():
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": TEXT}
    exploding = tool("f", {"v": {"$ref": "#/$defs/d0"}})
    exploding["function"]["parameters"]["$defs"] = definitions
    with pytest.raises(InvalidRequest, match="expand to more than"):
        Case("hermes", {"tools": [exploding]})


@pytest.mark.parametrize("name", ["harmony", "hy_v4", "hyperclovax", "harmony_xml", "solar_open"])
def test_each_mode_allows_what_it_says(name):
    shaped = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "integer"}}}}
    only_now = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [NOW]}}
    now, weather = ("now", {}), ("get_weather", {"city": "Oslo"})
    outputs = {
        "prose": ("Yes.", []),
        "number": ("7", []),
        "now": ("", [now]),
        "weather": ("", [weather]),
        "two": ("", [now, now]),
    }
    for body, allowed in [
        ({}, "prose number now weather two"),
        ({"tool_choice": "none"}, "prose number"),
        ({"tool_choice": "required"}, "now weather two"),
        ({"tool_choice": {"type": "function", "function": {"name": "now"}}}, "now"),
        ({"tool_choice": only_now}, "prose number now two"),
        ({"parallel_tool_calls": False}, "prose number now weather"),
        (shaped, "number now weather two"),
        (shaped | {"tool_choice": "required"}, "now weather two"),
        ({"tool_choice": "none", "structured_outputs": {"regex": r"[A-Z]\w+\."}}, "prose"),
        ({"tool_choice": "none", "structured_outputs": {"choice": ["7", "8"]}}, "number"),
        ({"tool_choice": "none", "structured_outputs": {"grammar": "root ::= [0-9]+"}}, "number"),
        (
            {"structured_outputs": {"structural_tag": json.dumps({"format": {"type": "const_string", "value": "7"}})}},
            "number now weather two",
        ),
    ]:
        case = Case(name, {"tools": [NOW, WEATHER], **body})
        assert [
            key for key, output in outputs.items() if not case.refusal(case.write("Hm.", *output))
        ] == allowed.split()


def test_the_envelope_setting_frees_the_arguments_and_keeps_the_names():
    case = Case("hermes", {"tools": [WEATHER]}, grammar="envelope")
    assert allows(case, {"anything": 1}, "get_weather")
    assert not allows(case, {}, "other")
    assert Case("hermes", {"tools": [WEATHER]}, grammar="off").grammar is None


def test_a_schemas_text_stays_text_in_the_grammar():
    hostile = '" | [^a]* #\n\\ root ::= Token(1)'
    case = Case("hermes", {"tools": [tool("f", {hostile: {"const": hostile}}, [hostile])]})
    assert allows(case, {hostile: hostile})
    assert not allows(case, {hostile: "b"})


def test_a_model_may_start_its_answer_with_newlines_and_write_any_tag():
    case = Case("deepseek_v4", {"tools": [tool("f", {"v": {"type": "string", "minLength": 1}})]})
    assert case.refusal(case.write(content="\n\nSo <b>a</b>.")) is None
    assert allows(case, {"v": "<div></div>\n\n</p>"})


def test_a_tool_too_large_for_the_grammar_is_loosened_and_many_are_refused():
    def large(name):
        return tool(name, {f"k{n}": {"type": "integer", "maximum": n, "title": name} for n in range(16_000)})

    assert Case("hermes", {"tools": [large("f"), NOW]}).plan.constraint.loosened == {"f": ["the whole schema"]}
    shape = {"type": "json_schema", "json_schema": {"schema": {"prefixItems": [{"const": n} for n in range(31_000)]}}}
    with pytest.raises(InvalidRequest, match="more than 60,000 rules"):
        Case("hermes", {"response_format": shape})


@pytest.mark.parametrize("name", ["deepseek_v4", "harmony_xml", "hy_v4"])
def test_a_value_can_close_after_half_a_character(name):
    case = Case(name, {"tools": [WEATHER]})
    ids, fox = case.sampler.encode(case.write(calls=[("get_weather", {"city": "🦊"})])), case.sampler.encode("🦊")
    start = ids.index(fox[0])
    del ids[start + 1 : start + len(fox)]
    assert "\ufffd" in case.sampler.decode(ids)
    assert case.sampler.refusal(case.grammar, ids) is None
