"""Failure classes, notices, waits and probes."""

from email.utils import formatdate

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.backends.interface import Failure
from acp_harness.loop.policy import backoff
from acp_harness.loop.policy.failures import FailureClassifier, Lexicon
from acp_harness.settings.loop import BILLING_TERMS, RATE_LIMIT_TERMS
from conformance.loop.fake_backend import (
    MARKER,
    build_verdict_block,
    end_turn,
    fail_turn,
    fail_with_rate_limit,
    finish,
    send_text,
    send_tool_call,
    send_update,
    send_verdict,
    tick_items,
    wait_for_cancel,
)
from conformance.loop.workspace_fixture import LoopWorkspace

covers = pytest.mark.covers
classify_failure = FailureClassifier(BILLING_TERMS, RATE_LIMIT_TERMS).classify_failure

# In priority order: a failure that matches several classes gets the first.
FAILURE_PATTERNS = {
    ("F-3", "auth"): {
        "code": [-32000],
        "text": ["Please sign in to continue", "[unauthenticated]", "[permission_denied]"],
        "exceptions": ["AuthenticationError", "PermissionDeniedError"],
    },
    ("F-4", "billing"): {
        "code": ["USAGE_LIMIT_EXCEEDED", "SDK_ERROR_CODE_PLAN_REQUIRED"],
        "text": ["Upgrade your plan to continue", "Add a payment method to continue", "No credits"],
        "http_status": [402],
    },
    ("F-5", "window"): {
        "code": ["expired"],
        "text": ["[resource_exhausted]", "Try again in 5 minutes"],
        "exceptions": ["RateLimitError"],
        "http_status": [429],
    },
    ("F-6", "busy"): {"text": ["agent_busy"], "exceptions": ["AgentBusyError"]},
    ("F-7", "config"): {
        "code": [-32600, -32601, -32602],
        "text": ["Check your settings to continue", "NonRetriableError", "ActionRequiredError"],
        "exceptions": ["ConfigurationError", "BadRequestError", "NotFoundError"],
    },
    ("F-8", "transient"): {
        "text": ["RetriableError"],
        "exceptions": ["NetworkError", "APITimeoutError", "InternalServerError"],
        "http_status": [500, 503],
    },
    ("F-8", "unknown"): {"text": ["Odd."], "code": [-32603, "error"], "http_status": [200, 499]},
}


@pytest.mark.parametrize(
    "key", [pytest.param(key, marks=covers(key[0]), id=key[1]) for key in FAILURE_PATTERNS]
)
@settings(max_examples=20)
@given(data=st.data())
def test_pattern_takes_priority_over_later_classes(key, data):
    weaker = list(FAILURE_PATTERNS.values())[list(FAILURE_PATTERNS).index(key) :]
    noise = data.draw(st.sampled_from([text for patterns in weaker for text in patterns["text"]]))
    for field, values in FAILURE_PATTERNS[key].items():
        for value in values:
            pattern = {"text": f"Error: {value} here", "exceptions": ("Sub", value)}.get(
                field, value
            )
            failure = {"text": "Oh."} | {field: pattern}
            assert classify_failure(Failure(**failure)) == key[1]
            assert (
                classify_failure(Failure(**failure | {"text": f"{failure['text']} {noise}"}))
                == key[1]
            )


@covers("F-9", "F-10", "F-11", "X-15")
@given(
    separator=st.sampled_from("_ -"),
    change_format=st.sampled_from([str, str.upper, str.title]),
    before=st.sampled_from(["", "Oh: ", "x_", "(", "x-"]),
    after=st.sampled_from(["", "s", "9", "."]),
)
def test_term_matches_any_case_at_word_start(separator, change_format, before, after):
    for terms in (BILLING_TERMS, RATE_LIMIT_TERMS):
        for term in terms:
            text = change_format(term.replace("_", separator)) + after
            assert (
                classify_failure(Failure(before + text))
                == ("billing", "window")[terms != BILLING_TERMS]
            )
    for letter in "kÉ7":
        assert not Lexicon([change_format("top up")]).matches_text(
            f"des{letter}top{separator}update"
        )
    assert not Lexicon([]).matches_text(before + after)


