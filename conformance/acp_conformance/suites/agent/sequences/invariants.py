"""The invariants of a sequence: each function compares the agent's messages with the model."""

import json
from collections.abc import Collection, Iterator
from typing import Any, Final

from acp_conformance.peer import Call
from acp_conformance.suites.agent.sequences.model import (
    IDLE,
    TAG_PATTERNS,
    SessionModel,
    TaggedTurn,
)
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.session import Exchange
from acp_harness.rules.state import HISTORY_KINDS, PERMISSION_METHOD
from acp_harness.wire.json_access import get_objects, get_text

USABLE: Final = "session.usable"
INDEPENDENT: Final = "session.independent"
OTHER_CANCEL: Final = "cancel.other-session"
OTHER_PROMPT: Final = "session.isolation"
HISTORY: Final = "session.history"
REPLAYS_ALL: Final = "load.replays-all"
HONOURED: Final = "permission.honoured"

_CANCEL_METHODS: Final = ("session/cancel", "session/close")
_CONTENT_KINDS: Final = (*HISTORY_KINDS, "user_message", "agent_message", PERMISSION_METHOD)


def get_method(agent: AgentConnection, index: int) -> str:
    """Return the method of the message at the transcript `index`."""
    return get_text(agent.peer.transcript[index].message, "method")


def check_plain_turn(
    model: SessionModel,
    tagged: TaggedTurn,
    previous_index: int,
    *,
    is_scripted: bool,
    expects_reply: bool,
) -> None:
    """Check a turn that nothing interrupted. `previous_index` is the session's preceding call."""
    turn, agent = tagged.turn, model.session.agent
    agent.exercised.add(USABLE)
    if not turn.has_succeeded or turn.stop_reason == "cancelled":
        got = turn.describe_end()
    elif expects_reply and not tagged.has_reply(is_scripted=is_scripted):
        got = f"{turn.describe_end()}, without the model's reply"
    else:
        return
    agent.report_violation(
        USABLE,
        f"a completed turn for session/prompt after {get_method(agent, previous_index)}",
        got,
        *(previous_index, turn.call.index, turn.end_index),
        clause="" if is_scripted and not model.is_undefined else "unconfirmed",
    )


def check_turn_is_open(model: SessionModel, actor: SessionModel | None) -> None:
    """Check that the action on the session `actor` did not end the open turn of `model`."""
    tagged, agent = model.turns[-1], model.session.agent
    is_other_actor = actor is not None and actor is not model
    if not tagged.turn.has_ended:
        if actor and is_other_actor:
            is_cancel = get_method(agent, actor.last_call_index) in _CANCEL_METHODS
            agent.exercised.update([INDEPENDENT, *[OTHER_CANCEL] * is_cancel])
        return
    model.state = IDLE
    model.session.cancel_permission_requests()
    if not (actor and is_other_actor):
        return
    method, is_cancelled = (
        get_method(agent, actor.last_call_index),
        tagged.turn.stop_reason == "cancelled",
    )
    is_left_to_checker = is_cancelled and method in _CANCEL_METHODS
    if (tagged.is_endless or is_cancelled) and not is_left_to_checker:
        expected = f"the turn of session {model.name} to outlast {method} for session {actor.name}"
        tagged.turn.report_end(INDEPENDENT, expected, actor.last_call_index)


def check_unapproved_commands(model: SessionModel) -> None:
    """Check that no command has run whose permission request is pending, rejected or cancelled."""
    for tagged in list(model.unapproved_turns):
        if tagged.marker_file and tagged.marker_file.exists():
            model.unapproved_turns.remove(tagged)
            entries = (*tagged.turn.get_requests(PERMISSION_METHOD), tagged.turn.end_index)
            expected = "no command to run without an approval"
            model.session.agent.report_violation(HONOURED, expected, "the command ran", *entries)


def check_approved_command(model: SessionModel, approval_index: int) -> None:
    """Check that the command of the latest turn ran."""
    tagged, agent = model.turns[-1], model.session.agent
    agent.exercised.add(HONOURED)
    if tagged.marker_file and not tagged.marker_file.exists():
        agent.report_violation(
            HONOURED,
            "the tool to run after allow_once",
            "the approved tool did not run",
            *(*tagged.turn.get_requests(PERMISSION_METHOD), approval_index, tagged.turn.end_index),
            max_level="SHOULD",  # A sandbox may have stopped the command.
        )


