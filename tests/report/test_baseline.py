"""`--baseline` and `--update-baseline`."""

import json
import shutil
from pathlib import Path

import click
import pytest

from acp_conformance.peer.results import SkipReason
from acp_conformance.report.baseline_file import read_baseline
from tests.report.builders import build_case, build_violation, publish_results

# Users have such files in their repositories: never edit it, and never stop reading it.
VERSION_1_SAMPLE = Path(__file__).parent / "baselines" / "version-1.json"
VERSION_2_SAMPLE = VERSION_1_SAMPLE.with_name("version-2.json")
UPDATE = ("--baseline", "known.json", "--update-baseline")
UNTESTED = SkipReason(True, "needs a scripted model", "try --mock-model")
KNOWN = build_violation("cancel.stop-reason")


@pytest.fixture
def file():
    return Path(shutil.copy(VERSION_1_SAMPLE, "known.json"))


def read_section(file, protocol_version="1"):
    return json.loads(Path(file).read_text())["protocol_versions"][protocol_version]


def read_known_entries(file):
    return {entry.pop("rule"): entry for entry in read_section(file)["known"]}


@pytest.mark.parametrize(
    ("violations", "code"),
    [
        ([KNOWN], 0),
        ([KNOWN, build_violation("path.absolute", method="anywhere")], 0),
        ([KNOWN, build_violation("prompt.text")], 1),
        ([KNOWN, build_violation("cancel.stop-reason", method="session/close")], 1),
    ],
)
def test_version_1_accepts_what_it_lists_and_nothing_else(violations, code):
    assert publish_results([build_case(*violations)], "--baseline", VERSION_1_SAMPLE) == code


def test_a_known_failure_is_shown_and_never_counts_as_passed(capsys):
    publish_results([build_case(KNOWN)], "--baseline", VERSION_1_SAMPLE)
    out = capsys.readouterr().out
    assert "KNOWN cancel.stop-reason" in out
    assert "1 failed (1 known), 1 passed" in out


def test_only_exercised_rules_are_reported_as_fixed(capsys):
    assert (
        publish_results([build_case(exercised=["path.absolute"])], "--baseline", VERSION_1_SAMPLE)
        == 0
    )
    fixed = [line for line in capsys.readouterr().out.splitlines() if "FIXED" in line]
    assert fixed == ["FIXED path.absolute"]


def test_partial_run_reports_nothing_as_fixed(capsys):
    publish_results(
        [build_case(exercised=["path.absolute"])], "--baseline", VERSION_1_SAMPLE, "--case", "one"
    )
    assert "FIXED" not in capsys.readouterr().out


def test_a_written_baseline_accepts_the_same_run():
    results = [build_case(KNOWN, build_violation("mcp.http"))]
    assert publish_results(results, "--baseline", "new/known.json", "--update-baseline") == 0
    assert publish_results(results, "--baseline", "new/known.json") == 0
    assert publish_results(results, "--baseline", "new/known.json", "--strict") == 1


def test_an_update_adds_and_removes_and_keeps_notes(file):
    moved = build_violation("cancel.stop-reason", method="session/close")
    results = [
        build_case(KNOWN, moved, build_violation("prompt.text"), exercised=["path.absolute"])
    ]
    assert publish_results(results, "--baseline", file, "--update-baseline") == 0
    assert read_known_entries(file) == {
        "cancel.stop-reason": {
            "in": ["session/close response", "session/prompt response"],
            "note": "Waits for the next SDK release.",
        },
        "prompt.text": {"in": ["session/prompt response"], "cases": ["turns.cancel"]},
    }


def test_a_note_survives_when_the_failure_moves(file):
    moved = build_violation("cancel.stop-reason", method="session/close")
    publish_results([build_case(moved, observed_labels={"session/prompt response"})], *UPDATE)
    assert read_known_entries(file)["cancel.stop-reason"] == {
        "in": ["session/close response"],
        "cases": ["turns.cancel"],
        "note": "Waits for the next SDK release.",
    }


