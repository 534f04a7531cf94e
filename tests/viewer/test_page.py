"""The trace viewer, in a real browser."""

import pytest

from acp_conformance.cli.show import run_subcommand as show
from acp_conformance.viewer.page import Trace, generate_viewer
from acp_harness.cassette.format import Process, save
from acp_harness.rules import Finding
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Stderr
from tests.report.browser import END, ENTER, TAB, browser
from tests.report.builders import MARKUP_AND_CONTROL_TEXT
from tests.viewer.samples import (
    build_call,
    build_chunk,
    build_prompt,
    build_update,
    build_v1_transcript,
    build_v2_transcript,
)

__all__ = ["browser"]


@pytest.fixture(scope="module")
def sample_page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("viewer")
    processes = [Process(["a"], build_v1_transcript()), Process(["a"], build_v2_transcript())]
    save(directory / "a.jsonl", processes)
    show([f"{directory}/a.jsonl", "--html", f"{directory}/a.html"], standalone_mode=False)
    return directory / "a.html"


@pytest.fixture
def page(browser, sample_page):
    browser.open_page(sample_page)
    yield browser
    assert browser.read_console_errors() == []


@pytest.fixture
def open_trace(browser, tmp_path):
    def open_trace(trace, **window):
        (tmp_path / "a.html").write_bytes(b"".join(generate_viewer(trace.name, [trace])))
        browser.open_page(tmp_path / "a.html", **window)
        return browser

    return open_trace


def get_selection(page):
    return page.get_visible_texts("#inspector h3")[0]


def test_the_conversation_shows_text_diffs_and_findings_in_place(page):
    assert page.get_visible_texts(".item.agent .text") == [
        "mean now returns 0.0 for an empty list."
    ]
    assert page.get_visible_texts(".added") == ["+    if not values:", "+        return 0.0"]
    assert page.get_visible_texts(".item.tool .finding .got") == ['"stats.py"']
    assert page.get_visible_texts(".item.end .detail") == ["4.00 s, first chunk after 500 ms"]


def test_the_keyboard_moves_between_views_pairs_and_findings(page):
    page.press_keys("2jjjj")
    assert page.get_visible_texts(".row[aria-selected=true] .pair") == ["↓ #17 4.00 s"]
    page.press_keys("p")
    assert get_selection(page) == "#17 session/prompt"
    assert '"stopReason": "end_turn"' in page.get_visible_texts("#inspector pre")[0]
    page.press_keys("n")
    assert page.get_visible_texts(".row[aria-selected=true] .chip") == ["path.absolute"]
    page.press_keys("1")
    assert page.get_visible_texts(".item.selected .title") == ["Edit stats.py"]
    page.press_keys("3" + TAB + ENTER)
    assert page.get_visible_texts("[role=tab][aria-selected=true]") == ["Sequence"]


def test_search_spans_chunks_and_filters_combine(page):
    page.press_keys("/RETURNS 0" + ENTER)
    assert page.get_visible_texts(".item mark") == ["returns 0"]
    page.press_keys("n2")  # The search hides the finding, so it is cleared.
    assert len(page.get_visible_texts(".row")) == 17
    page.click_element("#sender-filter [value=client]")
    assert page.get_visible_texts(".row .position") == ["1", "3", "5", "11"]
    page.click_element("#label-filter [value='session/prompt']")
    assert page.get_visible_texts(".row .position") == ["5"]
    page.click_element("#problem-filter")
    assert page.get_visible_texts(".empty") == ["No message matches."]


def test_the_second_process_has_its_v2_latency(page):
    page.click_element("#process [value='1']")
    page.click_element("#latency-tab")
    assert "ACP v2" in page.get_visible_texts("#viewer-facts")[0]
    assert page.get_visible_texts("#latency td:nth-child(7)")[:2] == ["500 ms", "2.00 s"]
    page.click_element("#latency .link")
    assert get_selection(page) == "#5 session/prompt"


def test_markup_stays_text_and_nothing_is_loaded(open_trace):
    text = f"<!--<script></script>{MARKUP_AND_CONTROL_TEXT}"
    diff = {"type": "diff", "path": text, "newText": text}
    transcript = [
        build_prompt(0, 1, text, session=text),
        build_chunk(0, text + "\ud800"),
        build_update(0, "tool_call", title=text, status=text, content=[diff], rawInput={text: 1}),
        build_call(CLIENT, 0, 2**64 + 1, text),
        Entry(AGENT, Stderr(text)),
    ]
    finding = Finding("prompt.text", AGENT, text, text, (3,))
    page = open_trace(Trace(text, transcript, [finding], text), width=380)
    for key in "123":
        page.press_keys(f"n{key}")
        visible = page.evaluate_script("document.body.innerText")
        assert "<img src=x onerror=alert(1)>" in visible
        assert "\\u202e" in visible
        assert "\u202e" not in visible
        assert page.evaluate_script("document.querySelectorAll('img, script').length") == 2
        assert page.evaluate_script("document.documentElement.scrollWidth") <= 380
    assert str(2**64 + 1) in page.get_visible_texts("#inspector pre")[0]
    assert page.evaluate_script("performance.getEntriesByType('resource').length") == 0
    assert page.read_console_errors() == []


def test_100_000_messages_keep_the_dom_small(open_trace):
    transcript = [
        build_chunk(0, f"word {index}.", messageId=str(index // 4)) for index in range(100_000)
    ]
    page = open_trace(Trace("large", transcript))
    for keys, selection in [(END, "#99997"), ("2" + END, "#100000")]:
        page.press_keys(keys)
        assert get_selection(page).startswith(f"{selection} ")
        assert page.evaluate_script("document.querySelectorAll('*').length") < 2000
    assert page.get_visible_texts(".row .position")[-1] == "100000"
    page.press_keys("/d 54321.")
    assert page.get_visible_texts(".row .position") == ["54322"]


def test_an_empty_trace_opens(open_trace):
    page = open_trace(Trace("empty", []))
    page.press_keys("j2jnp34")
    assert page.get_visible_texts("#inspector") == ["The trace is empty."]
    assert page.read_console_errors() == []
