"""What must hold for any output at all."""

from functools import cache

from gateway.errors import BadOutput
from gateway.formats.patterns import Pattern
from gateway.vocabulary import END, MARK
from tests.support.offline import NOW, Case, tool

TYPES = {
    "text": "string",
    "count": "integer",
    "exact": "boolean",
    "items": "array",
    "either": ["string", "null", "object"],
}
NOTE = tool("note", {key: {"type": kind} for key, kind in TYPES.items()})


@cache
def case_for(name, alphabet, offered):
    return Case(name, {"tools": [NOTE, NOW]} if offered else {}, alphabet)


@cache
def pieces_of(name):
    """Words worth trying: a format's literals and markers, and the names of its tools and their keys."""
    case = case_for(name, "tokens", True)
    wire, vocabulary = case.plan.layout.wire, case.planner.model.vocabulary
    literals = [literal for text in wire.literals(wire.spec.texts()) for literal in Pattern.parse(text).literals]
    marks = [mark for token, mark in vocabulary.marks.items() if token not in wire.stop_ids]
    marked = [text for text in dict.fromkeys([*literals[:40], *marks]) if text and END not in text]
    start = vocabulary.mark(case.write(calls=[("note", {"text": "@"})]).partition("@")[0])
    return [
        start,
        *marked,
        *map(vocabulary.spell, marked),
        "note",
        "now",
        *TYPES,
        "서",
        "null",
        "True",
        '"arguments": ',
    ]


def check_any_output(name, alphabet, text, finish, offered=True):
    """Marked text gives one result however it is cut: a message without control tokens, or `BadOutput`."""
    case, results = case_for(name, alphabet, offered), []
    for pieces in ([text], list(text), [text[at : at + 3] for at in range(0, len(text), 3)]):
        try:
            whole = case.read(pieces, finish, size=10**6)
        except BadOutput:
            results.append(None)
            continue
        calls = [(call.name, call.arguments) for call in whole.calls]
        assert not MARK.search(whole.reasoning + whole.content + "".join(map("".join, calls))), (name, alphabet, text)
        assert finish == "stop" or whole.finished.reason == "length"
        results.append((whole.reasoning, whole.content, calls))
    assert results[0] == results[1] == results[2], (name, alphabet, offered, finish, text, results)
    return results[0]
