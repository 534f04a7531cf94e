"""What each format says, and that a subject's text stays text and holds no secret in any."""

import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

from acp_conformance.peer.results import SkipReason
from acp_conformance.report.html import render_html
from acp_conformance.report.junit import render_junit
from acp_conformance.report.model import Report
from acp_conformance.report.progress import Progress
from acp_harness.cassette.format import load
from acp_harness.rules import RULES, SPEC_REVISION
from acp_harness.wire.transcript import Entry, Stderr
from tests.report.builders import (
    MARKUP_AND_CONTROL_TEXT,
    build_case,
    build_violation,
    publish_results,
)
from tests.support.processes import wait_until

SECRET = "q8Zr41LmPx07TtVb93KdWy52"
EVERY_FORMAT = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--github", "-v"]
MIXED = [
    build_case(
        build_violation("cancel.stop-reason"),
        build_violation("mcp.http"),
        build_violation("stdio.exit-on-eof"),
    ),
    build_case(
        name="b", subject="mine 1.0", unexercised={"list.succeeds": SkipReason(True, "no list")}
    ),
]


def test_terminal_prints_a_failure_in_the_expected_layout(capsys):
    assert publish_results(MIXED[:1], "--rule", "cancel.stop-reason") == 1
    failure = capsys.readouterr().out.split("\n", 3)[3]
    assert re.fullmatch(
        r"""FAIL cancel.stop-reason \(agent, MUST, spec\)
  .*cancelled.*
  Expected  stopReason cancelled
  Got       stopReason end_turn
  In        session/prompt response \(case turns.cancel\)

    2 client  session/prompt #2  {"text": "Delete build/"}
    3 client  session/cancel
  > 5 agent   result #2  {"said": "stopReason end_turn"}

  Message   {"jsonrpc": "2.0", "id": 2, "result": {"said": "stopReason end_turn"}}
  Basis     spec: required by the specification.*
  Quote     ".*MUST.*cancelled.*"
  Spec      https://agentclientprotocol.com/protocol/v1/prompt-turn#cancellation \(revision \w+\)
  Cassette  .acp-harness/check-cancel.stop-reason-[0-9a-f]{8}.jsonl
  Rerun     acp-harness check --rule cancel.stop-reason -- my-agent acp

1 failed, 0 passed in [\d.]+ s
""",
        failure,
    )


def test_terminal_shows_basis_skip_reason_and_omitted_count(capsys):
    publish_results(
        [*MIXED, build_case(*(build_violation("stdio.no-batch", method=f"m{n}") for n in range(5)))]
    )
    out = capsys.readouterr().out
    assert "NOTE stdio.exit-on-eof (agent, INFO, inferred)" in out
    assert "list.succeeds: no list" in out
    assert "and 2 more; --verbose shows all" in out


def test_fatal_error_is_one_line_and_a_junit_error(capsys):
    assert publish_results([build_case(fatal_error="not logged in")], "--junit", "r.xml") == 2
    assert capsys.readouterr() == ("", "acp-harness: not logged in\n")
    assert ElementTree.parse("r.xml").find(".//error").get("message") == "not logged in"


def test_json_on_stdout_moves_other_output_to_stderr(capsys):
    publish_results(MIXED, "--json", "-", "--github")
    out, err = capsys.readouterr()
    report = json.loads(out)
    assert (report["version"], report["exit_code"], report["subject"]) == (1, 1, "mine 1.0")
    assert sum(report["counts"].values()) == len(report["rules"])
    assert "1 failed, 1 warned, 1 noted, 1 passed" in err


def test_junit_has_a_case_for_each_rule_and_skips_those_without_a_verdict():
    publish_results(MIXED, "--junit", "r.xml")
    suite = ElementTree.parse("r.xml").find("testsuite")
    cases = {
        element.get("name"): [child.tag for child in element] for element in suite.iter("testcase")
    }
    assert cases["cancel.stop-reason"] == ["failure"]
    assert cases["mcp.http"] == ["system-out"]
    assert cases["list.succeeds"] == ["skipped"]
    assert [name for name, children in cases.items() if not children] == ["session.new"]
    counts = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == [len(cases), 1, 0, len(cases) - 4]


def test_a_known_failure_is_skipped_in_junit_and_a_fix_is_a_notice(capsys):
    baseline = Path(__file__).parent / "baselines" / "version-1.json"
    results = [build_case(build_violation("cancel.stop-reason"), exercised=["path.absolute"])]
    publish_results(results, "--baseline", baseline, "--junit", "r.xml", "--github")
    known = ElementTree.parse("r.xml").find(".//*[@name='cancel.stop-reason']/skipped")
    assert "known failure" in known.get("message")
    assert re.findall(r"(?m)^::(\w+)", capsys.readouterr().out) == ["notice"]


