"""The checker: arbitrary input, bounded memory, and the cache for repeated chunks."""

import copy
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.protocol import V1, V2
from acp_harness.rules import RULES, Checker, Finding, bounded_dict, check
from acp_harness.rules.dispatch import CHECKS
from acp_harness.wire.transcript import AGENT, CLIENT, Entry, Junk, Stderr
from tests.rules.test_legal import LEGAL
from tests.rules.transcript_builder import TranscriptBuilder, build_text_block
from tests.rules.violations.all_cases import BUILDERS, VERSIONED_VIOLATIONS

SAMPLES = [
    violation.build_transcript(BUILDERS[version](), violate).entries
    for version, violation in VERSIONED_VIOLATIONS
    if version == violation.versions[0]
    for violate in (False, True)
]
SAMPLES += [
    builder(TranscriptBuilder()).entries for name, builder in LEGAL.items() if name != "json-form"
]
EDGE_VALUES = [None, True, -1, 0.5, 2**70, "", "s", "\ud800", [], [None], [[]], {}, {"type": []}]
INVALID_IMAGE = {"type": "image", "mimeType": "image/png", "data": "!"}
JSON = st.recursive(
    st.sampled_from(EDGE_VALUES) | st.text(max_size=5) | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


def iterate_members(value):
    """Every (container, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iterate_members(value[key])


def assert_well_formed(entries):
    for finding in check(entries).findings:
        assert finding.side in RULES[finding.rule].sides
        assert all(0 <= index < len(entries) for index in finding.entries)
        assert "\n" not in str(finding)


@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), st.lists(JSON, max_size=4), st.randoms(use_true_random=True))
def test_survives_mutated_reordered_and_misdirected_messages(sample, replacements, random):
    entries = copy.deepcopy(sample)
    for value in replacements:
        container, key = random.choice(
            [slot for entry in entries for slot in iterate_members(entry.message)]
        )
        container[key] = copy.deepcopy(value)
    moved = entries.pop(random.randrange(len(entries)))
    moved = moved._replace(sender=random.choice([CLIENT, AGENT]))
    entries.insert(random.randrange(len(entries) + 1), moved)

    assert_well_formed(entries + random.choice(SAMPLES))


def test_survives_a_wrong_type_in_every_field():
    seen = set()
    for sample in SAMPLES:
        entries = copy.deepcopy(sample)
        for entry in entries:
            for container, key in list(iterate_members(entry.message)):
                if (shape := (key, repr(container)[:60])) in seen or key == "id":
                    continue
                seen.add(shape)
                original = container[key]
                for container[key] in (None, 0.5, "\ud800", [[]], {"type": []}):
                    assert_well_formed(entries)
                container[key] = original


@given(st.lists(st.binary(max_size=20) | st.sampled_from([b"{", b"}", b"[{" * 9999]), max_size=5))
def test_survives_any_bytes(lines):
    assert_well_formed([Entry(AGENT, Junk(line, "not-json")) for line in lines])


def create_fed_checker(builder):
    checker = Checker()
    for entry in builder.entries:
        checker.feed(entry)
    return checker


def test_memory_is_bounded_and_eviction_causes_no_finding(monkeypatch):
    monkeypatch.setattr(bounded_dict, "MAX_ENTRIES", 50)
    checker = create_fed_checker(TranscriptBuilder().start_turn().send_tool_call("first"))

    def measure_memory_after(numbers):
        for number in numbers:
            builder = (
                TranscriptBuilder()
                .send_chunk(messageId=f"m{number}")
                .send_tool_call(f"t{number}")
                .send_chunk(content=number)
            )
            for entry in builder.add_lines(AGENT, b"log %d" % number).entries:
                checker.feed(entry)
        return tracemalloc.get_traced_memory()[0]

    measure_memory_after(range(1))
    tracemalloc.start()
    try:
        early, late = measure_memory_after(range(200)), measure_memory_after(range(200, 900))
    finally:
        tracemalloc.stop()
    checker.feed(TranscriptBuilder().send_tool_update("first").entries[0])

    assert late - early < 30_000
    assert sorted(finding.rule for finding in checker.findings) == (
        ["schema.valid"] * 10 + ["stdio.stdout-clean"] * 10
    )


def test_skipping_chunks_equals_feeding_them():
    builder = (
        TranscriptBuilder()
        .start_turn()
        .send_cancel()
        .end_turn("cancelled")
        .send_chunk(messageId="m")
    )
    skipping = create_fed_checker(builder)
    assert skipping.skip_repeated_chunks(3)
    for text in "abc":
        builder.send_chunk(text=text, messageId="m")
    skipping.feed(builder.send_chunk(content=5).entries[-1])

    assert skipping.findings == builder.run_checker().findings
    assert skipping.findings[-1].entries == (len(builder.entries) - 1,)


@pytest.mark.parametrize(
    "last",
    [
        lambda t: t.send_tool_call(),
        lambda t: t.send_chunk(text=5),
        lambda t: t.send_chunk(content=build_text_block() | {"annotations": {"priority": 1}}),
        lambda t: t.add_event(AGENT, Stderr("log")),
        lambda t: t.add_event(CLIENT, t.entries[-1].message),
    ],
)
def test_chunks_are_skipped_only_after_a_plain_text_chunk(last):
    assert not create_fed_checker(
        last(TranscriptBuilder().start_turn().send_chunk())
    ).skip_repeated_chunks(1)


def test_chunk_that_differs_in_more_than_text_is_checked():
    (finding,) = (
        TranscriptBuilder().start_turn().send_chunk().send_chunk(messageId=5).run_checker().findings
    )

    assert (finding.rule, finding.entries) == ("schema.valid", (6,))
    assert "SessionNotification.update.messageId" in finding.expected


def test_finding_lists_evidence_in_order_and_the_offending_entry_last():
    (finding,) = (
        TranscriptBuilder()
        .start_turn()
        .request_permission()
        .send_cancel()
        .select_option(None)
        .end_turn()
        .run_checker()
        .findings
    )

    assert finding.entries == (4, 5, 6, 7, 8)
    assert str(finding) == (
        'cancel.stop-reason (agent, MUST): expected stopReason "cancelled", '
        'got the result {"stopReason": "end_turn"}'
    )


def test_finding_takes_the_level_of_its_rule():
    assert Finding("init.info", AGENT, "a", "b").level == "SHOULD"


def test_update_after_a_valid_one_is_fully_checked():
    builder = (
        TranscriptBuilder()
        .start_turn()
        .send_chunk()
        .send_tool_call()
        .edit_last_message(jsonrpc="1")
        .send_tool_call("u", extra=1)
        .send_tool_call("v")
        .edit_last_message(id=1)
    )

    found = [finding.rule for finding in builder.run_checker().findings]
    assert found == ["rpc.envelope", "ext.no-root-fields", "rpc.method-kind"]


def test_pending_requests_exclude_invalid_ones():
    builder = TranscriptBuilder().start_turn().send_new_session(cwd="relative")

    pending = builder.run_checker().get_pending_requests(CLIENT)
    assert [(call.method, call.index) for call in pending] == [("session/prompt", 4)]


def test_turn_tracker_determines_the_end_of_a_turn(monkeypatch):
    """With v2's tracker the turn outlasts the prompt response, and ends at an update."""
    monkeypatch.setattr(V1, "create_turn_tracker", V2.create_turn_tracker)
    builder = TranscriptBuilder().start_turn().send_result(messageId="m").send_chunk()
    checker = create_fed_checker(builder)
    session = checker._conn.sessions["s"]
    assert len(session.turns) == 1

    checker.feed(builder.send_update("state_update", state="idle").entries[-1])
    assert session.turns == []


def test_checks_for_outside_a_turn_have_no_effect_in_a_turn(monkeypatch):
    def summarize_samples():
        return [(checker.findings, checker.exercised) for checker in map(check, SAMPLES)]

    expected = summarize_samples()
    for checks in CHECKS.values():
        monkeypatch.setattr(checks, "update_in_turn", checks.update)
    assert summarize_samples() == expected


@pytest.mark.parametrize(
    ("blocks", "expected_rules"),
    [
        ([build_text_block()], []),
        ([INVALID_IMAGE], ["content.base64"]),
        ([build_text_block(), INVALID_IMAGE], ["content.base64"]),
    ],
)
def test_only_plain_text_is_exempt_from_tool_content_checks(blocks, expected_rules):
    content = [{"type": "content", "content": block} for block in blocks]
    builder = TranscriptBuilder().start_turn().send_tool_call(kind="read")

    findings = builder.send_tool_call("u", kind="read", content=content).run_checker().findings
    assert [finding.rule for finding in findings] == expected_rules


def test_meta_of_update_params_is_checked():
    builder = TranscriptBuilder().start_turn().send_chunk()
    builder.entries[-1].message["params"]["_meta"] = {"traceparent": "invalid"}

    assert [finding.rule for finding in builder.run_checker().findings] == ["ext.trace-keys"]
