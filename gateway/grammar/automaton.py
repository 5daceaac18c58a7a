"""Free text with excluded strings, as plain rules, for engines that have no such node."""

from gateway.grammar.tree import EMPTY, Node, Rules, Text, alt, none_of, seq


def unfold(text: Text, rules: Rules) -> Node:
    """One rule for each prefix of an excluded string: the longest one that the text so far ends with."""
    prefixes = {exclude[:size] for exclude in text.excludes for size in range(len(exclude))} | {""}
    following: dict[str, set[str]] = {prefix: set() for prefix in prefixes}
    for exclude in text.excludes:
        for size, char in enumerate(exclude):
            following[exclude[:size]].add(char)

    def suffixes(seen: str) -> list[str]:
        return [seen[start:] for start in range(len(seen) + 1)]

    # Naming every rule first keeps the recursion flat.
    refs = {prefix: rules.define((text, prefix), lambda: EMPTY) for prefix in sorted(prefixes)}
    for prefix, ref in refs.items():
        telling = sorted({char for suffix in suffixes(prefix) for char in following.get(suffix, ())})
        options = [EMPTY, seq(none_of("".join(telling)), refs[""])]
        for char in telling:
            if not (prefix + char).endswith(text.excludes):
                options.append(seq(char, refs[next(s for s in suffixes(prefix + char) if s in prefixes)]))
        rules.bodies[ref.name] = alt(*options)  # type: ignore[union-attr]
    return refs[""]
