"""Agents that differ from the plain one. Each needs its own start of the client."""

from acp_conformance.peer.connection import ONE_RESPONSE
from acp_conformance.peer.errors import CaseSkippedError, ResponseTimeoutError, SubjectFailureError
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.client_process import ClientProcess
from acp_conformance.suites.client.support.stub_agent import (
    DEFAULT_OPTIONS,
    StubAgentConfig,
    build_select_option,
)
from acp_conformance.suites.client.support.turn import Turn
from acp_harness.rules import NONEXISTENT_MARKER, check
from acp_harness.wire.json_access import get_nested, get_object
from acp_harness.wire.jsonrpc import INTERNAL_ERROR
from acp_harness.wire.transcript import AGENT, CLIENT

_GATED_RULES = ("cap.agent-method", "cap.prompt-content", "cap.mcp-transport", "cap.session-fields")
_CHOICE_RULES = ("mode.set-listed", "config.set-valid")
_NO_EXIT_REASON = "the client does not exit, so nothing shows how it handles an error"
_NO_EXIT_REMEDY = "give a command that exits when the turn ends"
UNKNOWN_VERSION = 99
UNKNOWN_CODE = 4242


@case("init.any-capabilities", "auth.method-id", *_GATED_RULES, *_CHOICE_RULES)
async def test_an_agent_without_capabilities(context: ClientContext) -> None:
    """A command that asks for an optional feature may fail."""
    rule, smoke_run = "init.any-capabilities", await context.runner.get_smoke_run()
    process = await context.start_client(StubAgentConfig(is_minimal=True))
    if not smoke_run.prompts:
        await process.wait_optional(lambda: process.has_exited)
    try:
        await context.wait_for_plain_turn(process)
    except SubjectFailureError as error:
        if _uses_optional_features(smoke_run):
            raise CaseSkippedError(f"the command needs an optional feature: {error}") from None
        expected = "a turn, as with any agent"
        _report_reaction(context, process, "protocolVersion", rule, expected, str(error))
    context.outcome.exercised.add(rule)


@case("init.version-refused")
async def test_an_agent_of_a_later_version(context: ClientContext) -> None:
    process = await context.start_client(StubAgentConfig(reported_version=UNKNOWN_VERSION))
    peer, rule, expected = process.agents[0].peer, "init.version-refused", "the connection closed"
    try:
        await process.wait_until(
            lambda: peer.close_reason or (rule, CLIENT) in peer.checker.exercised, expected
        )
    except ResponseTimeoutError as error:
        _report_reaction(context, process, "protocolVersion", rule, expected, str(error))


@case("config.unknown")
async def test_an_agent_with_unknown_options(context: ClientContext) -> None:
    """Both kinds are sent together. Only if that fails does a second run distinguish them."""
    await context.runner.require_prompt()
    rule, custom = "config.unknown", f"_{NONEXISTENT_MARKER}"
    tone = build_select_option("tone", "dry", category=custom)
    selects = (build_select_option("plain", "a"), tone, *DEFAULT_OPTIONS)
    slider = {"id": "heat", "name": "heat", "type": custom, "currentValue": 0.5}
    failure = None
    for options, description, clause in (
        ((slider, *selects), "an unknown type", "type"),
        (selects, "a missing or unknown category", ""),
    ):
        process = await context.start_client(StubAgentConfig(options=options))
        try:
            await context.wait_for_plain_turn(process)
            break
        except SubjectFailureError as error:
            failure = process, f"a turn despite an option of {description}", str(error), clause
    if failure:
        _report_reaction(context, failure[0], "configOptions", rule, *failure[1:])
    context.outcome.exercised.add(rule)


@case("error.unknown-code")
async def test_an_agent_with_an_error_code_of_its_own(context: ClientContext) -> None:
    """Unless the client exits as failed, a run with -32603 shows how it handles a known code."""
    await context.runner.require_prompt()
    if not context.runner.behavior.exits_after_turn:
        raise CaseSkippedError(_NO_EXIT_REASON, _NO_EXIT_REMEDY)
    process, reaction = await _observe_prompt_error(context, UNKNOWN_CODE)
    if reaction:
        _, usual = await _observe_prompt_error(context, INTERNAL_ERROR)
        if usual != reaction:
            expected = f"the same as for error {INTERNAL_ERROR}: the client {usual or 'fails'}"
            got = f"it {reaction}"
            _report_reaction(context, process, "code", "error.unknown-code", expected, got)
    context.outcome.exercised.add("error.unknown-code")


