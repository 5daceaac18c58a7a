"""Stand-in checkpoints: a format's markers and a template on a small vocabulary, with no weights."""

import atexit
import json
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from gateway.formats.loading import builtin_names, load_format
from gateway.formats.patterns import expand, variables_of

DATA = Path(__file__).parent.parent / "data"
MAIN = ["harmony", "hy_v4", "hyperclovax", "harmony_xml", "solar_open"]
ALL = builtin_names()

_MARKER = re.compile(
    r"""<rfl:parameter name="|\n</rfl:parameter>|｜DSML｜|<[|｜](?!DSML)[^<>{}\s]+>|<\w+\|>|\[[A-Z_/]+\]|\[e~\[|</s>|<eos>"""
    r"|</?(?:think|tool_calls?|tool_sep|arg_key|arg_value|minimax:tool_call)(?::opensource)?>"
)
_RECONSTRUCTED = {"hy_v4": "hy4", "harmony_xml": "beam", "hyperclovax": "hyperclovax"}
_UNLESS_OFF = "{% if enable_thinking is false or thinking is false %}OFF{% else %}ON{% endif %}"
_IF_ON = "{% if enable_thinking or thinking %}ON{% else %}OFF{% endif %}"
#: How each family's generation prompt ends, with reasoning on and off.
_ENDINGS = {
    "hermes": (_UNLESS_OFF, "", "<think>\n\n</think>\n\n"),
    "qwen3_xml": (_UNLESS_OFF, "<think>\n", "<think>\n\n</think>\n\n"),
    "glm_4_5": (_UNLESS_OFF, "", "\n<think></think>"),
    "glm_4_7": (_UNLESS_OFF, "<think>", "</think>"),
    "kimi_k2": (_UNLESS_OFF, "<think>", "<think></think>"),
    "minimax_m2": ("ON", "<think>\n", ""),
    "gemma_4": (_IF_ON, "", "<|channel>thought\n<channel|>"),
    **{f"deepseek_v{v}": (_IF_ON, "<think>", "</think>") for v in ("3_1", "3_2", "4", "4_1")},
    "solar_open": (
        "{% if reasoning_effort in ['low', 'minimal'] %}OFF{% else %}ON{% endif %}",
        "<|begin|>assistant",
        "<|begin|>assistant<|think|><|end|><|begin|>assistant",
    ),
}
# It shows tools and no calls, so the gateway writes past calls from the format file.
_PLAIN_TEMPLATE = """\
{% if tools %}<|turn_start|>tools {{ tools | tojson }}<|turn_end|>{% endif %}
{% for m in messages %}<|turn_start|>{{ m.role }} {{ m.reasoning }}{{ m.content }}<|turn_end|>{% endfor %}
{% if add_generation_prompt %}<|turn_start|>model:ENDING{% endif %}"""


@cache
def scratch():
    folder = Path(tempfile.mkdtemp(prefix="standins-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def base_tokenizer():
    """Trained on the cases, so that tokens straddle the edges of plain-text markers as real ones do."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    outputs = [_MARKER.sub(" ", case["output"]) for case in lines("cases.jsonl")]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        outputs, trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    )
    return tokenizer.to_str()


def lines(name):
    return [json.loads(line) for line in (DATA / name).read_text().split("\n") if line]


@cache
def standin(name):
    """The folder for a built-in format. `hy_v4:opensource` has that suffix on its markers."""
    base, colon, suffix = name.partition(":")
    suffix, spec = colon + suffix, load_format(base)
    variables = variables_of(spec, [f"<tool_calls{suffix}>"])
    stops = expand(spec.stop, variables)
    markers = [] if base == "smollm2" else _MARKER.findall(" ".join(expand(spec.texts(), variables)))
    if base in _RECONSTRUCTED:
        template = (DATA / "templates" / f"{_RECONSTRUCTED[base]}.jinja").read_text()
        template = template.replace("token_suffix if token_suffix is defined else ':opensource'", repr(suffix))
    else:
        choice, on, off = _ENDINGS.get(base, ("", "", ""))
        ending = choice.replace("ON", f"{{{{ {on!r} }}}}").replace("OFF", f"{{{{ {off!r} }}}}")
        template = _PLAIN_TEMPLATE.replace("ENDING", ending)
    markers += re.findall(r"<\|\w+\|>", template)
    if base == "hy_v4":
        markers += [f"<｜{word}{suffix}｜>" for word in ("hy_start", "hy_middle", "reasoning_mode")]
        markers += [f"<tool_response{suffix}>", f"</tool_response{suffix}>"]
    return checkpoint(scratch() / name.replace(":", "-"), template, stops, markers)


def checkpoint(folder, template, stops, markers=(), tokenizer=None):
    tokenizer = tokenizer or Tokenizer.from_str(base_tokenizer())
    tokenizer.add_special_tokens([AddedToken(text, normalized=False) for text in [*stops, "<|unused|>"]])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in sorted(set(markers) - set(stops))])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    if template is not None:
        (folder / "chat_template.jinja").write_text(template)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": stops[0]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(
        json.dumps({"eos_token_id": list(map(tokenizer.token_to_id, stops))})
    )
    return folder
