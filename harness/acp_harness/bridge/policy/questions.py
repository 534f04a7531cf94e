"""Turning Cursor's question form into OpenCode's."""

from typing import Any

from acp_harness.bridge.policy.values import Json, find_string, is_nonblank, omit_keys

MAX_LABEL_LENGTH = 30


def repair_questions(arguments: Json) -> Json:
    """Return the arguments of a `question` call in OpenCode's format."""
    questions = arguments.get("questions")
    if not isinstance(questions, list):
        return arguments
    return {"questions": [_repair_question(item, arguments.get("title")) for item in questions]}


def _repair_question(item: Any, title: Any) -> Any:
    if not isinstance(item, dict):
        return item
    repaired = omit_keys(item, "id", "prompt", "text", "allow_multiple")
    if (question := find_string(item, "question", "prompt", "text")) is not None:
        repaired["question"] = question
    if header := next(filter(is_nonblank, (item.get("header"), title, question)), None):
        repaired["header"] = _truncate_label(header)
    if isinstance(item.get("allow_multiple"), bool):
        repaired.setdefault("multiple", item["allow_multiple"])
    if isinstance(item.get("options"), list):
        repaired["options"] = [_repair_option(option) for option in item["options"]]
    return repaired


def _repair_option(option: Any) -> Any:
    if isinstance(option, str):
        return {"label": _truncate_label(option), "description": option}
    if not isinstance(option, dict):
        return option
    label = find_string(option, "label", "title", "text") or ""
    description = option["description"] if is_nonblank(option.get("description")) else label
    other_fields = omit_keys(option, "id", "title", "text")
    return other_fields | {
        "label": _truncate_label(label) or _truncate_label(description),
        "description": description,
    }


def _truncate_label(text: str) -> str:
    return text.strip()[:MAX_LABEL_LENGTH]
