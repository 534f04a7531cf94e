"""The HTML report, in a real browser."""

from pathlib import Path

import pytest

from acp_conformance.peer.results import SkipReason
from acp_conformance.run.selection import get_rule_ids
from acp_harness.rules import RULES
from tests.report.browser import ENTER, ESCAPE, browser
from tests.report.builders import (
    MARKUP_AND_CONTROL_TEXT,
    build_case,
    build_violation,
    publish_results,
)

__all__ = ["browser"]


@pytest.fixture
def open_report(browser):
    def open_report(*results, **window):
        publish_results(results, "--html", "report.html")
        browser.open_page(Path("report.html"), **window)
        return browser

    return open_report


def test_the_matrix_has_every_rule_and_leads_to_the_failure(open_report):
    page = open_report(build_case(build_violation("cancel.stop-reason"), subject="mine 1.0"))
    assert page.get_visible_texts("h1, #outcome") == ["mine 1.0", "Failed"]
    v1_rules = [rule for rule in get_rule_ids("agent") if 1 in RULES[rule].versions]
    assert page.get_visible_texts(".matrix .chip") == v1_rules
    assert page.get_visible_texts(".matrix .passed") == ["session.new"]
    page.click_element(".matrix .failed")
    assert page.get_visible_texts(":target .got") == ["stopReason end_turn"]


def test_the_sequence_shows_senders_and_opens_a_message(open_report):
    page = open_report(build_case(build_violation("cancel.stop-reason")))
    assert page.get_visible_texts(".from-client summary code")[1] == "session/cancel"
    assert page.get_visible_texts(".from-agent.culprit summary code")[0].startswith("result #2")
    assert page.get_visible_texts(".sequence pre") == []
    page.click_element(".culprit summary")
    assert '"said": "stopReason end_turn"' in page.get_visible_texts(".sequence pre")[0]


def test_each_failure_opens_its_whole_trace_at_the_offending_entry(open_report):
    first = build_violation("cancel.stop-reason")
    second = build_violation("prompt.text", method="_other", entries=(1,))
    page = open_report(build_case(first, second._replace(related=(first.transcript[:1],))))
    page.click_element("[id='finding-cancel.stop-reason'] .open-trace")
    assert page.get_visible_texts(".row .label")[3] == "_noise"  # The excerpt omits it.
    assert page.get_visible_texts("#inspector h3") == ["#5 session/prompt"]
    assert page.get_visible_texts("#inspector .got") == ["stopReason end_turn"]
    page.press_keys(ESCAPE)
    assert page.get_visible_texts("#viewer") == []
    page.press_keys(ENTER)  # The focus has returned to the button.
    page.click_element("#close-viewer")
    page.click_element("[id='finding-prompt.text'] .open-trace")
    assert page.get_visible_texts("#inspector h3") == ["#2 _other"]
    page.click_element("#process option")
    assert page.get_visible_texts(".row .label") == ["initialize"]
    assert page.read_console_errors() == []


def test_a_verdict_can_be_hidden(open_report):
    page = open_report(build_case(build_violation("cancel.stop-reason")))
    page.click_element(".show-not-tested")
    page.click_element(".show-not-observable")
    assert page.get_visible_texts(".matrix .chip") == ["session.new", "cancel.stop-reason"]


def test_markup_is_escaped_and_nothing_is_loaded(open_report):
    violation = build_violation(
        "prompt.text",
        MARKUP_AND_CONTROL_TEXT,
        method=MARKUP_AND_CONTROL_TEXT,
        expected=MARKUP_AND_CONTROL_TEXT,
    )
    skipped = {
        "list.succeeds": SkipReason(True, f'" onmouseover="alert(1)" {MARKUP_AND_CONTROL_TEXT}')
    }
    page = open_report(
        build_case(violation, subject=MARKUP_AND_CONTROL_TEXT, unexercised=skipped),
        build_case(crash=MARKUP_AND_CONTROL_TEXT),
    )
    assert page.get_visible_texts(".got")[0].startswith(
        "</pre></code><img src=x onerror=alert(1)><script>"
    )
    assert page.evaluate_script("document.querySelectorAll('img, [onmouseover]').length") == 0
    assert page.evaluate_script("[...document.scripts].map(e => e.type)") == [
        "application/json",
        "module",
    ]
    assert page.evaluate_script("performance.getEntriesByType('resource').length") == 0
    assert page.get_visible_texts("#outcome") == ["No verdict"]


@pytest.mark.parametrize("width", [380, 1280])
def test_a_long_word_does_not_widen_the_page(open_report, width):
    page = open_report(
        build_case(build_violation("prompt.text", "x" * 5000), subject="y" * 500), width=width
    )
    assert page.evaluate_script("document.documentElement.scrollWidth") <= width
