"""Prompt turns: accepted content, stop reasons and message ids."""

from typing import Final

from acp_harness.protocol import Turn
from acp_harness.rules.assertions import describe_turn_end
from acp_harness.rules.clauses import Functional, Inferred, Spec
from acp_harness.rules.section import Section
from acp_harness.rules.state import MAX_FINDINGS, Call, Connection, Session
from acp_harness.wire.json_access import collect_strings, get_array, get_integer
from acp_harness.wire.jsonrpc import AUTH_REQUIRED
from acp_harness.wire.transcript import AGENT

section = Section("Prompt turns")

PROMPT_TEXT = section.add_rule(
    "prompt.text",
    "Every agent takes text in a prompt.",
    ("agent", "probe"),
    Spec("All Agents MUST support text content blocks when included in prompts."),
    page="content#text-content",
)
PROMPT_RESOURCE_LINK = section.add_rule(
    "prompt.resource-link",
    "Every agent takes resource links in a prompt.",
    ("agent", "probe"),
    Spec(
        "As a baseline, all Agents MUST support `text` and `resource_link` content blocks in "
        "`session/prompt` requests."
    ),
    Spec(
        "As a baseline, Agents that advertise `session` MUST support `text` and `resource_link` "
        "content blocks in `session/prompt` requests.",
        page="initialization#session-prompt-capabilities",
        versions=(2,),
    ),
    Inferred(
        name="dropped",
        summary="The model receives a linked file's name or text.",
        page="content#resource-link",
    ),
    page="initialization#prompt-capabilities",
)
PROMPT_RICH_CONTENT = section.add_rule(
    "prompt.rich-content",
    "The agent takes the images, audio and embedded resources that it advertised.",
    ("agent", "probe"),
    Functional(),
    Functional(page="initialization#session-prompt-capabilities", versions=(2,)),
    Inferred(
        name="dropped",
        summary="The model receives the text of an embedded resource.",
        page="content#embedded-resource",
    ),
    page="initialization#prompt-capabilities",
    required_capability="agentCapabilities.promptCapabilities",
)
PROMPT_SUCCEEDS = section.add_rule(
    "prompt.succeeds",
    "A valid prompt gets a result, not an error.",
    ("agent", "probe"),
    Functional(summary="No valid prompt fails reproducibly while other prompts succeed."),
    Inferred(
        name="unconfirmed",
        summary="No valid prompt fails, although the cause may lie outside the agent.",
    ),
    page="prompt-turn",
)
PROMPT_STOP_REASON = section.add_rule(
    "prompt.stop-reason",
    "A turn's result has one of the stop reasons `end_turn`, `max_tokens`, `max_turn_requests`, "
    "`refusal` and `cancelled`.",
    ("agent", "passive"),
    Spec("When an Agent stops a turn, it MUST specify the corresponding `StopReason`"),
    Inferred(
        "The Client cancels the turn",
        name="not-cancelled",
        summary="`cancelled` ends only a turn that the client cancelled.",
    ),
    Spec(
        "When an Agent stops foreground work, it SHOULD specify the corresponding `stopReason` "
        "on an idle `state_update` session update.",
        page="prompt-lifecycle#stop-reasons",
        summary="The `idle` update that ends foreground work has a stop reason.",
        versions=(2,),
    ),
    Inferred(
        "`cancelled` means the user or Client chose to stop the work, not that the Agent hit a "
        "limit or failed.",
        page="prompt-lifecycle#stop-reasons",
        name="not-cancelled",
        versions=(2,),
    ),
    Spec(
        "This stop reason carries the failure in an `error` field beside `stopReason`, which "
        "the Agent SHOULD include:",
        page="prompt-lifecycle#failures",
        name="error",
        versions=(2,),
    ),
    page="prompt-turn#stop-reasons",
)
PROMPT_MESSAGE_ID = section.add_rule(
    "prompt.message-id",
    "A `messageId` is not shared by two messages.",
    ("agent", "passive"),
    Inferred("Chunks with the same `messageId` belong to the same message."),
    Spec(
        "Agents MUST assign distinct message IDs to distinct inserted submissions, even if "
        "their content is identical.",
        page="prompt-lifecycle#2-prompt-accepted",
        versions=(2,),
    ),
    Inferred(
        "The Agent MUST NOT reuse an ID for a different entity of the same type within a session.",
        page="prompt-lifecycle#entity-ids",
        name="agent-message",
        summary="The reply to a prompt does not continue a message of earlier work.",
        versions=(2,),
    ),
    page="prompt-turn#message-ids",
)


_RULE_BY_BLOCK_TYPE: Final = {"text": PROMPT_TEXT, "resource_link": PROMPT_RESOURCE_LINK}


@section.on_turn_end()
def _record_successful_turn(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    """Records the evidence of a successful turn. An error may originate in the model."""
    if turn.error is None:
        conn.mark_exercised(PROMPT_STOP_REASON, AGENT)
    if turn.error is None and turn.stop_reason != "cancelled":
        conn.mark_exercised(PROMPT_SUCCEEDS, AGENT)
        for kind in collect_strings(get_array(call.params, "prompt"), "type"):
            conn.mark_exercised(_RULE_BY_BLOCK_TYPE.get(kind, PROMPT_RICH_CONTENT), AGENT)


class _FailedPrompts(list[tuple[int, int, str]]):
    """The prompt index, end index and error description of valid prompts that failed."""


@section.on_turn_end()
def _record_failed_prompt(conn: Connection, session: Session, call: Call, turn: Turn) -> None:
    failures = conn.check_state.get_instance(_FailedPrompts)
    is_excused = call.expected_errors or call.overlapped or call.withdrawn or turn.cancel_requested
    has_failed = turn.error is not None and get_integer(turn.error, "code") != AUTH_REQUIRED
    if has_failed and not (is_excused or conn.checks_suppressed) and len(failures) < MAX_FINDINGS:
        failures.append((call.index, conn.index, describe_turn_end(turn)))


@section.on_recording_end()
def _check_failed_prompts(conn: Connection) -> None:
    for prompt_index, end_index, got in conn.check_state.get_instance(_FailedPrompts):
        expected = "a result for a valid prompt"
        conn.report_violation(
            PROMPT_SUCCEEDS,
            AGENT,
            expected,
            got,
            prompt_index,
            clause="unconfirmed",
            offending_index=end_index,
        )
