"""A checkpoint with its format: everything about a model that needs no backend."""

from collections.abc import Mapping
from typing import Any, get_args

from gateway.checkpoint import load_checkpoint
from gateway.errors import SetupError
from gateway.formats.detection import detect
from gateway.formats.loading import load_format
from gateway.formats.patterns import expand, variables_of, words
from gateway.formats.wire import Alphabet, Wire
from gateway.formats.writing import Writer
from gateway.parsing.layout import CallLayout
from gateway.prompt.builder import PromptBuilder
from gateway.prompt.encoding import Encoder
from gateway.prompt.template import Template
from gateway.prompt.traits import Prober, Render
from gateway.settings import ModelSettings
from gateway.vocabulary import Vocabulary


class Model:
    def __init__(self, source: str, settings: ModelSettings, cache_bytes: int) -> None:
        checkpoint = load_checkpoint(source, settings.revision, settings.chat_template)
        named = checkpoint.named_tokens
        plain = Template(checkpoint.template or "", named)
        with_tools = Template(checkpoint.tool_template, named) if checkpoint.tool_template else plain

        def by_template(context: Mapping[str, Any]) -> str:
            return (with_tools if context.get("tools") else plain).render(context)

        prober = Prober(by_template)
        self.source = source
        self.spec = spec = load_format(settings.format) if settings.format else detect(checkpoint, prober.with_calls)
        self.render: Render = by_template
        if spec.prompt.renderer == "harmony" and not settings.chat_template:
            from gateway.prompt.harmony import HarmonyRenderer

            self.render = HarmonyRenderer().render
        elif not checkpoint.template:
            raise SetupError(f"The model in {checkpoint.folder} has no chat template. Give one with --chat-template.")

        variables = variables_of(spec, checkpoint.added)
        shown = f"{checkpoint.template}{checkpoint.tool_template}{prober.mentions()}"
        mentions = shown + "".join(expand(spec.texts(), variables))
        self.vocabulary = vocabulary = Vocabulary.of_checkpoint(checkpoint, mentions, spec.prompt.split_pattern)

        # A format may cover models with and without reasoning. One without knows none of its markers.
        markers = [word for text in expand(spec.reasoning, variables) for word in words(text.replace("{TEXT}", "\n"))]
        thinks = bool(settings.format or spec.next) or any(vocabulary.pattern.search(m) or m in shown for m in markers)
        self.wires = {name: Wire(spec, variables, vocabulary, name, thinks=thinks) for name in get_args(Alphabet)}
        self.call_layouts = {name: CallLayout(wire) for name, wire in self.wires.items()}
        self.writer = Writer(spec, variables)
        wire = self.wires["tokens"]
        self.stop_ids = wire.stop_ids
        self._check_stops(wire)
        self.builder = PromptBuilder(wire, self.writer, self.render)
        self.encoder = Encoder(vocabulary, cache_bytes)

    def _check_stops(self, wire: Wire) -> None:
        if not self.stop_ids:
            raise SetupError(f"Neither {self.source} nor the format {self.spec.name} names a token that ends a turn.")
        for number in self.stop_ids:
            if wire.message_end and self.vocabulary.marks.get(number) == wire.message_end:
                raise SetupError(
                    f"{self.vocabulary.spell(wire.message_end)} ends a message in the format {self.spec.name}, but "
                    f"{self.source} lists it as an end-of-sequence token, so a turn would stop after its reasoning. "
                    "Take it out of eos_token and eos_token_id, for the backend too."
                )
