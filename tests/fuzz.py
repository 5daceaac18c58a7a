"""Coverage-guided fuzzing of the parser, with atheris. It is not part of the test suite.

python -m tests.fuzz -max_total_time=600
"""

import sys

import atheris

with atheris.instrument_imports(include=["gateway.parsing"]):
    from tests.support.invariants import check_any_output, pieces_of
    from tests.support.standins import ALL


def one_input(data):
    if len(data) > 2:
        name, alphabet, offered = ALL[data[0] % len(ALL)], ("tokens", "text")[data[1] & 1], bool(data[1] & 6)
        pieces = pieces_of(name)
        text = "".join(chr(byte) if byte < 128 else pieces[(byte - 128) % len(pieces)] for byte in data[2:])
        check_any_output(name, alphabet, text, "length" if data[1] & 8 else "stop", offered=offered)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