@covers("F-1", "F-2")
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ([send_text("I fixed billing and the rate limited path.")], "max_turns"),
        ([send_text("Done so far."), send_text("\n\nError: [unauthenticated] No.")], "auth"),
        (
            [send_tool_call(), send_text("\n\nUpgrade your plan to continue"), send_text("")],
            "billing",
        ),
        ([send_text("\n\nCheck your settings to continue")], "config"),
        ([send_text("\n\nYou have hit your usage limit.")], "billing"),
        ([send_text("\n\nError: [unauthenticated] is what it said"), send_text(".")], "max_turns"),
        ([send_text("Error: [unauthenticated] No.")], "max_turns"),
        ([send_text("First."), send_text("\n\nBilling is next.")], "max_turns"),
        ([send_tool_call(), send_text("\n\nBilling is next.")], "max_turns"),
        ([send_text(f"\n\nBilling is next.\n{build_verdict_block()}")], "max_turns"),
        ([send_text(f"\n\nBilling is done.\n{MARKER}")], "max_turns"),
        ([send_text("\n\nA paragraph.")], "max_turns"),
    ],
)
@settings(max_examples=2)
@given(lead=st.sampled_from([[], [send_text(" ")]]))
def test_only_a_notice_is_a_failure(script, reason, lead):
    with LoopWorkspace() as workspace:
        assert workspace.run_plan([*lead, *script], flags="--max-turns 1").reason == reason
        assert len(workspace.agent.sent) == 1


@covers("F-4", "X-11")
def test_billing_is_never_waited_on(workspace, snapshot):
    failure = fail_turn("Usage limit; try again in 5 s", retry_after="5s", http_status=429)
    assert workspace.summarize_run(workspace.run_plan(failure)) == snapshot
    assert workspace.agent.closed_at == 0


@covers("W-1", "X-16")
@given(st.floats(-1e6, 1e6), st.sampled_from([float, str, "{}s".format, " {} ".format]))
def test_retry_after_in_seconds(seconds, change_format):
    assert backoff.parse_retry_after(change_format(seconds), 0) == max(seconds, 0)


@covers("W-1")
@given(st.integers(-(10**6), 10**6), st.booleans())
def test_retry_after_as_a_date(ahead, gmt):
    now = 1_800_000_000
    assert backoff.parse_retry_after(formatdate(now + ahead, usegmt=gmt), now) == max(ahead, 0)


@covers("W-1")
@given(
    st.sampled_from([None, "", " ", "s", "nan", "inf", "-inf", "1e99", "soon", True, [5], 10**400])
)
@example("Mon, 01 Jan 99999999999999999999 00:00:00 GMT")
def test_invalid_retry_after_is_ignored(value):
    assert backoff.parse_retry_after(value, 0) is None


@covers("W-2", "F-5", "X-16", "X-18")
@settings(max_examples=6)
@given(st.none() | st.integers(0, 400))
@example(286)
@example(30)
def test_a_probe_is_the_same_prompt_after_the_sleep(retry_after_seconds):
    with LoopWorkspace() as workspace:
        result = workspace.run_plan(
            fail_with_rate_limit(retry_after_seconds and f"{retry_after_seconds}s"),
            finish,
            flags="--max-turns 1",
        )
        assert workspace.agent.prompt_intervals == [
            300 if retry_after_seconds is None else min(retry_after_seconds + 15, 300)
        ]
        assert (
            len({sent.prompt for sent in workspace.agent.sent}) == len(workspace.agent.opened) == 1
        )
        assert (result.code, workspace.meta["turns_spent"]) == (0, 1)


@covers("W-2", "W-3", "S-2", "E-4", "X-18")
@pytest.mark.parametrize("max_wait", [0, 20, 50])
def test_last_probe_is_sent_at_max_wait(workspace, snapshot, max_wait):
    assert (
        workspace.summarize_run(
            workspace.run_plan(fail_with_rate_limit(5), flags=f"--max-wait {max_wait}")
        )
        == snapshot
    )


@covers("W-3")
def test_max_wait_applies_per_turn(workspace, snapshot):
    limited = fail_with_rate_limit(5)
    scripts = [
        [wait_for_cancel(99), limited],
        send_text("One."),
        limited,
        fail_turn("RetriableError"),
        limited,
    ]
    assert workspace.summarize_run(workspace.run_plan(*scripts, flags="--max-wait 30")) == snapshot


