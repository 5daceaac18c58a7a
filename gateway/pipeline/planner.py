"""Turn a request into a prompt, a grammar and a way to read the reply. No I/O."""

import re
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from gateway.backends.base import Notation
from gateway.cache import Cache
from gateway.errors import ContextOverflow, InvalidRequest, Slow
from gateway.formats.wire import Alphabet, Start
from gateway.grammar.turn import Demand, Tool, build_grammar
from gateway.nesting import TOO_DEEP, is_too_deep
from gateway.parsing.layout import Layout
from gateway.pipeline.constraint import Constraint, constraint_for
from gateway.pipeline.model import Model
from gateway.pipeline.toolbox import Toolbox
from gateway.schema import Schema
from gateway.settings import Limits, ModelSettings
from gateway.turn import Turn
from gateway.vocabulary import Prompt

_QUICK_SECONDS = 0.01  # for rendering and encoding together
_LEAST_SECONDS = 0.002  # to encode a turn's new text, so that a slow template need not run again in a thread
_QUICK_BYTES = 1500  # of schemas: what is prepared in about a millisecond
_MAY_EXPAND = re.compile(rb'\$ref|Of"|pattern')


class Abilities(Struct, frozen=True):
    """What a backend was found to do."""

    notation: Notation = "tag"
    alphabet: Alphabet = "tokens"
    context: int | None = None
    max_prompt: int | None = None


class Plan(Struct, frozen=True, kw_only=True):
    prompt: Prompt
    start: Start
    layout: Layout
    offered: Mapping[str, Tool]
    callable: Mapping[str, Tool]
    constraint: Constraint | None = None
    after_budget: Constraint | None = None  # for the rest of the turn, once its reasoning is cut short
    answer_schema: Schema | None = None
    #: A call or an answer that does not fit its schema is an error, strict or not.
    checked: bool = False
    hold_calls: bool = False