def test_annotations_are_default_in_actions_and_escaped(capsys, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    publish_results(
        [
            build_case(
                build_violation("prompt.text", MARKUP_AND_CONTROL_TEXT),
                build_violation("mcp.http"),
                subject="::error::forged",
            )
        ]
    )
    first, *lines = capsys.readouterr().out.splitlines()
    resumed = lines.index(f"::{first.removeprefix('::stop-commands::')}::")
    error, warning = lines[resumed + 1 :]
    assert error.startswith("::error title=prompt.text (agent%2C MUST)::FAIL prompt.text")
    assert "%250A" in error
    assert warning.startswith("::warning title=mcp.http")


def read_all_output(capsys):
    files = {path.name: path.read_text() for path in Path().rglob("*.*") if path.is_file()}
    return files | {"terminal": "".join(capsys.readouterr())}


def build_results_containing(text):
    """A run in which `text` stands in every place that a subject can fill."""
    violation = build_violation("prompt.text", text, method=text, expected=text)
    return [
        build_case(violation, subject=text, unexercised={"list.succeeds": SkipReason(True, text)}),
        build_case(crash=text),
    ]


def test_markup_and_control_characters_are_escaped(capsys):
    publish_results(
        build_results_containing(MARKUP_AND_CONTROL_TEXT),
        *EVERY_FORMAT,
        command=("my-agent", MARKUP_AND_CONTROL_TEXT.replace("\0", "")),
    )
    written = read_all_output(capsys)
    for name in ("r.json", "r.xml", "r.html", "terminal"):
        assert not re.search("[\x00\x1b\u202e]", written[name]), name
    assert "[bold]]]>" in written["terminal"]
    assert "<script>" in ElementTree.parse("r.xml").find(".//failure").get("message")
    assert "<script>" not in written["r.html"]
    assert "<img" not in written["r.html"]


@pytest.mark.parametrize("source", ["environment", "argument", "shape"])
@pytest.mark.parametrize("cut", [False, True])
def test_no_secret_is_written_anywhere(capsys, monkeypatch, source, cut):
    secret = f"sk-ant-api03-{SECRET}" if source == "shape" else SECRET
    command = ("my-agent", "--api-key", secret) if source == "argument" else ("my-agent",)
    if source == "environment":
        monkeypatch.setenv("MY_API_KEY", secret)
    results = build_results_containing(f"bad key {secret}")
    if cut:
        results.append(
            build_case(build_violation("schema.valid", secret, expected=f"not {secret[:-14]}…"))
        )
    publish_results(results, *EVERY_FORMAT, command=command)
    written = read_all_output(capsys)
    assert any(name.startswith("check-prompt.text-") for name in written)
    assert [name for name, text in written.items() if SECRET[:8] in text] == []


def test_each_failure_leaves_a_cassette_that_its_line_numbers_point_into():
    violation = build_violation("cancel.stop-reason")
    rerun = ("acp-harness", "fuzz", "--replay", "{cassette}")
    publish_results(
        [build_case(violation, rerun=rerun)], "--json", "r.json", "--cassettes", "my cassettes"
    )
    rules = json.loads(Path("r.json").read_text())["rules"]
    (failure,) = [failure for rule in rules for failure in rule["failures"]]
    (process,) = load(failure["cassette"])
    assert (process.argv, process.transcript) == (["my-agent", "acp"], violation.transcript)
    assert failure["rerun"] == f"acp-harness fuzz --replay '{failure['cassette']}'"


def test_passing_run_writes_no_file():
    assert publish_results([build_case()]) == 0
    assert os.listdir() == []


def test_cassettes_fall_back_to_a_temporary_directory(capsys, tmp_path, monkeypatch):
    Path(".acp-harness").touch()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert publish_results(MIXED) == 1
    assert load(re.search(r"Cassette +(/.*)", capsys.readouterr().out)[1])


def test_write_error_affects_only_that_report(capsys):
    with pytest.raises(OSError, match="No space left"):
        publish_results(MIXED, "--json", "/dev/full", "--junit", "r.xml")
    assert Path("r.xml").exists()
    assert "FAIL cancel.stop-reason" in capsys.readouterr().out


@pytest.mark.parametrize("path", ["file/r.html", ""])
def test_a_path_that_cannot_be_written_is_refused_before_the_run(path):
    Path("file").touch()
    with pytest.raises(click.UsageError, match="--html: cannot write"):
        publish_results(MIXED, "--html", path)


def test_every_format_has_the_basis_quote_and_revision(capsys):
    publish_results(MIXED, *EVERY_FORMAT)
    written = read_all_output(capsys)
    written["github"] = re.search("::error title=cancel.*", written["terminal"])[0]
    quote = max(re.split(r"[^\w ]", RULES["cancel.stop-reason"].quote), key=len)
    for name in ("r.json", "r.xml", "r.html", "terminal", "github"):
        assert SPEC_REVISION in written[name], name
        assert quote in written[name], name
        assert re.search('spec: required by|"basis": "spec"', written[name]), name


def test_terminal_leads_with_failures_and_lists_passes_only_if_verbose(capsys):
    publish_results(MIXED)
    output = capsys.readouterr().out
    assert re.findall("(?m)^[A-Z]{4}", output) == ["FAIL", "WARN", "NOTE"]
    assert output.index("NOTE") < output.index("Could not be tested")
    assert "session.new" not in output
    publish_results(MIXED, "--verbose")
    assert "PASS session.new" in capsys.readouterr().out


def test_skipped_rules_are_split_and_keep_their_json_verdict(capsys):
    skips = {
        "list.succeeds": SkipReason(False, "no list"),
        "prompt.text": SkipReason(True, "no model", "try --mock-model"),
    }
    argv = [
        "--rule",
        "list.succeeds,prompt.text,session.new",
        "--json",
        "r.json",
        "--junit",
        "r.xml",
    ]
    assert publish_results([build_case(unexercised=skips)], *argv) == 0
    assert (
        "Could not be tested\n  prompt.text: no model; try --mock-model\n\n"
        "Not applicable\n  list.succeeds: no list\n\n"
        "1 passed, 1 could not be tested, 1 not applicable"
    ) in capsys.readouterr().out
    report = json.loads(Path("r.json").read_text())
    assert report["counts"]["not-exercised"] == 2
    assert {rule["id"]: (rule["skip_kind"], rule["remedy"]) for rule in report["rules"]} == {
        "session.new": (None, None),
        "list.succeeds": ("not-applicable", None),
        "prompt.text": ("not-tested", "try --mock-model"),
    }
    assert 'message="not applicable: no list"' in Path("r.xml").read_text()


def test_violation_before_a_fatal_error_is_printed_and_exits_1(capsys):
    fields = {"fatal_error": "no response\n  stderr: oops", "withheld_variables": ("MY_KEY",)}
    result = build_case(build_violation("rpc.id-echo"), **fields)
    assert publish_results([result]) == 1
    output, errors = capsys.readouterr()
    assert "FAIL rpc.id-echo" in output
    assert errors == "acp-harness: no response\n  stderr: oops\n  Withheld variables: MY_KEY\n"


def test_hang_shows_stderr_and_withheld_variables(capsys):
    violation = build_violation("rpc.one-response", clause="timeout", entries=(1,))
    violation.transcript.append(Entry("agent", Stderr("noise\n" * 50 + "KeyError: 'MY_KEY'\n")))
    publish_results([build_case(violation, withheld_variables=("MY_TOKEN",))], *EVERY_FORMAT)
    written = read_all_output(capsys)
    for name in ("r.json", "r.xml", "r.html", "terminal"):
        assert re.search("KeyError.*MY_TOKEN", written[name], re.DOTALL), name


@pytest.mark.parametrize("home_name", ["jane", "jane doe é"])
def test_home_path_is_written_nowhere(capsys, monkeypatch, tmp_path, home_name):
    home = tmp_path / home_name
    monkeypatch.setenv("HOME", str(home))
    results = build_results_containing(f"cannot open {home}/.config or {home.as_uri()}/x")
    command = (f"{home}/bin/agent", f"--config={home}/a b")
    publish_results(results, *EVERY_FORMAT, "--cassettes", home / "cassettes", command=command)
    written = read_all_output(capsys)
    assert [name for name, text in written.items() if "jane" in text] == []
    assert """-- "$HOME"/bin/agent --config="$HOME"'/a b'""" in written["terminal"]
    assert "Cassette  ~/cassettes/check-prompt.text-" in written["terminal"]


def test_cassette_below_the_working_directory_has_a_relative_path(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path.parent))
    publish_results(MIXED, "--cassettes", tmp_path / "out")
    assert load(re.search(r"Cassette +(out/.*)", capsys.readouterr().out)[1])


