"""The ids that the `tokenizers` library gives, to check a faster encoder against.

They come from a process of its own. In the server, the library would keep 10 MB or more and seldom encode again.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


class Reference(subprocess.Popen[bytes]):
    """Starts to load a tokenizer.json at once, while the caller does other work."""

    def __init__(self, file: Path) -> None:
        pipe = subprocess.PIPE
        # Without -P, the modules beside this file would hide the standard library's.
        super().__init__([sys.executable, "-P", __file__, file], stdin=pipe, stdout=pipe, stderr=pipe)

    def encode(self, texts: list[str]) -> tuple[dict[str, list[int]], list[int]]:
        """The ids of each text, and those of the first with what the tokenizer adds around a prompt. Answers once."""
        answer, problem = self.communicate(json.dumps(texts).encode())
        if self.returncode:
            raise ValueError(problem.decode(errors="replace").strip() or f"status {self.returncode}")
        bare, framed = json.loads(answer)
        return bare, framed


def load(file: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(file.read_text("utf-8-sig"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _answer(file: Path) -> None:
    try:
        tokenizer = load(file)
    except Exception as error:  # noqa: BLE001  (the library raises nothing narrower)
        sys.exit(str(error))
    texts = json.load(sys.stdin)
    bare = {text: tokenizer.encode(text, add_special_tokens=False).ids for text in texts}
    json.dump([bare, tokenizer.encode(texts[0]).ids], sys.stdout)


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
