"""Whole runs through Cursor's SDK, replayed by vcrpy.

The cassettes hold the real SDK's traffic with our stand-in for its helper, not with Cursor.
`--snapshot-update` records them again.
"""

from pathlib import Path

import pytest

from acp_harness.loop import backend_factory
from acp_harness.loop.policy import backoff, prompts
from conformance import sdk_replay as sdk
from conformance.loop.fake_backend import build_verdict_block
from conformance.loop.workspace_fixture import KEY, RUN

CASSETTES = Path(__file__).with_name("cassettes")
WORKS = [sdk.build_text_frame("Working."), *sdk.build_result_frames()]
FINISHES = [
    sdk.build_text_frame(build_verdict_block(True, summary="Tidy.")),
    *sdk.build_result_frames(),
]
LIMITED = sdk.build_error_frames(
    "resource_exhausted", "Hold on", "RATE_LIMIT_EXCEEDED", retryAfter="30s"
)

RUNS = {
    "done": ("S-9", [WORKS, FINISHES]),
    "cap": ("B-2", [WORKS, WORKS]),
    "usage-limit": (
        "F-4",
        [sdk.build_error_frames("resource_exhausted", "No", "USAGE_LIMIT_EXCEEDED")],
    ),
    "failed-run": (
        "F-1",
        [sdk.build_result_frames("ERROR", errorMessage="You are out of credits")],
    ),
    "rate-limit": ("F-5", [LIMITED, FINISHES]),
    "busy": ("F-6", [sdk.build_error_frames("aborted", "Busy", "AGENT_BUSY"), FINISHES]),
    "bad-key": ("F-3", [sdk.build_error_frames("unauthenticated", "Unknown key")]),
}


@pytest.fixture
def sdk_workspace(workspace, monkeypatch):
    workspace.use_virtual_time = False
    monkeypatch.setattr(backoff, "compute_resend_delay", lambda *_: 0)
    for name in (
        "build_first_prompt",
        "build_next_prompt",
    ):  # The cassette must not hold a temporary path.
        write = getattr(prompts, name)
        monkeypatch.setattr(prompts, name, lambda _, *rest, write=write: write("plan.md", *rest))
    workspace.create_backend = backend_factory.create_backend
    workspace.plan.write_text("Tidy up.")
    workspace.env |= sdk.REPLAY_VARIABLES | {"CURSOR_API_KEY": KEY, "CURSORLOOP_AGENT": "sdk"}
    return workspace


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.covers(id)) for name, (id, _) in RUNS.items()]
)
def test_sdk_run_matches_cassette(sdk_workspace, snapshot, request, name):
    workspace, path = sdk_workspace, CASSETTES / f"{name}.yaml"
    flags = ("--plan", "plan.md", "--max-dollars", 5, "--max-wait", 0.01)
    if request.config.getoption("--snapshot-update"):
        path.unlink(missing_ok=True)
        usage = [{"usage": {"cost": {"chargedCents": cents}}} for cents in (200, 400)]
        with (
            sdk.start_stub_server(*RUNS[name][1], GetUsage=usage) as helper,
            sdk.use_cassette(path, record=True),
        ):
            workspace.env |= helper.env
            workspace.invoke_command("run", *flags)
        workspace.env |= sdk.REPLAY_VARIABLES
    with sdk.use_cassette(path) as cassette:
        result = workspace.invoke_command("run", "--run-id", "r", *flags)
    assert cassette.all_played
    calls = [
        (entry.path.rpartition("/")[2], *sdk.decode_frames(encode_body(entry.body)))
        for entry in cassette.requests
    ]
    assert {
        "end": (result.code, result.exit_line, workspace.meta["dollars_spent"]),
        "model": calls[0][1][1]["options"]["model"],
        "forced": [body["options"].get("local") for call, (_, body) in calls if call == "Send"],
    } == snapshot
    assert KEY not in workspace.read_all_files() + str(calls)


def encode_body(body):
    return body.encode() if isinstance(body, str) else body


@pytest.mark.covers("S-1")
def test_the_sdk_needs_a_key(sdk_workspace, snapshot):
    del sdk_workspace.env["CURSOR_API_KEY"]
    assert sdk_workspace.invoke_command(*RUN) == snapshot
