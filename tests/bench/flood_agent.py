"""An agent that streams prepared turns as fast as the pipe accepts them.

The prompt selects the turn: a key of `SHAPES`, an update count and an optional pacing. With
`writes`, each update is a separate write. With `reads`, the agent also waits until the client has
read it. The updates have the keys, nesting and id formats that the real agents in `cassettes/`
send, with generated values.
"""

import fcntl
import functools
import itertools
import json
import random
import sys
import termios
import time

SESSION_ID = "3f2b8c1e-7a4d-4e96-b5c0-9d1e6f8a2b47"
WORKSPACE = "/home/user/projects/example"
WORDS = ["the", " of", " a", " function", " return", ".", ",", "\n", "\n\n", " `x`", '"', "\\", "é"]
WORDS += [" 界", " 🙂", "    ", " implementation", " tests", "(", ")", ":", " 42", "\t", " and"]
NON_ASCII_WORDS = ["関数", "を返す", "。", "функция", "ทดสอบ", "🙂", "é"]
POLL_SECONDS = 0.0002
BLOCK_NUMBERS = itertools.count()


def generate_id(rng, prefix):
    """`@BLOCK@` is replaced on each write, so that no id is used twice."""
    return f"{prefix}_@BLOCK@{rng.getrandbits(72):018x}"


def generate_string(rng, max_words, words=WORDS):
    return "".join(rng.choices(words, k=rng.randint(1, max_words)))


def generate_path(rng):
    return f"{WORKSPACE}/src/module_{rng.randrange(1000)}.py"


def generate_command(rng):
    return f"pytest -q tests/test_{rng.randrange(1000)}.py"


def build_text_content(text):
    return [{"type": "content", "content": {"type": "text", "text": text}}]


def build_tool_update(tool_call_id, kind_of_update="tool_call_update", **fields):
    return {"sessionUpdate": kind_of_update, "toolCallId": tool_call_id, **fields}


def generate_message(rng, kind="agent_message_chunk", max_words=4, words=WORDS):
    """The chunks of one message."""
    message_id = generate_id(rng, "msg")
    for _ in range(rng.randint(5, 60)):
        content = {"type": "text", "text": generate_string(rng, max_words, words)}
        yield {"sessionUpdate": kind, "content": content, "messageId": message_id}


def generate_stamped_message(rng):
    """Chunks that differ in more than their text."""
    for chunk in generate_message(rng):
        yield chunk | {"_meta": {"sequence": rng.getrandbits(30)}}


def generate_claude_tool_call(rng):
    """A command or an edit: announced empty, refined, answered in `_meta`, and completed."""
    update = functools.partial(build_tool_update, generate_id(rng, "toolu"))
    output = generate_string(rng, 60)
    if rng.random() < 0.6:
        name, kind, title = "Bash", "execute", generate_command(rng)
        details = {"content": build_text_content("Run the tests"), "rawInput": {"command": title}}
        response = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
        result = {"content": build_text_content(f"```console\n{output}\n```"), "rawOutput": output}
    else:
        path = generate_path(rng)
        name, kind, title = "Write", "edit", f"Write {path}"
        details = {
            "content": [{"type": "diff", "path": path, "oldText": None, "newText": output}],
            "locations": [{"path": path, "line": 1}],
            "rawInput": {"file_path": path, "content": output},
        }
        response = {"type": "create", "filePath": path, "content": output, "structuredPatch": []}
        result = {"rawOutput": f"Created {path}"}
    meta = {"claudeCode": {"toolName": name}}
    yield update(
        "tool_call", title=name, kind=kind, status="pending", content=[], rawInput={}, _meta=meta
    )
    yield update(title=title, kind=kind, _meta=meta, **details)
    yield update(_meta={"claudeCode": {"toolResponse": response, "toolName": name}})
    yield update(status="completed", _meta=meta, **result)


def generate_codex_tool_call(rng):
    """A read or an edit, each in two updates."""
    update = functools.partial(build_tool_update, generate_id(rng, "call"))
    path, output = generate_path(rng), generate_string(rng, 60)
    if rng.random() < 0.6:
        yield update("tool_call", title=f"Read {path}", kind="read", status="in_progress")
        yield update(status="completed", rawOutput={"formatted_output": output, "exit_code": 0})
    else:
        diff = {"type": "diff", "path": path, "oldText": None, "newText": output}
        content = [diff | {"_meta": {"kind": "add"}}]
        yield update("tool_call", title="Edit", kind="edit", status="in_progress", content=content)
        yield update(status="completed")


