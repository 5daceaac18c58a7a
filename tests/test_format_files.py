"""Users' own format files, and the commands around them."""

import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from gateway.errors import SetupError
from gateway.formats.loading import load_format
from tests.support.offline import ASK, tool
from tests.support.running import COMMAND, command
from tests.support.standins import ALL, checkpoint, standin

ROOT = Path(__file__).parent.parent
ACME = ROOT / "examples" / "acme"


@pytest.fixture(scope="module")
def acme(tmp_path_factory):
    return checkpoint(
        tmp_path_factory.mktemp("acme"), (ACME / "template.jinja").read_text(), ["<|im_end|>"], ["<|im_start|>"]
    )


def test_the_guides_example_is_the_tested_one_and_checks_out(acme):
    assert (ACME / "format.yaml").read_text() in (ROOT / "docs" / "formats.md").read_text()
    result = command("formats", "check", ACME / "format.yaml", "--model", acme)
    assert (result.returncode, result.stdout.count("ok  ")) == (0, 5), result.stdout


@pytest.mark.parametrize("name", ["hy_v4", "hyperclovax", "harmony_xml", "harmony"])
def test_built_in_formats_agree_with_their_templates(name):
    result = command("formats", "check", name, "--model", standin(name))
    assert result.returncode == 0, result.stdout


def test_check_shows_where_a_format_and_its_template_part(acme, tmp_path):
    (tmp_path / "wrong.yaml").write_text((ACME / "format.yaml").read_text().replace("<set ", "<put "))
    result = command("formats", "check", tmp_path / "wrong.yaml", "--model", acme)
    assert result.returncode == 1
    assert "they part at 'settext>Hello" in result.stdout


def test_formats_are_listed_and_fit_the_published_schema():
    assert [line.split()[0] for line in command("formats").stdout.splitlines()] == ALL
    schema = json.loads(command("formats", "schema").stdout)
    assert schema == json.loads((ROOT / "docs" / "format.schema.json").read_text())
    for file in [ACME / "format.yaml", *(ROOT / "gateway" / "formats" / "builtin").iterdir()]:
        jsonschema.validate(yaml.safe_load(file.read_text()), schema)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1\n", "", "line 1: version: Field required"),
        ("separator", "seperator", r"line 7: seperator: unknown key. Did you mean separator\?"),
        ("{NAME}", "{TOOL}", "line 5: call: .* must hold {NAME} {ARGUMENTS}"),
        ('"<set {KEY}>{VALUE}</set>\\n"', "<set {KEY}>{VALUE}</set>\\n", "line 6: argument: .*only in double quotes"),
        ('"<set {KEY}>', '"{KEY}>', "line 6: argument: .*needs text before"),
        ("<plan>", "<plan{suffix}>", "line 4: reasoning: {suffix} .* not under variables"),
        ('"<use tool={NAME}>\\n{ARGUMENTS}</use>"', "{NAME}", "line 5: call: put this value in quotes"),
        ('"<use tool={NAME}>\\n{ARGUMENTS}</use>"', '"{NAME} {ARGUMENTS}"', "line 5: call: .*needs a marker before"),
        ("name: acme", "name: acme\nextends: nothing", "line 3: extends must be one of"),
    ],
)
def test_a_mistake_names_the_line_and_the_cause(tmp_path, old, new, message):
    (tmp_path / "own.yaml").write_text((ACME / "format.yaml").read_text().replace(old, new))
    with pytest.raises(SetupError, match=f"own.yaml, {message}"):
        load_format(str(tmp_path / "own.yaml"))


def test_explain_shows_the_prompt_the_grammar_and_what_was_loosened(tmp_path):
    body = {
        "messages": [*ASK, {"role": "user", "content": "<think>"}],
        "tools": [tool("f", {"a": {"uniqueItems": True}})],
    }
    (tmp_path / "request.json").write_text(json.dumps(body))
    shown = command("explain", tmp_path / "request.json", "--model", standin("hy_v4")).stdout
    assert "⟦<｜hy_middle｜>⟧<think>⟦<｜hy_end｜>⟧" in shown
    assert all(
        part in shown for part in ("Format: hy_v4", " tokens, ", "root ::= ", "Loosened: f is not held to uniqueItems")
    )


def test_a_reader_that_leaves_gets_no_traceback():
    with subprocess.Popen([*COMMAND, "formats"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
