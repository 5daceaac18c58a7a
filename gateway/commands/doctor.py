"""Check a set-up from end to end, and say how to fix what fails."""

import asyncio
import json
from argparse import Namespace
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from typing import Literal

from gateway.backends.client import Unreachable
from gateway.config import load_settings, with_backend
from gateway.errors import GatewayError
from gateway.events import Whole
from gateway.pipeline.generation import Generation
from gateway.pipeline.report import Report
from gateway.pipeline.served import Served
from gateway.prompt.traits import SAMPLE_TOOL
from gateway.settings import ModelSettings, Settings
from gateway.turn import Message, Origin, Turn

_TEXT_ALPHABET = (
    "Markers are matched as text, so a model cannot quote one that would end the text it is writing. "
    "An engine with xgrammar 0.2.8 or later lifts this."
)


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "note", "fail"]
    detail: str
    fix: str | None = None


def run(arguments: Namespace) -> int:
    settings = load_settings(arguments.config, vars(arguments))

    async def examine_all() -> list[list[Finding]]:
        return [await _examine(with_backend(model), settings) for model in settings.each_model()]

    models = asyncio.run(examine_all())
    healthy = all(finding.status != "fail" for findings in models for finding in findings)
    if arguments.json:
        print(json.dumps({"ok": healthy, "models": [list(map(asdict, findings)) for findings in models]}, indent=2))
    else:
        print("\n\n".join("\n".join(map(_line, findings)) for findings in models))
    return int(not healthy)


def _line(finding: Finding) -> str:
    line = f"{finding.status:<5} {finding.check:<12} {finding.detail}"
    return f"{line}\n{'':<18} {finding.fix}" if finding.fix else line


async def _examine(model: ModelSettings, settings: Settings) -> list[Finding]:
    findings: list[Finding] = []
    served = None
    try:
        served = Served(model, settings)
        async for finding in _checks(served):
            findings.append(finding)
    except GatewayError as error:
        # A set-up error holds its own fix.
        fix = "Start the server, or correct --backend-url." if isinstance(error, Unreachable) else None
        step = "model" if served is None else "backend" if not findings else "tokenizer" if served.planner else "model"
        findings.append(Finding("call" if len(findings) > 1 else step, "fail", error.message, fix))
    finally:
        if served:
            await served.close()
    return findings


async def _checks(served: Served) -> AsyncIterator[Finding]:
    backend = await served.connect()
    info = await backend.describe()
    version = await backend.version() or "(version unknown)"
    yield Finding("backend", "ok", f"{backend.kind} {version} serves {', '.join(info.names)}, context {info.context}")

    await served.check()
    assert served.planner
    model = served.planner.model
    if served.tokenizer_compared or backend.kind == "local":
        yield Finding("tokenizer", "ok", f"{model.source} agrees with the backend")
    else:
        yield Finding("tokenizer", "note", "the backend has no /tokenize route, so the two were not compared")
    yield Finding("format", "ok", f"{model.spec.name}, {'as set' if served.settings.format else 'detected'}")
    stops = (
        f"{model.vocabulary.bytes_of(token).decode(errors='replace')} ({token})" for token in sorted(model.stop_ids)
    )
    yield Finding("stop tokens", "ok", ", ".join(stops))

    if served.settings.grammar == "off":
        yield Finding("grammar", "note", "switched off, so calls may be invalid", "Remove the setting grammar: off.")
        return
    if not served.obeys_grammars:
        yield Finding("grammar", "fail", "the backend ignores grammars", backend.grammar_advice)
        return
    yield Finding("grammar", "ok", "obeyed")
    by_token = served.abilities.alphabet == "tokens"
    yield Finding("alphabet", "ok", "tokens") if by_token else Finding("alphabet", "note", "text", _TEXT_ALPHABET)
    yield await _forced_call(served, info.names[0])


async def _forced_call(served: Served, name: str) -> Finding:
    assert served.planner
    city = {"type": "string", "description": "Where", "enum": ["Oslo", "Lima"]}
    tool = SAMPLE_TOOL | {"parameters": SAMPLE_TOOL["parameters"] | {"properties": {"city": city}}, "strict": True}
    turn = Turn(
        messages=[Message("user", "What is the weather in Oslo?")],
        tools=[tool],
        tool_choice="required",
        parallel_calls=False,
        max_tokens=512,
        effort="none",
        reasoning_budget=64,
    )
    generation = Generation(
        served, turn, served.planner.plan(turn, served.abilities), Report(Origin("doctor"), model=name)
    )
    whole = Whole.fold((await generation.collect())[0])
    if whole.calls:
        return Finding("call", "ok", f"{whole.calls[0].name}({whole.calls[0].arguments})")
    return Finding("call", "fail", "no call came within 512 tokens", "Look at the output with gateway serve --inspect.")
