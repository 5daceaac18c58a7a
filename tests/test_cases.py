"""Outputs that other parsers get wrong, in both alphabets."""

import json

import pytest

from gateway.events import ArgumentsDelta
from tests.support.offline import Case, calls_of
from tests.support.standins import lines

CASES = [
    pytest.param(case, alphabet, id=f"{case['id']}-{alphabet}")
    for case in lines("cases.jsonl")
    for alphabet in ("tokens", "text")
    if case.get("token_nodes", alphabet == "tokens") == (alphabet == "tokens")
]


@pytest.mark.parametrize(("case", "alphabet"), CASES)
def test_output_gives_the_expected_message(case, alphabet):
    request, want = Case(case["model"], case["request"], alphabet), case["expect"]
    whole = request.read(case["output"], case["backend_finish"])

    assert whole.finished.reason == want["finish_reason"]
    assert whole.content.strip() == (want["content"] or "").strip()
    assert whole.reasoning.strip() == (want["reasoning"] or "").strip()
    if case["natural"]:
        assert request.refusal(case["output"]) is None
    if want["tool_calls"] == "any":
        assert whole.calls == []
        streamed = "".join(e.text for e in request.events(case["output"], "length") if isinstance(e, ArgumentsDelta))
        with pytest.raises(json.JSONDecodeError):
            json.loads(streamed)
    else:
        # As JSON text, because in Python 1 equals True.
        wanted = [(call["name"], call["arguments"]) for call in want["tool_calls"]]
        assert json.dumps(calls_of(whole), sort_keys=True) == json.dumps(wanted, sort_keys=True)
        assert all(w.get("id", call.id) == call.id for w, call in zip(want["tool_calls"], whole.calls, strict=True))
