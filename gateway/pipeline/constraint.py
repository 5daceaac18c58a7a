"""A grammar in the form that one backend needs."""

from msgspec import Struct

from gateway.backends.base import Notation
from gateway.errors import InvalidRequest
from gateway.grammar.matcher import Matcher
from gateway.grammar.notation import gbnf, regex, structural_tag
from gateway.grammar.tree import Grammar, Unsupported
from gateway.vocabulary import Vocabulary


class Constraint(Struct):
    text: str
    #: What is not enforced of each tool's schema. The answer's is under "".
    loosened: dict[str, list[str]]
    #: Set where the gateway follows the grammar itself. `text` is then only for people to read.
    grammar: Grammar | None = None
    _matcher: Matcher | None = None

    def matcher(self) -> Matcher | None:
        if self.grammar and (self._matcher is None or self._matcher.worn):
            self._matcher = Matcher(self.grammar)
        return self._matcher


def constraint_for(
    grammar: Grammar, loosened: dict[str, list[str]], notation: Notation, vocabulary: Vocabulary
) -> Constraint:
    try:
        if notation == "regex":
            return Constraint(gbnf(grammar), loosened, grammar)
        return Constraint(written(grammar, notation, vocabulary), loosened)
    except Unsupported as error:
        raise InvalidRequest(f"This backend cannot enforce {error}.", param="structured_outputs") from None


def written(grammar: Grammar, notation: Notation, vocabulary: Vocabulary) -> str:
    match notation:
        case "tag":
            return structural_tag(grammar, min(vocabulary.eos_ids, default=None))
        case "gbnf":
            return gbnf(grammar)
        case "regex":
            return regex(grammar.root)
