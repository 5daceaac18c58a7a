"""The grammar tree. It belongs to no backend."""

from collections.abc import Callable, Hashable, Iterable

from msgspec import Struct

LAST_CHAR = 0x10FFFF
MAX_RULES = 60_000
Ranges = tuple[tuple[int, int], ...]


class _Node(Struct, frozen=True, cache_hash=True):
    pass


class Lit(_Node, frozen=True):
    text: str


class Chars(_Node, frozen=True):
    ranges: Ranges


class Seq(_Node, frozen=True):
    items: tuple[Node, ...]


class Alt(_Node, frozen=True):
    options: tuple[Node, ...]


class Repeat(_Node, frozen=True):
    item: Node
    least: int
    most: int | None


class Ref(_Node, frozen=True):
    name: str


class Token(_Node, frozen=True):
    id: int


class OtherToken(_Node, frozen=True):
    """Any one token but these."""

    ids: tuple[int, ...]


class Text(_Node, frozen=True):
    """Any text that holds none of these strings."""

    excludes: tuple[str, ...]


class Foreign(_Node, frozen=True):
    """A node of a structural tag, as JSON, that a client wrote."""

    tag: str


Node = Lit | Chars | Seq | Alt | Repeat | Ref | Token | OtherToken | Text | Foreign
EMPTY = Lit("")
NOTHING = Alt(())  # matches no text at all


class Unsupported(Exception):
    """A constraint that the tree cannot express."""


class TooManyRules(Exception):
    pass


class Rules:
    """Named nodes, so that a grammar can recurse, and holds each shared part once."""

    def __init__(self) -> None:
        self.bodies: dict[str, Node] = {}
        self.limit = MAX_RULES
        self._refs: dict[Hashable, Node] = {}
        self._count = 0

    def define(self, key: Hashable, build: Callable[[], Node]) -> Node:
        """The rule for `key`. `build` runs once, and may ask for the same key."""
        if key not in self._refs:
            if self._count >= self.limit:
                raise TooManyRules
            self._count += 1
            ref = self._refs[key] = Ref(f"r{self._count}")
            self.bodies[ref.name] = NOTHING
            body = self.bodies[ref.name] = build()
            if isinstance(body, Ref) or body == NOTHING:
                self._refs[key] = body
        return self._refs[key]

    def share(self, node: Node) -> Node:
        return node if isinstance(node, Ref) or node in (EMPTY, NOTHING) else self.define(node, lambda: node)

    def __len__(self) -> int:
        return self._count

    def forget_since(self, size: int) -> None:
        """Drop the rules begun since the grammar had this size, which a failure has left half built."""
        self._refs = {key: ref for key, ref in self._refs.items() if isinstance(ref, Ref) and int(ref.name[1:]) <= size}


class Grammar(Struct, frozen=True):
    root: Node
    rules: Rules


def seq(*parts: Node | str) -> Node:
    items: list[Node] = []
    for part in parts:
        node = Lit(part) if isinstance(part, str) else part
        if node == NOTHING:
            return NOTHING
        for item in node.items if isinstance(node, Seq) else (node,):
            if isinstance(item, Lit) and items and isinstance(items[-1], Lit):
                items[-1] = Lit(items[-1].text + item.text)
            elif item != EMPTY:
                items.append(item)
    return Seq(tuple(items)) if len(items) > 1 else items[0] if items else EMPTY


def alt(*parts: Node | str) -> Node:
    nodes = (Lit(part) if isinstance(part, str) else part for part in parts)
    options = tuple(dict.fromkeys(o for node in nodes for o in (node.options if isinstance(node, Alt) else (node,))))
    return options[0] if len(options) == 1 else Alt(options)


def repeat(item: Node, least: int = 0, most: int | None = None) -> Node:
    if most == 0 or item == EMPTY or (item == NOTHING and not least):
        return EMPTY
    if item == NOTHING or (most is not None and most < least):
        return NOTHING
    return item if least == most == 1 else Repeat(item, least, most)


def optional(*parts: Node | str) -> Node:
    return repeat(seq(*parts), 0, 1)


def separated(item: Node, separator: Node, least: int = 0, most: int | None = None) -> Node:
    if most == 0:
        return NOTHING if least else EMPTY
    some = seq(item, repeat(seq(separator, item), max(least - 1, 0), None if most is None else most - 1))
    return some if least else optional(some)


def chars(ranges: Iterable[tuple[int, int]], without: str = "") -> Node:
    """One character out of these ranges."""
    removed = [*ranges_of(without), (0xD800, 0xDFFF)]
    kept = complement([*complement(ranges), *removed])
    return Chars(kept) if kept else NOTHING


# Control characters and white space. U+3000 is the last of them.
BLANKS = "".join(char for char in map(chr, range(0x3001)) if char < " " or char.isspace())


def one_of(text: str) -> Node:
    return chars(ranges_of(text))


def none_of(text: str) -> Node:
    return chars([(0, LAST_CHAR)], without=text)


def ranges_of(text: str) -> list[tuple[int, int]]:
    return [(ord(char), ord(char)) for char in text]


def complement(ranges: Iterable[tuple[int, int]]) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted(ranges):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return (*gaps, (start, LAST_CHAR)) if start <= LAST_CHAR else tuple(gaps)


def holds(ranges: Ranges, char: str) -> bool:
    code = ord(char)
    return any(low <= code <= high for low, high in ranges)


def other_than(texts: Iterable[str], char: Callable[[str], Node], rest: Node) -> Node:
    """Text that is none of `texts`.

    `char` gives one character that is not in its argument, and `rest` is what may follow a difference.
    """
    following: dict[str, list[str]] = {}
    listed = False
    for text in texts:
        if text:
            following.setdefault(text[0], []).append(text[1:])
        listed |= not text
    deeper = (seq(c, other_than(tails, char, rest)) for c, tails in following.items())
    return alt(NOTHING if listed else EMPTY, seq(char("".join(following)), rest), *deeper)