@covers("W-4", "F-6", "F-8", "X-17")
@pytest.mark.parametrize(("text", "resends"), [("agent_busy", 8), ("RetriableError", 8), ("?", 2)])
@settings(max_examples=3)
@given(jitter=st.integers(0, 99).map(lambda hundredths: hundredths / 100))
@example(jitter=0.25)
def test_resends_back_off_up_to_limit(text, resends, jitter):
    with LoopWorkspace() as workspace:
        workspace.jitter = jitter
        assert (
            workspace.run_plan(fail_turn(text), send_text("Fine."), fail_turn(text)).reason
            == "agent_error"
        )
        backoff = [pytest.approx(base + jitter) for base in (1, 2, 4, 8, 8, 8, 8, 8)]
        assert workspace.agent.prompt_intervals == [backoff[0], 0, *backoff[:resends]]
        assert (
            workspace.meta["turns_spent"],
            workspace.read_audit_records("failure")[-1]["text"],
        ) == (2, text)


@covers("R-6", "F-8")
@pytest.mark.parametrize(
    "last",
    [
        end_turn("refusal"),
        end_turn("cancelled"),
        end_turn(None),
        fail_turn("The agent exited.", gone=True),
    ],
    ids=["refusal", "cancelled", "no stop reason", "gone"],
)
def test_refusal_cancel_and_agent_exit_end_run(workspace, snapshot, last):
    assert workspace.summarize_run(workspace.run_plan([*finish, last])) == snapshot


@covers("W-5")
def test_pauses_double_while_the_agent_only_waits(workspace, snapshot):
    waiting = send_verdict(remaining_work=["Wait for CI", "the build is in-progress"])
    scripts = [*[waiting] * 5, [tick_items(), send_text("One.")], waiting]
    assert workspace.summarize_run(workspace.run_plan(*scripts, flags="--max-turns 8")) == snapshot


@covers("W-5")
@given(
    st.lists(
        st.sampled_from(
            [(f"CI: {word}.", True) for word in ("wait", "WAITING", "Pending", "poll", "sleep")]
            + [(text, True) for text in ("in progress", "In-Progress", "it is still running")]
            + [(text, False) for text in ("await it", "polling", "asleep", "write the docs", "")]
        ),
        max_size=3,
    )
)
def test_every_entry_must_be_a_wait(entries):
    expected = bool(entries) and all(is_wait for _, is_wait in entries)
    assert backoff.is_only_waiting([text for text, _ in entries]) == expected


CLAUDE_ERROR = "API Error: Request rejected (429) · Hold on"
CODEX_STATUS = {"codex": {"threadStatus": {"type": "systemError"}}}
RATE_LIMIT_SCRIPTS = {
    "claude": [send_text(CLAUDE_ERROR), fail_turn(f"Internal error: {CLAUDE_ERROR}", code=-32603)],
    "codex": [send_text("exceeded retry limit, last status: 429 Too Many Requests\n\n")],
    "codex status": [send_update("session_info_update", _meta=CODEX_STATUS), send_text("HTTP 429")],
    "codex error": [
        send_text("exceeded retry limit, last status: 429"),
        fail_turn("Internal error\nCodex turn failed.", code=-32603),
    ],
    "code": [fail_turn("Hold on", code=429)],
    "provider text": [fail_turn("Internal error: Rate limit reached for gpt\nAPIError")],
    "error kind": [fail_turn("Internal error\nrate_limit")],
    "exhausted": [fail_turn("Resource has been exhausted")],
}


@covers("F-12")
@pytest.mark.parametrize("script", RATE_LIMIT_SCRIPTS.values(), ids=RATE_LIMIT_SCRIPTS)
@settings(max_examples=2)
@given(cap=st.sampled_from(["", "--max-dollars 5"]))
def test_agent_rate_limit_formats_are_waited_on(script, cap):
    with LoopWorkspace() as workspace:
        assert workspace.run_plan(script, finish, flags=cap).code == 0
        assert workspace.agent.prompt_intervals == [300]


@covers("F-12")
@given(st.sampled_from(["at main.js:429:7", "port 14290", "status 4290", "moderate limit"]))
def test_unrelated_429_is_not_a_rate_limit(text):
    assert classify_failure(Failure(text)) == "unknown"
