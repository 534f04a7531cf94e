"""Generates an agent's side of a session, in the shapes that real agents send.

The shapes are those of Claude's and Codex's adapters and of OpenCode. Words, code and file names
come from the standard library's source, so that they vary and mention keys, tokens and passwords as
often as real code does.
"""

import random
import string
import sysconfig
import uuid
from pathlib import Path

import orjson

SHAPES = ("text chunks", "tool calls", "mixed")
FILE_COUNT = 20
_SOURCES = ("argparse", "ftplib", "http/client", "logging/handlers", "netrc", "shutil", "tokenize")


class TrafficGenerator:
    """One session in `workspace`, whose files it creates. The output depends only on `seed`."""

    def __init__(self, workspace, seed=0):
        self._random = random.Random(seed)
        self._workspace = workspace
        library = Path(sysconfig.get_path("stdlib"))
        source = "".join((library / f"{name}.py").read_text() for name in _SOURCES)
        self._lines = source.splitlines(keepends=True)
        self._words = source.split()
        self._names = sorted({word for word in self._words if word.isidentifier()})
        self._files = [f"src/{name}.py" for name in self._random.sample(self._names, FILE_COUNT)]
        (workspace / "src").mkdir(exist_ok=True)
        for name in self._files:
            (workspace / name).write_text(self._pick_code(40))
        self.session_id = str(uuid.UUID(int=self._random.getrandbits(128), version=4))

    def generate_turn(self, shape):
        """Return the updates of one turn as lines. A turn has 100 to 200 kB."""
        tool_calls = (self._generate_command, self._generate_read, self._generate_search)
        updates = []
        for _ in range({"text chunks": 4, "tool calls": 80, "mixed": 8}[shape]):
            if shape != "tool calls":
                updates += self._generate_reply(150 if shape == "text chunks" else 40)
            if shape != "text chunks":
                updates += self._random.choice(tool_calls)()
        return b"".join(map(self._encode_update, updates))

    def _encode_update(self, update):
        params = {"sessionId": self.session_id, "update": update}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
        return orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)

    def _generate_id(self, prefix):
        return prefix + "".join(self._random.choices(string.ascii_letters + string.digits, k=24))

    def _pick_code(self, line_count):
        start = self._random.randrange(len(self._lines) - line_count)
        return "".join(self._lines[start : start + line_count])

    def _generate_reply(self, mean_chunk_count):
        """Yield chunks of one to three words, some with a path, and a usage update."""
        kind = self._random.choice(["agent_message_chunk", "agent_thought_chunk"])
        message_id = self._generate_id("msg_")
        position = self._random.randrange(len(self._words) - 1000)
        for _ in range(self._random.randrange(1, 2 * mean_chunk_count)):
            words = self._words[position : (position := position + self._random.randint(1, 3))]
            if self._random.random() < 0.01:
                words = [f"{self._workspace}/{self._random.choice(self._files)}"]
            content = {"type": "text", "text": " " + " ".join(words)}
            yield {"sessionUpdate": kind, "content": content, "messageId": message_id}
        yield {"sessionUpdate": "usage_update", "used": position, "size": 200_000}

    def _generate_tool_call(self, prefix, first, *rest):
        call = {"toolCallId": self._generate_id(prefix)}
        yield {"sessionUpdate": "tool_call", **call, **first}
        yield from ({"sessionUpdate": "tool_call_update", **call, **fields} for fields in rest)

    def _generate_command(self):
        """Codex: a command in a terminal, with its output in pieces."""
        name, path = self._random.choice(self._names), self._random.choice(self._files)
        command = f"python -m pytest -q {path} -k {name}"
        raw_input = {"command": command, "cwd": str(self._workspace)}
        pieces = [self._pick_code(2) for _ in range(self._random.randint(1, 3))]
        return self._generate_tool_call(
            "call_",
            {"kind": "execute", "title": command, "status": "in_progress", "rawInput": raw_input},
            *({"_meta": {"terminal_output_delta": {"data": piece}}} for piece in pieces),
            {"status": "completed", "rawOutput": {"output": "".join(pieces), "exit_code": 0}},
        )

    def _generate_read(self):
        """Claude: a call that is announced, described and completed."""
        name, line = self._random.choice(self._files), self._random.randrange(500)
        path, code = f"{self._workspace}/{name}", self._pick_code(self._random.randint(2, 12))
        meta = {"_meta": {"claudeCode": {"toolName": "Read"}}}
        raw_input, locations = {"file_path": path, "offset": line}, [{"path": path, "line": line}]
        content = [{"type": "content", "content": {"type": "text", "text": f"```\n{code}```"}}]
        return self._generate_tool_call(
            "toolu_",
            {**meta, "rawInput": {}, "status": "pending", "title": "Read File", "kind": "read"},
            {**meta, "rawInput": raw_input, "title": f"Read {name}", "locations": locations},
            {**meta, "status": "completed", "rawOutput": code, "content": content},
        )

    def _generate_search(self):
        """OpenCode: a search, whose output has a path on each line."""
        pattern = self._random.choice(self._names)
        paths = self._random.sample(self._files, self._random.randint(1, 4))
        output = "".join(f"{self._workspace}/{path}:1:{self._pick_code(1)}" for path in paths)
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        return self._generate_tool_call(
            "call_",
            {"title": "grep", "kind": "search", "status": "pending", "rawInput": {}},
            {"status": "in_progress", "title": pattern, "rawInput": {"pattern": pattern}},
            {"status": "completed", "content": content, "rawOutput": {"output": output}},
        )
