import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from acp_harness.printable import escape_text


@given(st.text(st.characters()))
def test_control_sequences_are_escaped(text):
    shown = escape_text(text)
    assert not {unicodedata.category(letter) for letter in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert escape_text(shown) == shown


def test_escape_text_applies_its_limit_and_keep_arguments():
    assert escape_text("é\x1b[2J\n\u202e", keep="\n") == "é\\x1b[2J\n\\u202e"
    assert escape_text("abcdef", limit=4) == "abc…"