@case("delete.gone-is-fine")
async def test_an_agent_that_has_lost_a_deleted_session(context: ClientContext) -> None:
    smoke_run, rule = await context.runner.require_prompt(), "delete.gone-is-fine"
    if not smoke_run.has_called("session/delete"):
        remedy = "give a command that makes the client delete a session"
        raise CaseSkippedError("the client did not delete a session", remedy)
    if not context.runner.behavior.exits_after_turn:
        raise CaseSkippedError(_NO_EXIT_REASON, _NO_EXIT_REMEDY)
    process = await context.start_client(StubAgentConfig(rejects_deletions=True))
    try:
        await context.wait_for_plain_turn(process)
    except SubjectFailureError as error:
        expected = "the same run as after a successful session/delete"
        _report_reaction(context, process, "code", rule, expected, str(error))
    context.outcome.exercised.add(rule)


@case("update.any-order")
async def test_an_agent_that_responds_after_the_turn(context: ClientContext) -> None:
    """The turn's `idle` is also repeated, and has no stop reason."""
    await context.runner.require_prompt()
    if not context.runner.behavior.exits_after_turn:
        reason = "the client does not exit, so nothing shows that it saw the turn's end"
        raise CaseSkippedError(reason, _NO_EXIT_REMEDY)
    process = await context.start_client(StubAgentConfig(responds_after_turn=True))
    try:
        await context.wait_for_plain_turn(process)
    except SubjectFailureError as error:
        expected = "the turn's end at an idle without a stop reason, before the response"
        _report_reaction(
            context, process, "messageId", "update.any-order", expected, str(error), "stop-reason"
        )
    context.outcome.exercised.add("update.any-order")


@case(ONE_RESPONSE)
async def test_an_agent_that_sends_updates_with_a_new_session(context: ClientContext) -> None:
    """That is legal, and has frozen clients that had not yet registered the session's id."""
    if not context.runner.behavior.ping_method:
        await context.open_turn()  # Finds a method to which the client responds.
    process = await context.start_client(StubAgentConfig(sends_early_updates=True, holds_turn=True))
    await process.wait_until(
        lambda: process.has_exited or any(agent.roots for agent in process.agents), "a session"
    )
    for agent in process.agents:
        for session_id in list(agent.roots)[:1]:
            context.connections.append(Turn(process, agent, session_id, context.runner.behavior))
            await context.connections[-1].wait_until_processed()


async def _observe_prompt_error(
    context: ClientContext, code: int
) -> tuple[ClientProcess, str | None]:
    """Return the reaction to a prompt that fails with `code`: None for a non-zero exit status."""
    process = await context.start_client(StubAgentConfig(prompt_error_code=code))
    try:
        await context.wait_for_plain_turn(process, may_fail=True)
    except ResponseTimeoutError:
        return process, "does not exit"
    if not process.exit_status:
        return process, "exits with 0"
    return process, "is killed" if process.exit_status < 0 else None


def _uses_optional_features(process: ClientProcess) -> bool:
    """Return whether the client used an optional feature before or in its first prompt."""
    agent, _, index = process.prompts[0]
    minimal_result = agent.build_minimal_initialize_result()
    checker = check(
        entry._replace(message=get_object(entry.message) | {"result": minimal_result})
        if get_nested(entry.message, "result", "protocolVersion")
        else entry
        for entry in agent.peer.transcript[: index + 1]
    )
    is_gated = any(finding.rule in _GATED_RULES for finding in checker.findings)
    return is_gated or any((rule, CLIENT) in checker.exercised for rule in _CHOICE_RULES)


def _report_reaction(
    context: ClientContext,
    process: ClientProcess,
    key: str,
    rule: str,
    expected: str,
    got: str,
    clause: str = "",
) -> None:
    """Report a violation at our first response whose result or error has `key`."""
    peer = (process.prompts[0].agent if process.prompts else process.agents[-1]).peer
    indexes = (
        index
        for index, (sender, message, *_) in enumerate(peer.transcript)
        if sender == AGENT and any(get_nested(message, part, key) for part in ("result", "error"))
    )
    context.create_connection(peer).report_violation(
        rule, expected, got, next(indexes, 0), clause=clause
    )
