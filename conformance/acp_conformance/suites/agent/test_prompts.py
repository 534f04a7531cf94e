"""Prompt turns, and the content that they may carry."""

import base64
import io
import wave

from acp_conformance.peer import Expect
from acp_conformance.peer.errors import NotApplicableError
from acp_conformance.suites.agent.support.actions import IMAGE, check_accepted
from acp_conformance.suites.agent.support.case import case
from acp_conformance.suites.agent.support.case_connection import AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.smoke_turn import SAY
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.jsonrpc import INVALID_PARAMS
from acp_harness.wire.transcript import Message

COMPACT = ("compact", "compress")
"""The names of the slash command that compacts a conversation."""


@case(
    *("prompt.text", "prompt.succeeds", "prompt.stop-reason", "prompt.message-id"),
    *("session.known-id", "schema.valid", "init.version-kept", "rpc.method-kind"),
    *("ext.method-prefix", "ext.trace-keys", "content.base64", "unstable.suggestions"),
    *("stdio.utf8", "stdio.one-line", "stdio.no-batch"),
    *("state.running", "state.idle", "prompt.user-message", "commands.names", "ext.meta-keys"),
    prompts=1,
)
async def test_plain_text(context: AgentContext) -> None:
    if (await context.require_working_model()).get_text():
        context.mark_unused("message ids", "prompt.message-id")
        context.mark_unused("prompt suggestions", "unstable.suggestions")


@case("prompt.resource-link", prompts=1)
async def test_a_resource_link(context: AgentContext) -> None:
    session = await context.open_session()
    path = session.workspace / "note.txt"
    path.write_text("A note.")
    block = {"type": "resource_link", "name": path.name, "uri": path.as_uri()}
    turn = await session.start_turn(SAY, blocks=[block])
    await check_accepted(turn, "prompt.resource-link", "a resource link")


@case("prompt.rich-content", "content.base64", prompts=1)
async def test_the_content_that_it_advertised(context: AgentContext) -> None:
    agent = await context.connect_shared()
    candidates = _build_optional_blocks(agent)
    blocks = [block for block in candidates if agent.supports_feature(f"prompt.{block['type']}")]
    if not blocks:
        raise NotApplicableError("the agent advertises no image, audio or embedded resource")
    turn = await (await context.open_session(agent)).run_turn(SAY, blocks=blocks)
    description = " and ".join(block["type"] for block in blocks) + " content"
    if not (turn.has_succeeded or turn.error_code == INVALID_PARAMS or context.config.scripted):
        # The agent may have forwarded it to a model that accepts only text.
        raise context.build_model_skip(f"a prompt with {description} got {turn.describe_end()}")
    await check_accepted(turn, "prompt.rich-content", description)
    context.mark_unused("binary content in its messages", "content.base64")


@case("prompt.rejects-content", prompts=3)
async def test_content_that_was_not_advertised(context: AgentContext) -> None:
    session = await context.open_session(await context.connect_probe())
    blocks = _build_optional_blocks(session.agent)
    unadvertised = [
        each for each in blocks if not session.agent.supports_feature(f"prompt.{each['type']}")
    ]
    for block in (*unadvertised[:2], {"type": f"_{NONEXISTENT_MARKER}"}):
        await session.send_unchecked_prompt(SAY, blocks=[block])


@case("compaction.lifecycle", "ext.open-values", "cap.update-kind")
async def test_compaction_and_a_notice(context: AgentContext) -> None:
    await context.require_scripted_model()
    session = await context.open_session()
    turn = await session.run_turn(SAY, "compact", {"notice": "Mind"})
    context.mark_unused("a field with an open enum", "ext.open-values")
    if turn.get_updates("compaction_update"):
        return
    if command := next((name for name in session.get_command_names() if name in COMPACT), None):
        turn = await session.run_turn(text=f"/{command}", expect=Expect.RESULT_OR_REFUSAL)
    if turn.get_updates("compaction_update"):
        return
    if command and turn.has_succeeded:
        context.mark_unused("compaction updates", "compaction.lifecycle")
    else:
        context.skip_rules("the agent reported no compaction", "compaction.lifecycle")


def _build_optional_blocks(agent: AgentConnection) -> list[Message]:
    """Return one block of each type that requires a capability."""
    resource = {"uri": (agent.cwd / "note.txt").as_uri(), "text": "A note."}
    audio = {"type": "audio", "mimeType": "audio/wav", "data": _encode_silent_wav()}
    return [IMAGE, audio, {"type": "resource", "resource": resource}]


def _encode_silent_wav() -> str:
    """Return 0.2 seconds of silence as a base64 WAV file."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(3200))
    return base64.b64encode(buffer.getvalue()).decode()