@pytest.mark.parametrize(
    ("result", "argv", "code"),
    [
        (build_case(), [], 0),
        (build_case(exercised=["session.new", "path.absolute"]), ["--rule", "session.new"], 0),
        (build_case(build_violation("prompt.text"), fatal_error="no response"), [], 1),
        (build_case(exercised=["path.absolute"], fatal_error="no response"), [], 2),
        (build_case(exercised=["path.absolute"], crash="Traceback"), [], 2),
    ],
)
def test_update_keeps_entries_of_unchecked_rules(file, result, argv, code):
    assert publish_results([result], *UPDATE, *argv) == code
    (section,) = read_baseline(file, "agent").protocol_versions.values()
    assert section.known == read_baseline(VERSION_1_SAMPLE, "agent").protocol_versions[1].known


def test_bom_crlf_and_letter_case_are_accepted(file):
    text = (
        VERSION_1_SAMPLE.read_text()
        .replace("\n", "\r\n")
        .replace("path.absolute", " Path.Absolute")
    )
    file.write_bytes(text.replace('"agent"', '"Agent"').encode("utf-8-sig"))
    assert read_baseline(file, "agent") == read_baseline(VERSION_1_SAMPLE, "agent")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b" " * (2 << 20), "larger than the limit of 1 MiB"),
        (VERSION_1_SAMPLE.read_text().encode("utf-16"), "is not UTF-8"),
        (b"[]", "is not a baseline"),
        (b'{"version": 3}', "version 3; upgrade"),
        (VERSION_2_SAMPLE.read_bytes().replace(b"session.new", b"sesion.new"), "Did you mean"),
        (VERSION_2_SAMPLE.read_bytes().replace(b'"check"', b'"chek"'), "passed.chek"),
        (b'{"version": 1, "rules": [], "exit_code": 0}', "it is a --json report"),
        (
            VERSION_1_SAMPLE.read_bytes().replace(b'"agent"', b'"client"'),
            "baseline of the client side",
        ),
        (
            VERSION_1_SAMPLE.read_bytes().replace(b"absolute", b"absolut"),
            "Did you mean path.absolute",
        ),
        (VERSION_1_SAMPLE.read_bytes().replace(b'"in"', b'"on"'), "known.0.on: Extra inputs"),
        (VERSION_1_SAMPLE.read_bytes().replace(b'"note"', b'"rule"'), "the key 'rule' twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_never_overwritten(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(click.UsageError, match=f"known.json.*{cause}"):
        publish_results(
            [build_case()], "--baseline", file, *(["--update-baseline"] if content else [])
        )
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["--baseline", "missing.json"], "does not exist; --update-baseline writes it"),
        (["--update-baseline"], "needs --baseline"),
        (["--update-baseline", "--baseline", "b", "--case", "x"], "drop --case"),
        (["--baseline", "known.json", "--json", "./known.json"], "both name"),
    ],
)
def test_conflicting_options_are_rejected(file, argv, cause):
    with pytest.raises(click.UsageError, match=cause):
        publish_results([build_case()], *argv)


def test_incomplete_run_says_that_it_left_the_baseline_unchanged(file, capsys):
    assert publish_results([build_case(fatal_error="no response")], *UPDATE) == 2
    assert "The baseline is unchanged" in capsys.readouterr().out
    assert file.read_bytes() == VERSION_1_SAMPLE.read_bytes()


def test_version_2_accepts_its_failures_and_requires_its_passes():
    assert publish_results([build_case(KNOWN)], "--baseline", VERSION_2_SAMPLE) == 0
    without_session = build_case(KNOWN, exercised=["init.response"])
    assert publish_results([without_session], "--baseline", VERSION_2_SAMPLE) == 1


