"""What the scripted fake writes to disk by default holds no secret."""

import json
import subprocess
from pathlib import Path

from acp_fake_agent.api import FakeAgent, read_journal
from tests.cassette.builders import join_chunk_text

KEY = "dummy-4f9a1c77e2"


def test_the_journal_hides_a_secret_that_is_split_across_chunks(spawn, env, tmp_path):
    env |= {"CURSOR_API_KEY": KEY, "PIN_TOKEN": "1234"}
    steps = [{"stream": ["It is ", *KEY]}, {"stderr": KEY[:5]}, {"stderr": KEY[5:]}]
    steps += [{"raw": f"é {KEY}"}]
    (tmp_path / "s.json").write_text(json.dumps(steps))
    agent = spawn("--scenario=s.json", "--journal=journal", "acp", program="acp-fake-agent")
    agent.send_initialize()
    agent.new_session()
    agent.run_prompt(f"Say {KEY}")
    agent.wait_for_exit()

    [process] = read_journal(tmp_path / "journal")
    assert join_chunk_text(process.transcript) == "It is [redacted:CURSOR_API_KEY]"
    assert process.prompts == ["Say [redacted:CURSOR_API_KEY]"]
    assert process.environment["PIN_TOKEN"] == "[redacted:PIN_TOKEN]"
    assert KEY[5:] not in (tmp_path / "journal").read_text()


def test_sessions_in_the_temporary_directory_are_redacted(spawn, env):
    env["CURSOR_API_KEY"] = KEY
    agent = spawn("acp", program="acp-fake-agent")
    agent.send_initialize()
    agent.new_session()
    agent.run_prompt(f"Say {KEY}")
    assert KEY in "".join(agent.get_chunk_texts())

    stored = "".join(path.read_text() for path in Path(env["TMPDIR"]).glob("*/*"))
    assert "Say [redacted:CURSOR_API_KEY]" in stored
    assert KEY not in stored


def test_fake_agent_keeps_its_callers_environment_and_arguments_off_the_disk(env, tmp_path):
    # The padding is larger than a socket's buffer, so the fake would block without a reader.
    env |= {"CURSOR_API_KEY": KEY} | {f"PADDING_{number}": "x" * 100_000 for number in range(5)}
    with FakeAgent() as fake:
        command = [fake.path, "--api-key", KEY, "-p", "--trust", "Hi"]
        subprocess.run(command, env=env, cwd=tmp_path, check=True, capture_output=True)
        files = [path for path in fake.bin.parent.rglob("*") if path.is_file()]
        assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert (fake.environment["CURSOR_API_KEY"], fake.argv[1]) == (KEY, KEY)
