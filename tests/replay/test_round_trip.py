"""Property: a conversation replays identically with other directories and secrets."""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from acp_harness.cassette.format import load
from acp_harness.wire.transcript import AGENT, Entry, Junk, Stderr
from tests.cassette import builders

SECRETS = ("variable", "mcp_env", "mcp_header", "argument")
DIRECTORIES = ("workspace", "home")

words = st.text(max_size=8) | st.sampled_from(["/~home~", "[redacted", "{{x}}", "\n"])
texts = st.lists(
    words.map(lambda word: [word]) | st.sampled_from(SECRETS + DIRECTORIES), max_size=4
)
actions = st.one_of(
    st.tuples(st.just("say"), texts, st.lists(st.integers(0, 200), max_size=5)),
    st.tuples(st.sampled_from(["tool", "edit", "junk", "stderr", "permission", "cancel"]), texts),
)
turns = st.lists(
    st.tuples(st.sampled_from("st"), texts, st.lists(actions, max_size=4)), min_size=1, max_size=3
)


class Machine(NamedTuple):
    workspace: str
    home: str
    variable: str
    mcp_env: str
    mcp_header: str
    argument: str

    @classmethod
    def create_in_directory(cls, directory, name, salt):
        (workspace := directory / name).mkdir()
        secrets = (f"{salt}{n}" + salt[::-1] for n in range(4))
        return cls(str(workspace), str(directory / f"home of {name}"), *secrets)

    def format_text(self, text):
        return " ".join(getattr(self, p) if isinstance(p, str) else p[0] for p in text) + " "

    @property
    def environment(self):
        return {"HOME": self.home, "CURSOR_API_KEY": self.variable}


def build_conversation(machine, turns, ids):
    server = {
        "env": [{"name": "ANY", "value": machine.mcp_env}],
        "headers": [{"name": "Authorization", "value": f"Bearer {machine.mcp_header}"}],
    }
    entries = builders.build_handshake(machine.workspace, "s", [server], (next(ids), next(ids)))
    entries += builders.build_new_session(next(ids), machine.workspace, "t")
    request_ids = itertools.count()
    for session, question, steps in turns:
        entries.append(
            builders.build_prompt(id := next(ids), machine.format_text(question), session)
        )
        for kind, text, *cuts in steps:
            entries += build_action_entries(
                kind, machine.format_text(text), session, request_ids, *cuts
            )
        entries.append(builders.build_prompt_response(id))
    return [*entries, *builders.SHUTDOWN_ENTRIES]


def build_action_entries(kind, text, session, request_ids, cuts=()):
    if kind == "permission":
        return [
            builders.build_permission_request(id := next(request_ids), session),
            builders.build_permission_response(id, text),
        ]
    ends = sorted(cut % len(text) for cut in cuts)
    pieces = (text[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True))
    return {
        "say": [builders.build_chunk(piece, session) for piece in pieces],
        "tool": [builders.build_tool_completion(session, rawInput={"command": text})],
        "edit": [builders.build_file_change("d/a.txt", text.encode())],
        "junk": [Entry(AGENT, Junk(b"log " + text.replace("\n", "").encode(), "not-json"))],
        "stderr": [Entry(AGENT, Stderr(text))],
        "cancel": [builders.build_cancel(session)],
    }[kind]


def join_chunks(messages):
    runs = itertools.groupby(messages, lambda message: builders.get_chunk_text(message) is not None)
    return [
        "".join(map(builders.get_chunk_text, run)) if is_text else list(run)
        for is_text, run in runs
    ]


@settings(max_examples=30)
@given(turns, st.integers(0, 40), st.integers(0, 40), st.booleans())
def test_a_conversation_replays_elsewhere_and_leaks_nothing(turns, size, other_size, text_ids):
    with tempfile.TemporaryDirectory() as name:
        directory, path = Path(name), Path(name, "cassettes/c.jsonl")
        old, new = (
            Machine.create_in_directory(directory, "old", "Qz7wXk"),
            Machine.create_in_directory(directory, "né w", "live9"),
        )
        entries = build_conversation(old, turns, itertools.count(1))
        program = builders.build_stub_command(directory, entries, size)
        command = [*program, "--api-key", old.argument]
        with builders.start_recorder(
            path, command, cwd=old.workspace, env=old.environment
        ) as first:
            assert first.play_transcript(entries) == builders.get_agent_messages(entries)
            assert first.wait_for_exit() == 0

        stored = path.read_text() + builders.join_chunk_text(load(path)[0].transcript)
        assert not [value for value in old if value in stored]

        entries = build_conversation(
            new, turns, map(str if text_ids else int, itertools.count(70, -3))
        )
        arguments = ["--replay", path, *program[1:], "--api-key", new.argument]
        with builders.FakeProcess(*arguments, env=new.environment) as second:
            received = second.play_transcript(entries, other_size)
            assert second.wait_for_exit() == 0

        assert join_chunks(received) == join_chunks(builders.get_agent_messages(entries))
        events_sent = [entry.message for entry in entries]
        assert second.errors == "".join(
            element.text for element in events_sent if isinstance(element, Stderr)
        )
        edits = [element.content for element in events_sent if hasattr(element, "content")]
        assert [element.read_bytes() for element in Path(new.workspace).rglob("*.txt")] == edits[
            -1:
        ]
