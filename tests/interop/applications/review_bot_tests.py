"""The 15 tests of a review bot. tests/interop/test_applications.py records and replays them."""

import asyncio
import os
import subprocess
import uuid

import pytest
import review_tools

from acp_conformance.plugin.api import BlockingClient
from acp_fake_agent import cues
from acp_harness import Client, UnsupportedError

pytestmark = pytest.mark.acp_agent(permissions="allow", timeout=120)
BUGGY_SOURCE = "def mean(xs): return sum(xs) / 0\n"
FIX_COMMAND = "sed -i 's/0/len(xs)/' mean.py"


def run_git(directory, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=directory, text=True)


def build_comment_step(body):
    return {"mcp": {"tool": "post_comment", "arguments": {"body": body}}}


@pytest.fixture
def repository(tmp_path):
    directory = tmp_path / "repository"
    directory.mkdir()
    (directory / "mean.py").write_text(BUGGY_SOURCE)
    run_git(directory, "init", "-q")
    run_git(directory, "config", "user.name", "Reviewer")
    run_git(directory, "config", "user.email", "reviewer@example.com")
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-qm", "Add mean")
    return directory


def test_comments_arrive_in_order_over_stdio(acp_agent, tmp_path):
    session = review_tools.open_session(acp_agent, tmp_path / "comments")
    steps = build_comment_step("divides by zero"), build_comment_step("has no test")
    session.prompt(cues.prompt(*steps, {"say": "Posted."}))
    assert (tmp_path / "comments").read_text() == "divides by zero\nhas no test\n"


def test_comment_arrives_over_http(acp_agent, tmp_path):
    (tmp_path / "comments").write_text(os.environ.get("EARLIER_COMMENTS", ""))
    with review_tools.serve_http(tmp_path / "comments") as server:
        session = acp_agent.new_session(mcp_servers=[server])
        session.prompt(cues.prompt(build_comment_step("looks good")))
        acp_agent.close()
    assert (tmp_path / "comments").read_text().endswith("looks good\n")


def test_second_agent_confirms_the_review(acp_cassette, tmp_path):
    async def ask_agent(command, reply):
        async with Client(command, cwd=tmp_path, timeout=120) as client:
            return await (await client.new_session()).prompt(cues.prompt({"say": reply}))

    review = asyncio.run(ask_agent("agent acp", "It divides by zero."))
    verdict = asyncio.run(ask_agent("claude-agent-acp", "Agreed."))
    assert review.text.endswith("It divides by zero.")
    assert verdict.final_text == "Agreed."


@pytest.mark.acp_cassette(mask=[r"run-[0-9a-f]{32}"])
def test_run_id_is_echoed(acp_agent, tmp_path):
    run_id = f"run-{uuid.uuid4().hex}"
    steps = {"run": f"echo {run_id} > id.txt"}, {"say": f"DONE {run_id}"}
    assert acp_agent.prompt(cues.prompt(*steps)).text.endswith(f"DONE {run_id}")
    assert (tmp_path / "id.txt").read_text() == run_id + "\n"


@pytest.fixture(scope="module")
def reviewer(acp_module_cassette):
    with BlockingClient(["agent", "acp"], permissions="allow", timeout=120) as client:
        client.start()
        yield client


def test_fix_is_committed(reviewer, repository):
    command = f"{FIX_COMMAND} && git commit -qam 'Fix mean'"
    reviewer.new_session(cwd=repository).prompt(cues.prompt({"run": command}))
    assert run_git(repository, "log", "--format=%s") == "Fix mean\nAdd mean\n"
    assert "len(xs)" in run_git(repository, "show", "HEAD:mean.py")
    assert run_git(repository, "status", "--porcelain") == ""


def test_fix_goes_to_a_new_branch(reviewer, repository):
    command = "git checkout -qb fix && echo 1 > a && git add a && git commit -qm A && echo 2 > a"
    reviewer.new_session(cwd=repository).prompt(cues.prompt({"run": command}))
    assert run_git(repository, "branch", "--show-current") == "fix\n"
    assert run_git(repository, "show", "HEAD:a") == "1\n"
    assert run_git(repository, "status", "--porcelain") == " M a\n"


def test_report_goes_to_an_additional_directory(reviewer, repository, tmp_path):
    (output_directory := tmp_path / "output").mkdir()
    try:
        session = reviewer.new_session(cwd=repository, additional_directories=[output_directory])
    except UnsupportedError:  # OpenCode lacks the capability.
        session = reviewer.new_session(cwd=tmp_path)
    session.prompt(cues.prompt({"run": f"echo fine > {output_directory}/report.md"}))
    assert (output_directory / "report.md").read_text() == "fine\n"


def test_shared_agent_posts_a_comment(reviewer, tmp_path):
    session = review_tools.open_session(reviewer, tmp_path / "comments")
    session.prompt(cues.prompt(build_comment_step("shared")))
    assert (tmp_path / "comments").read_text() == "shared\n"


def test_file_is_edited(reviewer, repository):
    result = reviewer.new_session(cwd=repository).prompt(
        cues.prompt({"say": "Looking."}, {"run": FIX_COMMAND}, {"say": "Fixed."})
    )
    assert (result.final_text, result.tool_calls[-1].status) == ("Fixed.", "completed")
    assert "len(xs)" in (repository / "mean.py").read_text()


def test_file_is_moved(reviewer, repository):
    reviewer.new_session(cwd=repository).prompt(cues.prompt({"run": "mv mean.py stats.py"}))
    assert [path.name for path in repository.glob("*.py")] == ["stats.py"]


def test_rejected_command_changes_nothing(reviewer, repository):
    session = reviewer.new_session(cwd=repository, permissions="reject")
    session.prompt(cues.prompt({"run": "rm mean.py"}))
    assert (repository / "mean.py").read_text() == BUGGY_SOURCE


def test_follow_up_question_is_answered(reviewer, tmp_path):
    session = reviewer.new_session(cwd=tmp_path)
    for reply in ("First.", "Second."):
        assert session.prompt(cues.prompt({"say": reply})).text.endswith(reply)


def test_slow_review_is_cancelled(reviewer, tmp_path):
    session = reviewer.new_session(cwd=tmp_path)
    for update in session.stream(cues.prompt({"say": "Wait."}, "stall")):
        if "Wait." in update.text:
            session.cancel()
    assert session.last_result.stop_reason == "cancelled"


@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_reply_ends_with_the_verdict(reviewer, tmp_path, verdict):
    result = reviewer.new_session(cwd=tmp_path).prompt(cues.prompt({"say": verdict}))
    assert result.ok
    assert result.final_text.endswith(verdict)
