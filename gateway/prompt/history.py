"""Repair an untidy history for a template. Nothing is dropped, and every message keeps its place."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from gateway.formats.ids import CallIds
from gateway.formats.patterns import Pattern
from gateway.formats.spec import Format
from gateway.formats.writing import Writer
from gateway.prompt.shield import Shield
from gateway.prompt.template import tojson
from gateway.prompt.traits import Traits
from gateway.turn import Call, Json, Message


class History:
    def __init__(self, spec: Format, traits: Traits, shield: Shield, writer: Writer, think: Sequence[str]) -> None:
        """`think` is the opener and closer of reasoning that clients may have left inside past answers."""
        self._spec, self._traits, self._shield, self._writer, self._think = spec, traits, shield, writer, think

    def tidy(self, messages: Sequence[Message], system_notes: Sequence[str]) -> list[Message]:
        """Shielded messages that the template takes. `system_notes` are added to the system text as they are."""
        traits = self._traits
        tidy = self._pair_results(messages)
        if system_notes:
            lead = tidy.pop(0).content if tidy and tidy[0].role == "system" else ""
            tidy.insert(0, Message("system", "\n\n".join(filter(None, [lead, *system_notes]))))
        if traits.system != "anywhere":
            tidy = self._place_system(tidy)
        if not traits.shows_calls:
            tidy = self._calls_as_text(tidy)
        elif not traits.parallel_calls:
            tidy = _one_call_at_a_time(tidy)
        first = next((n for n, message in enumerate(tidy) if message.role != "system"), len(tidy))
        if (traits.user_first or traits.alternates) and (first == len(tidy) or tidy[first].role != "user"):
            tidy.insert(first, Message("user"))
        return _alternating(tidy) if traits.alternates else tidy

    def for_template(self, message: Message) -> Json:
        shown: Json = {"role": message.role, "content": message.content}
        if message.reasoning:
            shown |= dict.fromkeys(("reasoning", "reasoning_content", "thinking"), message.reasoning)
            if self._traits.reasoning_as_part:
                thought = {"type": "thinking", "thinking": message.reasoning}
                shown["content"] = [thought, {"type": "text", "text": message.content}]
        if message.calls:
            as_text, shown["tool_calls"] = self._traits.arguments_as_text, []
            for call in message.calls:
                function = {"name": call.name, "arguments": tojson(call.arguments) if as_text else call.arguments}
                shown["tool_calls"].append({"id": call.id, "type": "function", "function": function})
        if message.role == "tool":
            shown["tool_call_id"] = message.call_id
        elif message.name:
            shown["name"] = message.name
        return shown

    def _pair_results(self, messages: Sequence[Message]) -> list[Message]:
        """Shield each message, give calls the format's ids, and put their results in call order."""
        text, ids = self._shield.text, CallIds(self._spec.ids)
        tidy: list[Message] = []
        waiting: dict[str, list[tuple[int, Call]]] = {}  # the last calls, by the id that the client uses
        results: dict[int, Message] = {}  # by the position of their call
        strays: list[Message] = []

        def end_results() -> None:
            tidy.extend(map(results.pop, sorted(results)))
            tidy.extend(strays)
            strays.clear()

        for message in messages:
            role, content = message.role, message.content
            if role == "tool":
                # A result without a known id answers the first call that has none yet.
                calls = waiting.get(message.call_id) or next(filter(None, waiting.values()), None)
                if calls and (message.call_id in waiting or not message.call_id):
                    position, call = calls.pop(0)
                    results[position] = Message(role, text(content), "", (), call.id, call.name)
                else:
                    strays.append(Message("user", "Tool result: " + text(content)))
                continue
            if results or strays:
                end_results()
            reasoning, waiting = message.reasoning, {}
            if role == "assistant" and self._think and not reasoning and self._think[1] in content:
                reasoning, content = self._split_reasoning(content)
            made: list[Call] = []
            for sent in message.calls:
                call = Call(text(ids.replay(sent.id, sent.name)), text(sent.name), self._arguments(sent.arguments))
                waiting.setdefault(sent.id, []).append((len(made), call))
                made.append(call)
            name = message.name and text(message.name)
            tidy.append(Message(role, text(content), reasoning and text(reasoning), made, "", name))
        end_results()
        return tidy

    def _split_reasoning(self, content: str) -> tuple[str, str]:
        opener, closer = self._think
        before, _, after = content.partition(closer)
        if opener in before and not before.lstrip().startswith(opener):
            return "", content  # an answer about the markers
        return before.lstrip().removeprefix(opener).strip("\n"), after.lstrip("\n")

    def _arguments(self, sent: object) -> object:
        """Shielded, and always an object."""
        if isinstance(sent, str):
            try:
                sent = msgspec.json.decode(sent)
            except msgspec.DecodeError, RecursionError:
                sent = sent if sent.strip() else None  # cut off in an earlier turn, which must not end the conversation
        if not isinstance(sent, dict):
            sent = {} if sent is None else {"unparsed": sent}
        return self._shield.data(sent)

    def _place_system(self, messages: list[Message]) -> list[Message]:
        leading = next((n for n, message in enumerate(messages) if message.role != "system"), len(messages))
        merged = [Message("system", "\n\n".join(m.content for m in messages[:leading]))] if leading else []
        kept = len(merged) if self._traits.system == "first" else 0
        messages = merged + messages[leading:]
        return [replace(m, role="user") if m.role == "system" and n >= kept else m for n, m in enumerate(messages)]

    def _calls_as_text(self, messages: list[Message]) -> list[Message]:
        prompt, written = self._spec.prompt, []
        results: list[str] = []
        for message, following in zip(messages, [*messages[1:], None], strict=True):
            if message.role == "tool":
                results.append(Pattern.parse(prompt.result).fill(NAME=message.name, TEXT=message.content))
                if following is None or following.role != "tool":
                    written.append(Message("user", Pattern.parse(prompt.results).fill(RESULTS="\n".join(results))))
                    results = []
            else:
                calls = self._writer.calls(message.calls) if message.calls else ""
                written.append(replace(message, content=message.content + calls, calls=()))
        return written


def _one_call_at_a_time(messages: list[Message]) -> list[Message]:
    split: list[Message] = []
    later: list[Call] = []
    for message in messages:
        # Results are in call order, so each call goes just before its own.
        answered = [call.id for call in later].index(message.call_id) + 1 if _answers(message, later) else 0
        for call in later[:answered] if message.role == "tool" else later:
            split.append(Message("assistant", calls=[call]))
        later = later[answered:] if message.role == "tool" else list(message.calls[1:])
        split.append(replace(message, calls=message.calls[:1]))
    return split + [Message("assistant", calls=[call]) for call in later]


def _answers(message: Message, calls: list[Call]) -> bool:
    return message.role == "tool" and any(call.id == message.call_id for call in calls)


def _alternating(messages: list[Message]) -> list[Message]:
    """Such templates count only users and answers. Calls and results may stand between them."""
    turns: list[Message] = []
    last_speaker = ""
    for message in messages:
        speaks = message.role in ("user", "assistant") and not message.calls
        if speaks and message.role == last_speaker:
            if turns[-1].role == message.role and not turns[-1].calls:
                turns[-1] = replace(turns[-1], content=f"{turns[-1].content}\n\n{message.content}")
                continue
            turns.append(Message("assistant" if message.role == "user" else "user", " "))
        turns.append(replace(message, content=message.content or " ") if speaks else message)
        last_speaker = message.role if speaks else last_speaker
    return turns
