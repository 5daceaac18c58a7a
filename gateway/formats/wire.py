"""A format bound to one checkpoint's tokens and one alphabet.

Its literals are marked text. In the token alphabet only a real control token is a marker, and its
spelling is data. In the text alphabet, which grammars without token nodes need, both are.

`Wire.ends` keeps parser and grammar in step: the parser ends a free-text region at exactly these
literals, and the grammar excludes exactly these from it.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import Literal

from gateway.formats.patterns import Pattern, Variables, expand, first_word, from_marker, words
from gateway.formats.spec import Format
from gateway.vocabulary import END, MARK, Vocabulary

Alphabet = Literal["tokens", "text"]
Region = Literal["reasoning", "answer", "value", "quoted"]
#: Where the prompt leaves the model: at the turn's start, in reasoning, past it, or in the answer.
Start = Literal["start", "reasoning", "reasoned", "answer"]
_JSON_CALL = re.compile(r'\{\s*"\w+":\s*"[^{]*\{NAME\}.*\}', re.DOTALL)


class Ending(Enum):
    CLOSER = auto()  # the region's own
    IMPLIED = auto()  # what would follow the closer
    CALLS = auto()
    MESSAGE_END = auto()
    MESSAGE_START = auto()
    HEADER = auto()  # the opener of another message


class Wire:
    def __init__(
        self, spec: Format, variables: Variables, vocabulary: Vocabulary, alphabet: Alphabet, *, thinks: bool = True
    ) -> None:
        """`thinks` is false for a checkpoint that shares its format with reasoning models but is none."""
        self.spec, self.vocabulary, self.alphabet = spec, vocabulary, alphabet
        self.variables = variables

        self.reasoning = self.patterns(spec.reasoning if thinks else [])
        self.answer = self.patterns(spec.answer or ["{TEXT}"])
        self.preamble = self.patterns(spec.preamble)
        self.calls = self.patterns(spec.calls or ["{CALLS}"])
        self.call = self.patterns(spec.call)
        self.argument = self.patterns(spec.argument)
        self.separator = self.literals(spec.separator or [""])
        self.argument_separator = self.literals(spec.argument_separator or [""])
        self.next, self.ending, self.quote = (
            self.literals([text or ""])[0] for text in (spec.next, spec.ending, spec.quote)
        )

        # What the parser reads: the patterns above, and the tolerated ones.
        self.any_reasoning = self.reasoning + self.patterns(spec.tolerate.reasoning if thinks else [])
        self.any_answer = self.answer + self.preamble + self.patterns(spec.tolerate.answer + spec.tolerate.preamble)
        self.any_calls = self.calls + self.patterns(spec.tolerate.calls)
        self.any_call = self.call + self.patterns(spec.tolerate.call)
        self.any_argument = self.argument + self.patterns(spec.tolerate.argument)

        named = (vocabulary.ids.get(token) for token in expand(spec.stop, variables))
        self.stop_ids = frozenset(vocabulary.eos_ids | {number for number in named if number is not None})

        # "<|end|><|start|>assistant" is the end of a message, the start of one, and a role.
        between = words(self.next)
        self.message_end = between[0] if between else ""
        opening = between[-1] if len(between) > 1 else ""
        self.role = opening[1:] if MARK.match(opening) else ""
        self.message_start = opening.removesuffix(self.role)
        #: Calls open with no marker, so only a declared tool's name tells them from an answer.
        self.bare = not self.next and not self._opener(self.calls[0], self.call[0])

    def patterns(self, texts: Iterable[str]) -> list[Pattern]:
        return [Pattern.parse(text) for text in self.literals(texts)]

    def literals(self, texts: Iterable[str]) -> list[str]:
        return [self.vocabulary.mark(text).replace("{END}", END) for text in expand(texts, self.variables)]

    def spellings(self, literal: str) -> list[str]:
        """The ways in which a literal can arrive in this alphabet."""
        return self.vocabulary.variants(literal) if self.alphabet == "text" else [literal]

    def ends(self, region: Region, *, tools: bool = True) -> dict[str, Ending]:
        """The literals that end a free-text region. Without `tools`, plain text never opens a call."""
        ends: dict[str, Ending] = {}
        if region == "quoted":
            ends[self.quote] = Ending.CLOSER
        elif region == "value":
            ends |= dict.fromkeys(self.literals(self.spec.value_ends), Ending.IMPLIED)
            ends |= {first_word(pattern.closer): Ending.CLOSER for pattern in self.any_argument}
        else:
            openers = {self._opener(calls, call) for calls in self.any_calls for call in self.call}
            openers |= {word for call in self.any_call for word in words(call.opener)[:1] if MARK.search(word)}
            usable = (word for word in sorted(openers) if MARK.search(word) or (tools and not self.next))
            if not self.spec.header and (tools or self.next or region == "answer"):
                ends |= dict.fromkeys(usable, Ending.CALLS)
            if self.next:
                headers = (word for p in self.any_reasoning + self.any_answer for word in words(p.opener)[:1])
                ends |= {word[0]: Ending.HEADER for word in headers if MARK.match(word)}
                ends |= {self.message_end: Ending.MESSAGE_END, self.message_start: Ending.MESSAGE_START}
            else:
                patterns = self.any_reasoning if region == "reasoning" else self.any_answer
                ends |= {word: Ending.CLOSER for p in patterns for word in words(p.closer)[:1]}
        ends.pop("", None)
        if self.by_token(ends):
            # Such a region takes whole tokens, so the grammar cannot insist on the text before a marker.
            ends |= {from_marker(text): end for text, end in ends.items() if end != Ending.IMPLIED}
        return ends

    def by_token(self, ends: Iterable[str]) -> bool:
        """Whether a region with these ends can be told apart by token ids alone."""
        return self.alphabet == "tokens" and all(MARK.search(text) for text in ends)

    def heads(self, names: Iterable[str]) -> list[str]:
        """How a call to one of these tools starts when no marker announces it."""
        heads = set()
        for call in self.any_call:
            text = call.text
            found = _JSON_CALL.search(text)
            head = text[found.start() if found else 0 : text.index("{ARGUMENTS}")]
            head = head[: head.index("{NAME}") + len('{NAME}"')] if found else head + "("
            if found or self.spec.dialect == "python":
                for opening in ("", "[") if found else ("[",):
                    heads |= {opening + head, opening + head.replace(": ", ":").replace(", ", ",")}
        return [head.replace("{NAME}", name) for head in sorted(heads) for name in names]

    def unmarked(self, names: Iterable[str]) -> list[str]:
        """How a tolerated call in plain text starts. Only with a declared name is it told from prose about calls."""
        calls = (call for call in self.any_call[len(self.call) :] if call.holes[0] == "NAME")
        plain = [call for call in calls if call.opener and not MARK.search(call.opener) and not self.json_call(call)]
        return [call.opener + name + first_word(call.literals[1]) for call in plain for name in names]

    def json_call(self, call: Pattern) -> tuple[str, str, str] | None:
        """What stands before the JSON object that holds a call's name, that object, and what follows it."""
        text = call.text
        found = _JSON_CALL.search(text)
        return (text[: found.start()], found[0], text[found.end() :]) if found else None

    def start(self, prompt_tail: str) -> Start:
        """Where a prompt with this (marked) ending leaves the model."""
        tail, opening = prompt_tail.rstrip("\n"), self.message_start + self.role
        for reasoning in self.reasoning:
            if tail.endswith(opening + reasoning.opener.strip("\n")):
                return "reasoning"
            closed = reasoning.opener + reasoning.closer + self.next if self.next else reasoning.closer.strip("\n")
            if prompt_tail.endswith(closed) or (not self.next and tail.endswith(closed)):
                return "reasoned"
        if self.next and any(prompt_tail.endswith(opening + answer.opener) for answer in self.answer):
            return "answer"
        return "start"

    def _opener(self, calls: Pattern, call: Pattern) -> str:
        """The first word of a run of calls, unless that is only the start of a list or of JSON."""
        around = self.json_call(call)
        found = words(calls.opener) or words(around[0] if around else call.opener)
        word = found[0].removesuffix("[") if found else ""
        return word[0] if word and MARK.match(word) and "\n" not in word else word
