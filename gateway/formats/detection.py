"""Tell a checkpoint's format from its template and its tokens, without guessing."""

from collections.abc import Callable, Collection

from gateway.checkpoint import Checkpoint
from gateway.errors import SetupError
from gateway.formats.ids import CallIds
from gateway.formats.loading import builtin_formats, builtin_names
from gateway.formats.patterns import variables_of
from gateway.formats.spec import Detect, Format
from gateway.formats.writing import Writer, squeezed
from gateway.turn import Call


def detect(checkpoint: Checkpoint, render: Callable[[Call], str]) -> Format:
    """The one format whose `detect` rule holds and whose calls look like the template's.

    `render` gives the template's text for a conversation that holds a call, or nothing if it cannot.
    """
    added, template = checkpoint.added, checkpoint.tool_template or checkpoint.template or ""
    exact, loose = [], []
    for spec in builtin_formats():
        if not any(_holds(rule, template, added) for rule in spec.detect):
            continue
        name = "get_weather"
        call = Call(CallIds(spec.ids).replay("", name), name, {"city": "Oslo"})
        written, shown = Writer(spec, variables_of(spec, added)).calls([call]).strip(), render(call)
        # A template that shows no call gives nothing to compare with, and the format brings its own prompt.
        if spec.prompt.renderer != "template" or written in shown or ("Oslo" not in shown and spec.prompt.tools):
            exact.append(spec)
        elif squeezed(written) in squeezed(shown):
            loose.append(spec)
    found = exact or loose
    if len(found) == 1:
        return found[0]
    if found:
        raise SetupError(f"This model fits {' and '.join(spec.name for spec in found)}. Choose one with --format.")
    cause = "fits none of the built-in formats" if template else "has no chat template (give one with --chat-template)"
    raise SetupError(
        f"The model in {checkpoint.folder} {cause}. The built-in formats are: {', '.join(builtin_names())}. "
        "Name one with --format, or describe the model in a format file: see docs/formats.md."
    )


def _holds(rule: Detect, template: str, added: Collection[str]) -> bool:
    return (
        all(text in template for text in rule.template)
        and not any(text in template for text in rule.template_lacks)
        and all(token in added for token in rule.vocabulary)
        and not any(token in added for token in rule.vocabulary_lacks)
    )
