"""The prefilter may select a detector in vain, but must never skip one that finds something."""

import base64
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.redaction import base64_text, redactor
from acp_harness.redaction.prefilter import Prefilter
from acp_harness.redaction.scanner import ALL_DETECTORS, DetectorSelector
from tests.redaction.samples import LINE_FORMATS, SAMPLES, decorate_lines

select_detectors = DetectorSelector(threshold=0).select_detectors
PATTERNS = [
    r"(?<![a-c])k\d{2,3}+(?!x)\b",
    r"(?:(?<=\\n)|(?<!\w))a[^\sb]c?$",
    r"(?i)ski\W.{2}?é",
    r"a(?i:b)[^\n]*?\S[x-\u0100]",
]


def find_spans(text, select):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(redactor, "select_detectors", select)
        return redactor.TextRedactor().find_spans(text)


@pytest.mark.parametrize("pattern", PATTERNS)
@settings(max_examples=25)
@given(st.data())
def test_a_relaxed_pattern_matches_wherever_the_original_does(pattern, data):
    text = data.draw(st.from_regex(pattern))
    assert Prefilter({"a": [pattern], "b": ["never" * 9]}).select_groups(text.encode()) == ["a"]


def test_a_backreference_is_rejected():
    with pytest.raises(ValueError, match="GROUPREF"):
        Prefilter({"a": [r"(a)\1"]})


def test_every_sample_has_the_same_spans_with_and_without_the_prefilter():
    for sample in SAMPLES:
        texts = [decorate_lines(sample.text, form) for form in LINE_FORMATS.values()]
        texts += [base64.b64encode(sample.text.encode()).decode(), f"é\udcff {sample.text}"]
        for text in texts:
            expected = find_spans(text, lambda _: ALL_DETECTORS)
            assert find_spans(text, select_detectors) == expected, text


def test_the_base64_trigger_matches_every_printable_byte_at_every_position():
    for byte in b"\t\n\r" + bytes(range(32, 127)):
        for other in b'\t\n\r !"#~':
            for data in ([byte, other] * 5, [other, byte] * 5):
                assert re.match(base64_text.TRIGGERS[0], base64.b64encode(bytes(data)).decode())


def test_ordinary_text_needs_no_detector():
    assert not select_detectors("Read /home/ada/project/src/keyboard.py, then pass the tests.")


def test_the_prefilter_starts_after_the_threshold():
    selector = DetectorSelector(threshold=1000)
    assert selector.select_detectors("Hello") == ALL_DETECTORS
    assert not selector.select_detectors("Hello " * 200)