class Planner:
    def __init__(self, model: Model, settings: ModelSettings, limits: Limits) -> None:
        self.model, self._settings, self._limits = model, settings, limits
        self._cache: Cache[Any] = Cache(limits.cache_bytes // 2)

    def plan(self, turn: Turn, abilities: Abilities, *, quick: bool = False, count_only: bool = False) -> Plan:
        """With `quick`, raises `Slow` rather than prepare large schemas or long text that it has not seen."""
        begun = time.thread_time()
        self._check_limits(turn)
        model, settings = self.model, self._settings
        builtins = self._builtins(turn)
        tools_key, shape_key = msgspec.json.encode((turn.tools, builtins)), msgspec.json.encode(turn.shape)
        size = len(tools_key) + len(shape_key)
        if size > self._limits.schema_bytes:
            raise InvalidRequest(f"The tools and schemas exceed {self._limits.schema_bytes} bytes.", param="tools")
        slow = quick and (size > _QUICK_BYTES or bool(turn.shape or _MAY_EXPAND.search(tools_key)))
        # Parsed, printed and compiled, a schema takes about thirty times the memory of its JSON.
        toolbox = self._cached(tools_key, lambda: (Toolbox(model, turn.tools, builtins), 30 * size + 20_000), slow)
        allowed = callable_tools(turn, toolbox.tools)

        rendered = model.builder.render(turn, toolbox.shown, settings.template_options)
        deadline = max(begun + _QUICK_SECONDS, time.thread_time() + _LEAST_SECONDS) if quick else None
        prompt = model.encoder.encode(rendered.text, None if count_only else abilities.context, deadline)
        room = min(filter(None, (abilities.context and abilities.context - 1, abilities.max_prompt)), default=None)
        if room and prompt.size > room and not count_only:
            raise ContextOverflow(f"{abilities.context} tokens; the prompt has {prompt.size}")
        if turn.shape and turn.ending == "continue" and rendered.start == "answer":
            raise InvalidRequest("An answer that is already begun cannot be held to a format.", param="response_format")

        forced = turn.tool_choice == "required"
        budgeted = turn.reasoning_budget is not None and rendered.start in ("start", "reasoning")
        constrained = settings.grammar != "off" and bool(toolbox.tools or turn.shape) and not count_only
        # With no grammar to make the model spell a marker, only the real token is one.
        alphabet = abilities.alphabet if constrained or budgeted else "tokens"

        def constraint(start: Start) -> Constraint:
            demand = Demand(
                start,
                list(toolbox.tools),
                allowed,
                forced,
                turn.parallel_calls,
                turn.shape,
                settings.grammar != "schema",
            )
            key = tools_key, shape_key, start, tuple(allowed), forced, turn.parallel_calls, alphabet, abilities.notation
            return self._cached(key, lambda: self._constrain(demand, alphabet, abilities.notation, size), slow)

        if turn.shape and turn.shape.kind != "json" and settings.grammar == "off":
            raise InvalidRequest("Grammars are off for this model.", param="structured_outputs")
        schema = turn.shape.value if turn.shape and turn.shape.kind == "json" else None
        return Plan(
            prompt=prompt,
            start=rendered.start,
            layout=toolbox.layout(alphabet, forced=forced),
            offered=toolbox.tools,
            callable=allowed,
            constraint=constraint(rendered.start) if constrained else None,
            after_budget=constraint("reasoned") if budgeted and settings.grammar != "off" else None,
            answer_schema=None
            if schema is None
            else self._cached(shape_key, lambda: (Schema(schema), 30 * size), slow),
            checked=abilities.notation != "tag",
            hold_calls=settings.hold_calls,
        )

    def _check_limits(self, turn: Turn) -> None:
        limits = self._limits
        # Templates pair a message's calls with their results by comparing each with each.
        calls = max([len(message.calls) for message in turn.messages], default=0)
        for name, count, param in (
            ("messages", len(turn.messages), "messages"),
            ("calls_in_message", calls, "messages"),
            ("tools", len(turn.tools), "tools"),
            ("n", turn.n, "n"),
        ):
            if count > getattr(limits, name):
                raise InvalidRequest(
                    f"{name} is limited to {getattr(limits, name)}; the request has {count}.", param=param
                )
        if turn.shape and is_too_deep(turn.shape.value):
            raise InvalidRequest(f"The answer's format {TOO_DEEP}.", param="response_format")

    def _builtins(self, turn: Turn) -> list[str]:
        builtin = self.model.spec.builtin
        asked = turn.template_options.get("builtin_tools") or self._settings.template_options.get("builtin_tools")
        if not builtin or not isinstance(asked, list):
            return []
        return [name for entry in asked for name in builtin.tools.get(str(entry), ())]

    def _constrain(self, demand: Demand, alphabet: Alphabet, notation: Notation, size: int) -> tuple[Constraint, int]:
        grammar, loosened = build_grammar(self.model.wires[alphabet], demand)
        constraint = constraint_for(grammar, loosened, notation, self.model.vocabulary)
        if len(constraint.text) > self._limits.grammar_bytes:
            raise InvalidRequest(
                f"The grammar for this request exceeds {self._limits.grammar_bytes} bytes.", param="tools"
            )
        # A matcher grows as it is used, up to a bound of its own.
        return constraint, size + len(constraint.text) + (4 << 20 if constraint.grammar else 0)

    def _cached[T](self, key: Hashable, build: Callable[[], tuple[T, int]], slow: bool) -> T:
        value: T | None = self._cache.get(key)
        if value is None:
            if slow:
                raise Slow
            value, size = build()
            self._cache.keep(key, value, size)
        return value


def callable_tools(turn: Turn, offered: Mapping[str, Tool]) -> Mapping[str, Tool]:
    if unknown := [name for name in turn.allowed_tools or () if name not in offered]:
        raise InvalidRequest(
            f"tool_choice names {unknown[0][:80]!r}, which is not among the tools: {', '.join(offered) or 'none'}.",
            param="tool_choice",
        )
    if turn.allowed_tools is not None:
        offered = {name: tool for name, tool in offered.items() if name in turn.allowed_tools}
    if turn.tool_choice == "required" and not offered:
        raise InvalidRequest("tool_choice demands a call, and there is no tool to call.", param="tool_choice")
    return {} if turn.tool_choice == "none" else offered