def test_two_runs_in_one_directory_keep_their_own_cassettes():
    for got in ("first", "second"):
        publish_results([build_case(build_violation("prompt.text", got))])
    assert len(list(Path(".acp-harness").glob("*.jsonl"))) == 2


def test_second_protocol_version_is_reported_separately():
    publish_results([build_case()], "--json", "passing.json")
    publish_results(MIXED, "--json", "failing.json")
    report, other = (
        Report.model_validate_json(Path(name).read_text())
        for name in ("passing.json", "failing.json")
    )
    other.protocol_version, report.other_versions = 2, [other]
    assert (report.exit_code, report.counts["failed"]) == (1, 0)
    suites = ElementTree.fromstring(render_junit(report))
    assert [suite.get("failures") for suite in suites] == ["0", "1"]
    assert 'id="v2-finding-cancel.stop-reason"' in render_html(report).decode()


def test_redirected_progress_prints_each_quarter_and_while_waiting(capsys):
    with Progress("Checking") as progress:
        progress.set_total(8)
        for index in range(8):
            progress.advance_steps(f"case{index}")
    assert re.findall(r"Checking: (\d)/8 after", capsys.readouterr().err) == ["2", "4", "6"]
    with Progress("Checking", line_interval=0.001):
        wait_until(lambda: "Checking: 0/? after" in capsys.readouterr().err)
