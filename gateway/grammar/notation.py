"""A grammar tree in the notations that engines take: a structural tag, GBNF and a regular expression."""

import json
import re
import zlib
from typing import Any, assert_never

from gateway.grammar.automaton import unfold
from gateway.grammar.tree import (
    LAST_CHAR,
    Alt,
    Chars,
    Foreign,
    Grammar,
    Lit,
    Node,
    OtherToken,
    Ref,
    Repeat,
    Seq,
    Text,
    Token,
    Unsupported,
    complement,
)

_ESCAPED_IN_LITERAL = re.compile(r'[\x00-\x1f\x7f"\\]')
_SHORT_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r", '"': '\\"', "\\": "\\\\"}


def structural_tag(grammar: Grammar, eos_id: int | None) -> str:
    """Everything but a client's own node goes in one EBNF grammar, where tools share their rules."""

    def lower(node: Node) -> dict[str, Any]:
        match node:
            case Lit():
                return {"type": "const_string", "value": node.text}
            case Foreign():
                return dict(json.loads(node.tag))
            case Seq() if _has_foreign(node):
                return {"type": "sequence", "elements": [lower(item) for item in node.items]}
            case Alt() if _has_foreign(node):
                return {"type": "or", "elements": [lower(option) for option in node.options]}
        return {"type": "grammar", "grammar": _Xgrammar(grammar, eos_id).write(node)}

    return json.dumps({"type": "structural_tag", "format": lower(grammar.root)}, ensure_ascii=False)


def gbnf(grammar: Grammar) -> str:
    return _Ebnf(grammar).write(grammar.root)


def regex(node: Node) -> str:
    """For a tree without rules, in the syntax that all of TGI's regex engines have in common."""
    match node:
        case Lit():
            return "".join(map(_in_regex, node.text))
        case Chars():
            return "[" + "".join(f"{_in_regex(chr(low))}-{_in_regex(chr(high))}" for low, high in node.ranges) + "]"
        case Seq():
            return "".join(map(regex, node.items))
        case Alt():
            options = sorted(regex(option) for option in node.options if option != Lit(""))
            return f"({'|'.join(options)})" + "?" * (Lit("") in node.options)
        case Text(excludes=()):
            return "(.|\\n)*"
    raise Unsupported("more than one step of a grammar")


def _in_regex(char: str) -> str:
    if char < " " or char == "\x7f":
        return _SHORT_ESCAPES.get(char) or f"\\x{ord(char):02x}"
    return "\\" + char if char in "\\.+*?()|[]{}^$-" else char


def _has_foreign(node: Node) -> bool:
    parts = node.items if isinstance(node, Seq) else node.options if isinstance(node, Alt) else ()
    return isinstance(node, Foreign) or any(map(_has_foreign, parts))


class _Ebnf:
    def __init__(self, grammar: Grammar) -> None:
        self._rules = grammar.rules
        self._names: dict[Node, str] = {}
        self._unwritten: list[Node] = []

    def write(self, root: Node) -> str:
        lines = [f"root ::= {self._body(root)}"]
        while self._unwritten:
            node = self._unwritten.pop()
            lines.append(f"{self._names[node]} ::= {self._definition(node)}")
        return "\n".join(lines) + "\n"

    def _name(self, node: Node) -> str:
        while isinstance(node, Ref) and isinstance(body := self._rules.bodies[node.name], Ref) and body != node:
            node = body
        if node not in self._names:
            self._names[node] = f"r{len(self._names)}"
            self._unwritten.append(node)
        return self._names[node]

    def _definition(self, node: Node) -> str:
        match node:
            case Ref():
                return self._definition(self._rules.bodies[node.name])
            case Text():
                return self._body(unfold(node, self._rules))
            case Token() | OtherToken():
                raise Unsupported("token nodes")
        return self._body(node)

    def _body(self, node: Node) -> str:
        if isinstance(node, Alt) and node.options:
            return " | ".join(map(self._body, node.options))
        return " ".join(map(self._atom, node.items)) if isinstance(node, Seq) else self._atom(node)

    def _atom(self, node: Node) -> str:
        match node:
            case Lit():
                return '"' + _ESCAPED_IN_LITERAL.sub(lambda match: _escape(match[0]), node.text) + '"'
            case Chars():
                return _char_class(node)
            case Alt(options=()):
                return f"[^\\x00-{_escape(chr(LAST_CHAR))}]"
            case Seq() | Alt():
                return f"({self._body(node)})"
            case Repeat():
                item = f"({self._atom(node.item)})" if isinstance(node.item, Repeat) else self._atom(node.item)
                return item + _counted(node)
            case Ref() | Text() | Token() | OtherToken():
                return self._name(node)
            case Foreign():
                raise Unsupported("a grammar or tag of the client's own")
            case _:
                assert_never(node)


class _Xgrammar(_Ebnf):
    def __init__(self, grammar: Grammar, eos_id: int | None) -> None:
        super().__init__(grammar)
        self._eos_id = eos_id

    def _definition(self, node: Node) -> str:
        if isinstance(node, Text):
            excludes = ", ".join(self._atom(Lit(text)) for text in node.excludes)
            return f"TagDispatch(loop_after_dispatch=false, excludes=({excludes}))"
        if isinstance(node, Token | OtherToken):
            ids = str(node.id) if isinstance(node, Token) else ", ".join(map(str, node.ids))
            edge = f"{'Token' if isinstance(node, Token) else 'ExcludeToken'}({ids})"
            # xgrammar 0.2.8 caches a rule's mask by a hash that leaves out token ids. The second option
            # makes the hash differ, and is never taken: a stop token is masked until the grammar is complete.
            return edge if self._eos_id is None else f'{edge} | Token({self._eos_id}) "{zlib.crc32(edge.encode()):x}"'
        return super()._definition(node)


def _counted(node: Repeat) -> str:
    short = {(0, 1): "?", (0, None): "*", (1, None): "+"}
    return short.get((node.least, node.most)) or f"{{{node.least},{'' if node.most is None else node.most}}}"


def _char_class(node: Chars) -> str:
    negated = node.ranges[-1][1] == LAST_CHAR
    ranges = [r for r in complement(node.ranges) if r != (0xD800, 0xDFFF)] if negated else node.ranges
    if not ranges:
        negated, ranges = False, ((0, LAST_CHAR),)
    ends = ((low,) if low == high else (low, high) for low, high in ranges)
    return "[" + "^" * negated + "".join("-".join(_in_class(chr(code)) for code in end) for end in ends) + "]"


def _in_class(char: str) -> str:
    return char if char.isascii() and char.isalnum() else _escape(char)


def _escape(char: str) -> str:
    # Not \x: xgrammar reads every hex digit that follows it.
    return _SHORT_ESCAPES.get(char) or (f"\\u{ord(char):04x}" if ord(char) < 0x10000 else f"\\U{ord(char):08x}")
