"""The log, and what must never be in it."""

import json
import re

import pytest

from acp_harness.bridge.log import Log
from conformance.bridge.server_fixture import TOKEN
from conformance.bridge.support import (
    build_print_steps,
    build_settings,
    build_started_event,
    build_user_message,
    covers,
)
from tests.support.processes import wait_until

LEVELS = "debug", "info", "warn", "error"


def mask_timestamps(text):
    return re.sub(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", "TIME", text)


@covers("LOG-1", "CFG-1", "CFG-2", "CFG-3", "CFG-4")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"LOG_LEVEL": "ERROR", "LOG_CONSOLE": 1},
        {"LOG_LEVEL": "debug", "LOG_DIR": " ~/my logs "},
        {"LOG_SILENT": 1, "LOG_CONSOLE": 1},
    ],
    ids=["default", "console", "directory", "silent"],
)
def test_settings_select_the_log_destination(tmp_path, capsys, options, snapshot):
    log = Log(build_settings({"HOME": str(tmp_path)}, **options))
    for level in LEVELS:
        log.write(level, "test", "Two\nlines", word="é")
    files = {
        str(path.relative_to(tmp_path)): mask_timestamps(path.read_text())
        for path in tmp_path.rglob("*.log")
    }
    assert (files, mask_timestamps(capsys.readouterr().err)) == snapshot


@covers("LOG-1")
def test_the_log_is_rotated_at_5_mib(tmp_path, snapshot):
    rotated = {}
    for size in (5 * 2**20 - 1, 5 * 2**20):
        (tmp_path / "plugin.log").write_bytes(bytes(size))
        Log(build_settings(LOG_DIR=tmp_path)).write("info", "test", "Next")
        rotated[size] = sorted(path.name for path in tmp_path.iterdir())
    assert (rotated, mask_timestamps((tmp_path / "plugin.log").read_text())) == snapshot


@covers("LOG-1")
def test_an_unwritable_log_fails_no_request(start_bridge, snapshot):
    bridge = start_bridge(
        *build_print_steps(status=1, stderr="A failure, which is logged"), LOG_DIR="{agent}/logs"
    )
    assert bridge.send_chat().content == snapshot


@covers("LOG-2", "CFG-5")
@pytest.mark.parametrize(
    "options", [{"TIMING": "on"}, {"LOG_LEVEL": "debug"}], ids=["info", "debug"]
)
def test_a_request_ends_with_its_timing(start_bridge, options, snapshot):
    bridge = start_bridge(**options)
    bridge.send_chat()
    [(level, text)] = wait_until(lambda: re.findall(r"(\w+) Request timing (.*)", bridge.log))
    timing = json.loads(text)
    times = [mark["atMs"] for mark in timing["timeline"]]
    assert times == sorted(times)
    assert sum(mark["deltaMs"] for mark in timing["timeline"]) == pytest.approx(
        timing["total"], abs=0.1
    )
    assert (level, list(timing), [mark["name"] for mark in timing["timeline"]]) == snapshot


@covers("AUTH-3", "LOG-1")
def test_secrets_and_prompts_are_not_leaked(start_bridge, snapshot):
    secrets = [TOKEN, "key-in-variable", "key-in-config", "key-in-header"]
    bridge = start_bridge(
        *build_print_steps(status=1, stderr=f"{' '.join(secrets)} my private words"),
        env={"CURSOR_API_KEY": secrets[1], "EXPORTED": TOKEN},
        config={"provider": {"cursor-acp": {"options": {"apiKey": secrets[2]}}}},
        MODEL_AUTO_REFRESH="false",
        LOG_LEVEL="debug",
    )
    parsed_reply = bridge.send_chat(
        [build_user_message("my private words")], headers={"Authorization": f"Bearer {secrets[3]}"}
    )
    bridge.close()
    assert parsed_reply.content == snapshot
    assert "The turn failed" in bridge.log
    assert not any(text in bridge.log + str(bridge.fake.argv) for text in [*secrets, "private"])
    assert TOKEN not in str(bridge.fake.environment)


@covers("LOG-3")
def test_the_debug_log_describes_the_request_the_backend_and_the_stream(start_bridge, snapshot):
    event = build_started_event("read", {"path": "private"})
    bridge = start_bridge(*build_print_steps(event), LOG_LEVEL="debug")
    bridge.send_chat([build_user_message("private")], tools=[{"name": "read"}])
    lines = re.findall(r"cursor-acp:(request|backend|stream)] DEBUG [^{]*(.*)", bridge.log)
    entries = {component: json.loads(fields) for component, fields in lines}
    assert len({entry.pop("requestId") for entry in entries.values()}) == 1
    assert entries["backend"].pop("command") == [str(bridge.fake.bin / "cursor-agent")]
    assert entries["backend"].pop("promptLength") == len(bridge.fake.prompts[0])
    assert entries["stream"].pop("reads") >= 1
    assert entries == snapshot
    assert "private" not in bridge.log
