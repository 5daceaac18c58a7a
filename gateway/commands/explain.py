"""Show what a request would send, with no backend."""

import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from gateway.api.body import parse
from gateway.api.chat.reply import CHAT
from gateway.api.messages.reply import MESSAGES
from gateway.api.protocol import Api
from gateway.api.responses.reply import RESPONSES
from gateway.backends.connect import notation_of
from gateway.commands.offline import load_model
from gateway.errors import InvalidRequest
from gateway.pipeline.planner import Abilities, Planner
from gateway.pipeline.trace import stretches
from gateway.turn import Json


def run(arguments: Namespace) -> int:
    try:
        body = parse(Path(arguments.request).read_bytes())
    except OSError as error:
        raise InvalidRequest(f"{arguments.request}: {error.strerror}") from None
    apis = {api.name: api for api in (CHAT, RESPONSES, MESSAGES)}
    turn = (apis.get(arguments.api) or _api_of(body)).exchange(body).turn
    model, settings, limits = load_model(arguments, turn.model)
    notation = notation_of(settings.backend)
    plan = Planner(model, settings, limits).plan(turn, Abilities(notation, "tokens" if notation == "tag" else "text"))

    marked = "\033[7m{}\033[0m" if sys.stdout.isatty() else "⟦{}⟧"
    print(f"Format: {model.spec.name}. The model starts in: {plan.start}.\n")
    print(f"Prompt, {plan.prompt.size} tokens, with control tokens as {marked.format('this')}:\n")
    print(
        "".join(marked.format(text) if control else text for text, control in stretches(plan.prompt, model.vocabulary))
    )
    if not plan.constraint:
        print("\nNo grammar.")
        return 0
    print(f"\nGrammar, {len(plan.constraint.text.encode())} bytes:\n\n{_readable(plan.constraint.text)}")
    for name, parts in plan.constraint.loosened.items():
        print(f"Loosened: {name or 'the answer'} is not held to {', '.join(parts)}.")
    if not plan.constraint.loosened:
        print("No schema was loosened.")
    return 0


def _api_of(body: Json) -> Api:
    if "input" in body:
        return RESPONSES
    text = msgspec.json.encode(body)
    anthropic = "system" in body or any(sign in text for sign in (b'"input_schema":', b'"type":"tool_result"'))
    return MESSAGES if anthropic else CHAT


def _readable(grammar: str) -> str:
    """A tag that is one grammar is shown as that grammar."""
    tag = msgspec.json.decode(grammar)["format"] if grammar.startswith("{") else {}
    return str(tag.get("grammar", grammar))
