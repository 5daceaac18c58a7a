"""A model with no weights: it plays a script, or picks tokens at random under a real xgrammar grammar."""

import itertools
import json
import random
import re
from functools import cache

import numpy as np
import xgrammar
from tokenizers import Tokenizer

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(b): b for b in _PRINTABLE} | {
    chr(256 + n): b for n, b in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}
_CLOSERS = [
    '"',
    '"',
    "'",
    "}",
    "]",
    ")",
    ",",
    "\n</parameter>",
    "</parameter>",
    "</｜DSML｜parameter>",
    "</｜DSML｜ parameter>",
    "</tool_call>",
]


class Sampler:
    def __init__(self, folder):
        self.folder = folder
        data = json.loads((folder / "tokenizer.json").read_text())
        self.tokenizer = Tokenizer.from_str(json.dumps(data))
        self.plain = Tokenizer.from_str(json.dumps(data | {"added_tokens": []}))
        self.markers = {token["content"]: token["id"] for token in data["added_tokens"]}
        self.special = {token["id"] for token in data["added_tokens"] if token["special"]}
        self.eos = json.loads((folder / "generation_config.json").read_text())["eos_token_id"]
        pieces = map(self.tokenizer.id_to_token, range(self.tokenizer.get_vocab_size()))
        self.pieces = [p.encode() if p in self.markers else bytes(_BYTES[c] for c in p) for p in pieces]
        self.compiler = xgrammar.GrammarCompiler(
            xgrammar.TokenizerInfo(self.pieces, stop_token_ids=self.eos), max_threads=1
        )

    def encode(self, text):
        """Text between ⟦ and ⟧ is ordinary tokens, whatever it looks like."""
        parts = enumerate(re.split("[⟦⟧]", text))
        return [
            i
            for n, part in parts
            for i in (self.plain if n % 2 else self.tokenizer).encode(part, add_special_tokens=False).ids
        ]

    def decode(self, ids):
        return b"".join(self.pieces[i] for i in ids).decode(errors="replace")

    def matcher(self, grammar):
        """For a structural tag, or for GBNF, which xgrammar's EBNF includes."""
        compile_it = self.compiler.compile_structural_tag if grammar.startswith("{") else self.compiler.compile_grammar
        return xgrammar.GrammarMatcher(compile_it(grammar))

    def refusal(self, grammar, ids):
        """The text up to the first token that the grammar forbids, or None."""
        matcher = self.matcher(grammar)
        return next((self.decode(ids[: n + 1]) for n, token in enumerate(ids) if not matcher.accept_token(token)), None)

    def walk(self, matcher, seed):
        """Random tokens, with closers ever more likely, so that the walk ends."""
        rng, mask = random.Random(seed), xgrammar.allocate_token_bitmask(1, len(self.pieces))
        phrases = [self.encode(text) for text in _CLOSERS] + [[token] for token in self.markers.values()]
        for step in itertools.count():
            eager = rng.random() < min(0.3 + step / 200, 0.9)
            phrase = next((p for p in rng.sample(phrases, 8) if _take(matcher, p)), None) if eager else None
            if not phrase:
                matcher.fill_next_token_bitmask(mask)
                bits = np.unpackbits(mask.numpy().view(np.uint8), bitorder="little")[: len(self.pieces)]
                phrase = [int(rng.choice(np.flatnonzero(bits)))]
                assert matcher.accept_token(phrase[0])
            yield from phrase
            if matcher.is_terminated():
                return


def _take(matcher, phrase):
    for taken, token in enumerate(phrase):
        if not matcher.accept_token(token):
            matcher.rollback(taken)
            return False
    return True


sampler_for = cache(Sampler)
