"""`--verify`, with the fake standing in for the real CLI."""

import json

import pytest

from acp_fake_agent.cursor.verify import probe, signatures


@pytest.fixture
def verify(run, fake, env):
    env["PATH"] = f"{fake.bin}:{env['PATH']}"
    return lambda *options: run("--verify", *options, program="acp-fake-agent")


def test_the_profile_is_chosen_by_the_build_and_agrees_with_itself(verify, fake):
    fake.script(profile="2026.08")
    done = verify()
    assert (done.returncode, done.stderr) == (0, "")
    assert "build 2026.08.11-e8db854 with the profile 2026.08" in done.stdout
    assert "20 same, 0 different, 0 not seen" in done.stdout
    assert len(fake.prompts) == probe.PROMPT_COUNT
    assert "authenticate" not in repr([update.transcript for update in fake.processes])


def test_differences_are_named_and_no_other_command_is_allowed(verify, fake, env, tmp_path):
    env["CURSOR_API_KEY"] = "dummy-4f9a1c77e2"
    fake.script(profile="2026.08", commands={"models": {"stdout": "Bad key dummy-4f9a1c77e2"}})
    fake.turn({"run": f"touch {tmp_path}/ran"}, when="expr 6 + 1")
    fake.turn({"say": "No."}, when="gamma")

    done = verify("--profile", "2026.10", "--", fake.path, "acp")

    assert done.returncode == 1
    for line in (
        "differs  reading a file",
        "only real  update 1.title: Read File",
        "only real  Bad key [redacted:CURSOR_API_KEY]",
        "not seen writing a file",
    ):
        assert line in done.stdout
    assert not (tmp_path / "ran").exists()


def test_unobserved_behavior_is_not_a_match(verify, fake):
    fake.script(profile="2026.10").turn({"say": "No."}, when="expr")
    done = verify()
    assert done.returncode == 2
    assert "17 same, 0 different, 3 not seen" in done.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "not logged in"),
        (["--", "no-such"], "no such program"),
        (["--profile=1"], "no profile"),
    ],
)
def test_verify_names_the_cause_of_failure(verify, fake, options, cause):
    fake.script(profile="2026.10", logged_in=False)
    done = verify(*options)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


def test_print_mode_that_is_not_json_differs():
    assert signatures.summarize_print_events("Error") == {"a line that is not JSON: Error"}
    assert signatures.summarize_print_events(json.dumps({"type": "thinking"})) == {"no events"}
