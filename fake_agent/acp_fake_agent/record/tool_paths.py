"""Extracts the paths that a tool call or prompt names: the files that the agent may have read."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from acp_harness.cassette.rewrite import iterate_strings
from acp_harness.wire.json_access import (
    collect_strings,
    get_array,
    get_object,
    get_objects,
    get_text,
)
from acp_harness.wire.transcript import Message

_MAX_PATH_LENGTH = 4096
_MAX_MATCHED_PATHS = 200
_MAX_CD_TARGETS = 3
_DIRECTORY_KEYS = frozenset({"cwd", "workdir", "workingDirectory"})
_GREP_PREFIX = re.compile(r"\n([^\s:]{1,1000}+):")
_INPUT_KEYS = ("locations", "rawInput", "title")
_COMMAND_KEYS = frozenset({"command", "cmd", "args", "title"})
_SHELL_WORD = re.compile(r"""[^\s'"`<>|;&()=,]+""")
_QUOTED_TEXT = re.compile(r"""'([^'\n]+)'|"([^"\n]+)\"""")


def find_tool_call(message: Message) -> Message:
    """Return the tool call that the agent's `message` reports or asks permission for, or `{}`."""
    update = get_object(message, "params", "update")
    if "toolCallId" in update:
        return update
    params = get_object(message, "params")
    return get_object(params, "toolCall") or get_object(params, "subject", "toolCall")


def find_read_locations(message: Message) -> list[str]:
    """Return the paths that the agent's `message` declares to be read."""
    tool_call = find_tool_call(message)
    if tool_call.get("kind") != "read":
        return []
    return collect_strings(get_array(tool_call, "locations"), "path")


def list_candidate_paths(message: Message) -> list[str]:
    """Return each string and shell word in the input of a tool call that could be a path."""
    tool_call = find_tool_call(message)
    if not tool_call and "tool_call" not in message and message.get("method") != "terminal/create":
        return []
    inputs: list[Any] = [{key: tool_call[key] for key in _INPUT_KEYS if key in tool_call}]
    for item in get_objects(tool_call, "content") if "content" in tool_call else ():
        if "path" in item or "changes" in item:  # A diff, in v1 and in v2.
            inputs += collect_strings([item, *get_array(item, "changes")], "path")
    # Cursor's print mode has `{"tool_call": {"readToolCall": {"args": {...}}}}`.
    if "tool_call" in message:
        inputs += [get_object(call, "args") for call in get_object(message, "tool_call").values()]
    if message.get("method") == "terminal/create":
        inputs.append(
            {key: get_object(message, "params").get(key) for key in ("command", "args", "cwd")}
        )
    if not any(inputs):
        return []
    strings = list(iterate_strings(inputs))
    directories = [text for key, text in strings if key in _DIRECTORY_KEYS] or [""]
    paths: dict[str, None] = {}
    for key, text in strings:
        paths[text] = None
        if key in _COMMAND_KEYS:
            paths |= dict.fromkeys(_split_command(text, directories[0]))
    return [path for path in paths if len(path) < _MAX_PATH_LENGTH]


def list_matched_paths(message: Message) -> list[str]:
    """Return the path of each `path:text` line, as grep prints it, in a tool call's output."""
    tool_call, paths = find_tool_call(message), []
    if any(outputs := [tool_call.get("rawOutput"), tool_call.get("content")]):
        for _, text in iterate_strings(outputs):
            if ":" in text:
                paths += list(dict.fromkeys(_GREP_PREFIX.findall("\n" + text)))[:_MAX_MATCHED_PATHS]
    return paths


def iter_linked_paths(prompt_request: Message) -> Iterator[str]:
    """Yield the path of each `file:` resource link in a prompt."""
    for block in get_array(prompt_request, "params", "prompt"):
        if (uri := get_text(block, "uri")).startswith("file://"):
            yield unquote(uri.removeprefix("file://").partition("#")[0])


@lru_cache(maxsize=16)  # A tool call repeats its command in its title and in each update.
def _split_command(command: str, directory: str) -> list[str]:
    """Return the words of `command` as paths, relative to `directory` and to any `cd` target."""
    words = _SHELL_WORD.findall(command)
    targets = [target for word, target in pairwise(words) if word == "cd"][:_MAX_CD_TARGETS]
    words += [single or double for single, double in _QUOTED_TEXT.findall(command)]
    directories = [directory, *(os.path.join(directory, target) for target in targets)]
    prefixes = [os.path.join(parent, "") for parent in directories]
    return [word if word[0] == "/" else prefix + word for prefix in prefixes for word in words]
