"""Converts updates and stored history from v1's shapes to v2's."""

import re
from collections.abc import Iterable, Iterator

from acp_harness.protocol import V2
from acp_harness.protocol.builders import build_update
from acp_harness.wire.transcript import Message

_CHUNK_KINDS = ("user_message_chunk", "agent_message_chunk", "agent_thought_chunk")


def convert_update(update: Message) -> Iterator[Message]:
    """Yield the v2 form of `update`, or nothing if v2 has no such kind."""
    kind = update["sessionUpdate"]
    if kind in ("tool_call", "tool_call_update"):
        update = update | {"sessionUpdate": "tool_call_update"}
        if "content" in update:
            update["content"] = list(map(_convert_tool_content, update["content"]))
        yield update
    elif kind == "plan":
        yield V2.build_plan(update["entries"])
    elif kind in V2.update_kinds or kind in V2.unstable_update_kinds:
        yield update


def build_replay(session_id: str, history: Iterable[Message]) -> Iterator[tuple[str, Message]]:
    """Yield (session id, update) to replay `history`, with the `replay_complete` markers."""
    child_ids: dict[str, None] = {}
    cleared_messages: set[tuple[str, str, str]] = set()
    for params in history:
        for update in convert_update(params["update"]):
            kind = update["sessionUpdate"]
            if kind in _CHUNK_KINDS:
                # Cursor's profiles store chunks without an id.
                update = {"messageId": f"replayed-{len(cleared_messages)}"} | update
                if (
                    entity := (params["sessionId"], kind, update["messageId"])
                ) not in cleared_messages:
                    cleared_messages.add(entity)
                    cleared = build_update(
                        kind.removesuffix("_chunk"), messageId=entity[2], content=[]
                    )
                    yield params["sessionId"], cleared
            elif kind == "compaction_update" and update["status"] == "in_progress":
                update = update | {"summary": []}
            elif kind == "subagent_update":
                child_ids[update["sessionId"]] = None
                update = {
                    key: update[key] for key in update if key not in ("state", "capabilities")
                }
            yield params["sessionId"], update
    for completed_id in (*child_ids, session_id):
        yield completed_id, build_update("replay_complete")


def _convert_tool_content(content: Message) -> Message:
    if content["type"] != "diff":
        return content
    path, old_text = content["path"], content["oldText"]
    change = {
        "operation": "add" if old_text is None else "modify",
        "path": path,
        "fileType": "text",
    }
    patch = {"format": "git_patch", "text": _format_git_patch(path, old_text, content["newText"])}
    return {"type": "diff", "changes": [change], "patch": patch}


def _format_git_patch(path: str, old_text: str | None, new_text: str) -> str:
    from difflib import unified_diff

    name = _quote_path(path)
    header = f"diff --git {name} {name}\n" + ("new file mode 100644\n" if old_text is None else "")
    old_lines, new_lines = (
        re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old_text or "", new_text)
    )
    lines = unified_diff(old_lines, new_lines, "/dev/null" if old_text is None else name, name)
    ending = "\n\\ No newline at end of file\n"
    return header + "".join(line if line.endswith("\n") else line + ending for line in lines)


def _quote_path(path: str) -> str:
    """Quote `path` as Git does if it has control characters, quotes or backslashes."""
    escaped = re.sub(r'[\x00-\x1f"\\\x7f]', lambda match: f"\\{ord(match[0]):03o}", path)
    return path if escaped == path else f'"{escaped}"'
