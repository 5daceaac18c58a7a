"""Literals are found wherever text is cut, at a cost that does not depend on how long they are."""

import cProfile

from hypothesis import given
from hypothesis import strategies as st

from gateway.parsing.scanner import Scanner
from gateway.vocabulary import END


@given(st.lists(st.text("ab]^-", min_size=1, max_size=4), max_size=5), st.lists(st.text("ab]^-c", max_size=3)))
def test_the_first_literal_is_found_and_the_longest_of_those(literals, pieces):
    text = "".join(pieces) + END
    place, _, literal = min((text.index(each), -len(each), each) for each in [*literals, END] if each in text)
    scanner, passed, found, held = Scanner(literals), "", "", ""
    for piece in [*pieces, END]:
        before, found, held = scanner.scan(held + piece)
        passed += before
        if found:
            break
        assert not held or any(each.startswith(held) and each != held for each in literals)
    assert (passed, found) == (text[:place], literal)


def test_the_longest_stop_strings_take_no_work_for_each_character():
    stops = [f"{number:02}" * 500 for number in range(64)]
    with cProfile.Profile() as profile:
        found = Scanner(stops).scan(f"x{stops[7]}y")
    assert found == ("x", stops[7], "y")
    assert sum(entry.callcount for entry in profile.getstats()) < 5000