def generate_opencode_tool_call(rng):
    """A command whose input and location are repeated in each update."""
    update = functools.partial(build_tool_update, generate_id(rng, "call"))
    command, output = generate_command(rng), generate_string(rng, 60)
    fields = {"kind": "execute", "locations": [{"path": WORKSPACE}]}
    yield update("tool_call", title="bash", status="pending", rawInput={"cwd": WORKSPACE}, **fields)
    raw_input = {"command": command, "cwd": WORKSPACE}
    yield update(title=command, status="in_progress", rawInput=raw_input, **fields)
    raw_output = {"output": output, "metadata": {"output": output, "exit": 0, "truncated": False}}
    content = build_text_content(output)
    yield update(title=command, status="completed", content=content, rawOutput=raw_output)


def generate_gemini_tool_call(rng):
    """A command with all fields in both updates."""
    update = functools.partial(build_tool_update, generate_id(rng, "run_shell_command"))
    fields = {"title": generate_command(rng), "locations": [], "kind": "execute"}
    content = build_text_content(f"[current working directory {WORKSPACE}]")
    yield update("tool_call", status="pending", content=content, **fields)
    yield update(status="completed", content=build_text_content(generate_string(rng, 60)), **fields)


TOOL_SHAPES = {
    "claude": generate_claude_tool_call,
    "codex": generate_codex_tool_call,
    "opencode": generate_opencode_tool_call,
    "gemini": generate_gemini_tool_call,
}


def generate_step(rng):
    """One model call of a working turn: a thought, a message, a tool call and the usage."""
    yield from generate_message(rng, "agent_thought_chunk")
    yield from generate_message(rng)
    yield from rng.choice(list(TOOL_SHAPES.values()))(rng)
    yield {"sessionUpdate": "usage_update", "used": rng.randrange(200_000), "size": 200_000}


SHAPES = {
    "text": generate_message,
    "non-ascii": functools.partial(generate_message, max_words=12, words=NON_ASCII_WORDS),
    "large": functools.partial(generate_message, max_words=6000),
    "stamped": generate_stamped_message,
    "mixed": generate_step,
    **TOOL_SHAPES,
}


def encode_message(**message):
    text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, separators=(",", ":"))
    return text.encode() + b"\n"


@functools.cache
def build_block(shape, min_count):
    """Return the count and lines of `min_count` updates, or more to complete a tool call."""
    rng, lines = random.Random(1), []
    for update in itertools.chain.from_iterable(map(SHAPES[shape], itertools.repeat(rng))):
        if len(lines) >= min_count and update["sessionUpdate"] != "tool_call_update":
            break
        params = {"sessionId": SESSION_ID, "update": update}
        lines.append(encode_message(method="session/update", params=params))
    return len(lines), b"".join(lines)


def handle_call(call):
    if call["method"] == "initialize":
        return {
            "protocolVersion": 1,
            "agentCapabilities": {"mcpCapabilities": {"http": True}},
            "agentInfo": {"name": "flood", "version": "1"},
        }
    if call["method"] != "session/prompt":
        return {"sessionId": SESSION_ID} if call["method"] == "session/new" else {}
    shape, count, *pacing = call["params"]["prompt"][0]["text"].split()
    block_size, template = build_block(shape, min(int(count), 100 if shape == "large" else 1000))
    for _ in range(block_count := max(1, round(int(count) / block_size))):
        block = template.replace(b"@BLOCK@", b"%06d" % next(BLOCK_NUMBERS))
        for data in block.splitlines(keepends=True) if pacing else [block]:
            write_output(data)
            if pacing == ["reads"]:
                wait_until_read()
    return {"stopReason": "end_turn", "_meta": {"updates": block_count * block_size}}


def wait_until_read():
    time.sleep(POLL_SECONDS)
    while any(fcntl.ioctl(sys.stdout, termios.FIONREAD, bytes(4))):
        time.sleep(POLL_SECONDS)


def write_output(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    for call in map(json.loads, sys.stdin.buffer):
        if "id" in call:
            write_output(encode_message(id=call["id"], result=handle_call(call)))
