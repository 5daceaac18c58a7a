"""Follow a grammar through text, for backends that cannot follow all of it themselves."""

from collections.abc import Iterable
from itertools import takewhile

from gateway.grammar.automaton import unfold
from gateway.grammar.tree import (
    EMPTY,
    NOTHING,
    Alt,
    Chars,
    Grammar,
    Lit,
    Node,
    Ref,
    Repeat,
    Seq,
    Text,
    Unsupported,
    alt,
    holds,
    seq,
)

_MAX_STATES = 20_000

#: What is left to match: a node, then the rest. Stacks are numbered, so that hashing one costs nothing.
_Stack = int
_DONE = 0


class State:
    """Every way to go on from one point of the text. Each starts with a literal or a character class."""

    __slots__ = ("complete", "following", "stacks")

    def __init__(self, stacks: frozenset[_Stack]) -> None:
        self.stacks = stacks
        self.complete = _DONE in stacks
        self.following: dict[str, State | None] = {}


class Matcher:
    """Builds its automaton as it reads, so a character that it has met before costs one lookup."""

    def __init__(self, grammar: Grammar) -> None:
        self._rules = grammar.rules
        self._frames: list[tuple[Node, _Stack]] = [(Lit(""), _DONE)]
        self._numbers: dict[tuple[Node, _Stack], _Stack] = {}
        self._states: dict[frozenset[_Stack], State] = {}
        self._texts: dict[Text, Node] = {}
        self.start = self._settle([self._push(grammar.root, _DONE)])

    @property
    def worn(self) -> bool:
        """It has grown enough to be replaced."""
        return len(self._states) > _MAX_STATES

    def advance(self, state: State, text: str) -> tuple[State, int]:
        """The state after as much of `text` as the grammar allows, and how much that is."""
        for taken, char in enumerate(text):
            try:
                following = state.following[char]
            except KeyError:
                following = self._step(state, char)
                if len(state.following) < 512:
                    state.following[char] = following
            if following is None:
                return state, taken
            state = following
        return state, len(text)

    def first_step(self, state: State) -> Node:
        """A small grammar for one valid way to go on, followed by anything."""
        # An engine lists every member of a class. Any one character is enough to get past a mistake.
        options = (_few_of(node) if isinstance(node, Chars) else node for node in self._next_up(state))
        return alt(seq(alt(*options), Text(())), EMPTY if state.complete else NOTHING)

    def _next_up(self, state: State) -> list[Lit | Chars]:
        """The literals and classes with which the text can go on."""
        nodes = (self._frames[stack][0] for stack in sorted(state.stacks) if stack != _DONE)
        return list(dict.fromkeys(node for node in nodes if isinstance(node, Lit | Chars)))

    def forced(self, state: State) -> str:
        """The text that has to come next."""
        text = ""
        while not state.complete:
            options = self._next_up(state)
            columns = zip(*(node.text if isinstance(node, Lit) else "" for node in options), strict=False)
            common = "".join(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
            if not common:
                break
            state, text = self.advance(state, common)[0], text + common
        return text

    def _step(self, state: State, char: str) -> State | None:
        stacks = []
        for stack in state.stacks - {_DONE}:
            node, rest = self._frames[stack]
            if isinstance(node, Lit) and node.text[0] == char:
                stacks.append(self._push(Lit(node.text[1:]), rest))
            elif isinstance(node, Chars) and holds(node.ranges, char):
                stacks.append(rest)
        return self._settle(stacks) if stacks else None

    def _push(self, node: Node, rest: _Stack) -> _Stack:
        frame = node, rest
        if frame not in self._numbers:
            self._numbers[frame] = len(self._frames)
            self._frames.append(frame)
        return self._numbers[frame]

    def _settle(self, stacks: list[_Stack]) -> State:
        seen, settled = set(stacks), set()
        while stacks:
            stack = stacks.pop()
            node, rest = self._frames[stack]
            if stack == _DONE or isinstance(node, Chars) or (isinstance(node, Lit) and node.text):
                settled.add(stack)
                continue
            for expanded in self._expand(node, rest):
                if expanded not in seen:
                    seen.add(expanded)
                    stacks.append(expanded)
        key = frozenset(settled)
        return self._states.get(key) or self._states.setdefault(key, State(key))

    def _expand(self, node: Node, rest: _Stack) -> Iterable[_Stack]:
        match node:
            case Lit():
                return [rest]
            case Seq():
                for item in reversed(node.items):
                    rest = self._push(item, rest)
                return [rest]
            case Alt():
                return [self._push(option, rest) for option in node.options]
            case Ref():
                return [self._push(self._rules.bodies[node.name], rest)]
            case Text():
                if node not in self._texts:
                    self._texts[node] = unfold(node, self._rules)
                return [self._push(self._texts[node], rest)]
            case Repeat():
                more = Repeat(node.item, max(node.least - 1, 0), None if node.most is None else node.most - 1)
                once = self._push(node.item, rest if more.most == 0 else self._push(more, rest))
                return [once] if node.least else [once, rest]
        raise Unsupported("a grammar or tag of the client's own")


def _few_of(node: Chars) -> Chars:
    ascii_ranges = tuple((low, min(high, 0x7E)) for low, high in node.ranges if low < 0x7F)
    return Chars(ascii_ranges or ((node.ranges[0][0], node.ranges[0][0]),))
