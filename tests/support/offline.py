"""The pipeline without backend or HTTP, and tools that many tests share."""

import json
from functools import cache

from gateway.api.chat.reply import Chat
from gateway.backends.base import Step
from gateway.events import Whole
from gateway.formats.ids import CallIds
from gateway.pipeline.model import Model
from gateway.pipeline.planner import Abilities, Planner
from gateway.pipeline.reading import Reading
from gateway.pipeline.report import Report
from gateway.settings import Limits, ModelSettings
from gateway.turn import Call, Origin
from tests.support.sampler import sampler_for
from tests.support.standins import standin

ASK = [{"role": "user", "content": "Please go ahead."}]


def tool(name, properties, required=(), **more):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters, **more}}


WEATHER = tool("get_weather", {"city": {"type": "string"}, "days": {"type": "integer"}}, ["city"])
NOW = tool("now", {})


@cache
def planner_for(name, **settings):
    settings = ModelSettings(format=name.partition(":")[0], **settings)
    return Planner(Model(str(standin(name)), settings, 1 << 22), settings, Limits())


class Case:
    """One request to one format, ready to read outputs."""

    def __init__(self, name, request=None, alphabet="tokens", notation="tag", **settings):
        self.planner, self.sampler = planner_for(name, **settings), sampler_for(standin(name))
        self.turn = Chat({"messages": ASK, **(request or {})}).turn
        self.plan = self.planner.plan(self.turn, Abilities(notation, alphabet))
        self.grammar = self.plan.constraint and self.plan.constraint.text

    def events(self, output, finish="stop", size=1):
        ids = self.sampler.encode(output) if isinstance(output, str) else output
        self.report = Report(Origin("test"))
        reading, events = Reading(self.turn, self.plan, self.planner.model.stop_ids, self.report), []
        for step in [*(Step(ids[at : at + size]) for at in range(0, len(ids), size)), Step([], finish)]:
            events += [] if reading.over else reading.take(step)
        return events

    def read(self, output, finish="stop", size=1):
        return Whole.fold(self.events(output, finish, size))

    def refusal(self, output):
        return self.sampler.refusal(self.grammar, self.sampler.encode(output))

    def write(self, reasoning="", content="", calls=()):
        """An output in this format, from where the prompt leaves the model up to its stop token."""
        model, wire = self.planner.model, self.plan.layout.wire
        ids, spell, messages = CallIds(model.spec.ids), model.vocabulary.spell, []
        thought = ""
        if wire.reasoning and (self.plan.start == "reasoning" or (reasoning and self.plan.start == "start")):
            opener, closer = wire.reasoning[0].literals
            thought = spell(opener) * (self.plan.start == "start") + reasoning + spell(closer + wire.next)
        if content or not calls:
            messages.append(spell((wire.preamble if calls and wire.preamble else wire.answer)[0].fill(TEXT=content)))
        if calls:
            messages.append(
                model.writer.calls([Call(ids.replay("", name), name, arguments) for name, arguments in calls])
            )
        return (
            thought + spell(wire.next).join(messages) + spell(wire.ending) + self.sampler.decode(self.sampler.eos[:1])
        )


def calls_of(whole):
    return [(call.name, json.loads(call.arguments)) for call in whole.calls]