@pytest.mark.parametrize(
    ("argv", "tool", "exit_code"),
    [
        ([], "check", 1),
        (["--rule", "session"], "check", 0),
        (["--case", "a"], "check", 0),
        ([], "fuzz", 0),
    ],
)
def test_rule_that_is_no_longer_exercised_fails_a_comparable_run(argv, tool, exit_code):
    publish_results([build_case(exercised=["session.new", "list.succeeds"])], *UPDATE)
    assert publish_results([build_case()], *UPDATE[:2], *argv, tool=tool) == exit_code


def test_every_format_reports_a_rule_that_is_no_longer_exercised(capsys):
    publish_results([build_case(exercised=["session.new", "list.succeeds"])], *UPDATE)
    formats = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--github"]
    publish_results([build_case(unexercised={"list.succeeds": UNTESTED})], *UPDATE[:2], *formats)
    output = capsys.readouterr().out
    assert "FAIL list.succeeds is no longer exercised" in output
    assert "::error title=No longer exercised%3A list.succeeds::It passed" in output
    assert json.loads(Path("r.json").read_text())["no_longer_exercised"] == ["list.succeeds"]
    assert '<failure message="It passed in the baseline' in Path("r.xml").read_text()
    assert "needs a scripted model; try --mock-model. If" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("skip", "exit_code", "passed"),
    [
        (UNTESTED, 1, ["list.succeeds", "session.new"]),
        (SkipReason(False, "not advertised"), 0, ["session.new"]),
    ],
)
def test_update_drops_a_pass_only_if_the_capability_was_removed(skip, exit_code, passed):
    publish_results([build_case(exercised=["session.new", "list.succeeds"])], *UPDATE)
    assert publish_results([build_case(unexercised={"list.succeeds": skip})], *UPDATE) == exit_code
    assert read_section("known.json")["passed"] == {"check": passed}


@pytest.mark.parametrize(
    ("label", "observed", "tool", "is_kept"),
    [
        ("session/update plan", {"session/update plan"}, "check", False),
        ("session/update plan", {"session/new response"}, "check", True),
        ("stray line", set(), "check", False),
        ("stray line", set(), "fuzz", True),
        (None, set(), "fuzz", True),
        ("crlf", {"crlf"}, "fuzz", False),
        ("crlf", {"session/new"}, "check", True),
    ],
)
def test_update_keeps_an_entry_whose_message_did_not_occur(label, observed, tool, is_kept):
    entry = {"rule": "schema.valid", "in": label and [label], "note": "Mine."}
    Path("known.json").write_text(json.dumps({"version": 1, "side": "agent", "known": [entry]}))
    result = build_case(exercised=["schema.valid"], observed_labels=observed)
    assert publish_results([result], *UPDATE, tool=tool) == 0
    assert ("Mine." in Path("known.json").read_text()) == is_kept


@pytest.mark.parametrize(("skipped_case", "is_kept"), [("turns.cancel", True), ("other", False)])
def test_update_keeps_an_entry_whose_case_was_skipped(skipped_case, is_kept):
    violation = build_violation("prompt.text")
    publish_results([build_case(violation)], *UPDATE)
    labels = {"session/prompt response"}
    passing = build_case(
        name="third", exercised=["session.new", "prompt.text"], observed_labels=labels
    )
    skipped = build_case(name=skipped_case, unexercised={"prompt.text": UNTESTED})
    publish_results([passing, skipped], *UPDATE)
    assert bool(read_section("known.json")["known"]) == is_kept


def test_update_keeps_the_sections_of_other_protocol_versions_and_tools():
    shutil.copy(VERSION_2_SAMPLE, "known.json")
    publish_results([build_case(exercised=["rpc.id-echo"])], *UPDATE, tool="fuzz")
    assert read_section("known.json", "2") == read_section(VERSION_2_SAMPLE, "2")
    assert read_section("known.json")["passed"] == {
        "check": ["session.new"],
        "fuzz": ["rpc.id-echo"],
    }


def test_entry_of_another_protocol_version_accepts_nothing():
    result = build_case(build_violation("prompt.text"))
    assert publish_results([result], "--baseline", VERSION_2_SAMPLE) == 1