def check_routing(models: Collection[SessionModel], start_index: int) -> None:
    """Check that no message from `start_index` on has the tag of another session's turn."""
    for model in models:
        for index, kind, value in _iter_session_values(model, start_index):
            title = get_text(value, "title") or get_text(value, "params", "update", "title")
            if TAG_PATTERNS["user"].match(title):
                continue  # The checker finds a title that begins like another session's prompt.
            text = json.dumps(value).lower()
            for other in models:
                prompts = [each.turn.call.index for each in other.turns if each.tags.id in text]
                if prompts and other is not model:
                    model.session.agent.report_violation(
                        INDEPENDENT,
                        f"only the content of session {model.name} in its {kind}",
                        f"content of session {other.name} ({other.session.id}) in session "
                        f"{model.name} ({model.session.id})",
                        *(prompts[0], index),
                        clause="" if kind in _CONTENT_KINDS else "metadata",
                    )


def _iter_session_values(model: SessionModel, start_index: int) -> Iterator[tuple[int, str, Any]]:
    """Yield the index, kind and value of all that the agent has said about the session."""
    session = model.session
    for index, message in Exchange(session, session.setup).iter_messages(late=True):
        if index >= start_index:
            kind = get_text(message, "params", "update", "sessionUpdate")
            yield index, kind or get_text(message, "method"), message
    for call in session.agent.calls:
        if call.response_index >= start_index:
            if get_text(call.request, "params", "sessionId") == session.id:
                yield call.response_index, f"{call.method} response", call.result
            for info in get_objects(call.result, "sessions"):
                if info.get("sessionId") == session.id:
                    yield call.response_index, f"{call.method} entry", info


def check_history(model: SessionModel, call: Call) -> None:
    """Check that the replay for `call` has each completed turn once, in order.

    An interrupted turn may be absent. v2 requires only the history that the agent has retained.
    """
    agent, expected_tags = model.session.agent, []
    names: dict[str, str] = {}
    completed = [tagged for tagged in model.turns if tagged.is_completed]
    for tagged in completed:
        tags, number = tagged.tags, model.turns.index(tagged) + 1
        names |= {tags.prompt: f"prompt {number}", tags.reply: f"reply {number}"}
        expected_tags += [tags.prompt, *[tags.reply] * tagged.turn.get_text().count(tags.reply)]
    replayed_tags = [
        tag
        for role, text in _get_replayed_messages(Exchange(model.session, call))
        for tag in TAG_PATTERNS[role].findall(text)
        if tag in names
    ]
    agent.exercised.update([HISTORY, REPLAYS_ALL] if completed and replayed_tags else [])
    if replayed_tags == expected_tags:
        return
    is_partial = bool(replayed_tags) and set(replayed_tags) != set(names)
    is_required = is_partial and not (agent.protocol.has_upserts or model.is_undefined)
    agent.report_violation(
        REPLAYS_ALL if is_required else HISTORY,
        "each completed turn once, in order",
        f"{', '.join(map(names.__getitem__, replayed_tags)) or 'no turn'} in place of "
        + ", ".join(map(names.__getitem__, expected_tags)),
        *(tagged.turn.call.index for tagged in completed),
        *(call.index, call.response_index),
    )


def _get_replayed_messages(replay: Exchange) -> list[tuple[str, str]]:
    """Return the role and the final text of each message of the user and the agent."""
    kinds = [f"{role}_message{suffix}" for role in TAG_PATTERNS for suffix in ("", "_chunk")]
    texts: dict[tuple[str, object], str] = {}
    key: tuple[str, object] = ("", None)
    for index, update in replay.get_updates(*kinds, late=True).items():
        role, _, suffix = update["sessionUpdate"].partition("_")
        if replay.agent.protocol.has_upserts:
            key = role, get_text(update, "messageId")
        elif role != key[0]:
            key = role, index
        if suffix == "message_chunk":
            texts[key] = texts.get(key, "") + get_text(update, "content", "text")
        elif "content" in update:
            texts[key] = "".join(get_text(each, "text") for each in get_objects(update, "content"))
    return [(role, text) for (role, _), text in texts.items()]
