"""One plain turn, in which the checker sees whatever the client sends by itself."""

from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.stub_agent import MAX_AUTH_ERRORS

_UNCONDITIONAL_RULES = (
    *("stdio.utf8", "stdio.one-line", "stdio.stdin-clean", "stdio.no-batch", "rpc.envelope"),
    *("rpc.id-plain", "rpc.id-unique", "rpc.method-kind", "schema.valid", "ext.no-root-fields"),
    *("ext.method-prefix", "init.version-kept", "init.info", "init.repeat", "prompt.not-empty"),
)
_ACTIONS_BY_RULE = {
    "init.first": "open a session",
    "path.absolute": "open a session",
    "session.setup-first": "send a prompt",
    "content.base64": "send an image, audio or a binary resource",
    "ext.trace-keys": "send trace context in _meta",
    "cap.agent-method": "call an optional method, such as session/load",
    "cap.prompt-content": "send an image, audio or an embedded resource",
    "cap.mcp-transport": "pass an http or sse MCP server",
    "cap.session-fields": "pass additional directories or a system prompt",
    "auth.method-id": "log in",
    "ext.meta-keys": "send _meta",
    "prompt.key-reuse": "send an idempotencyKey",
    "mcp.unique-names": "pass two MCP servers",
    "resume.same-cwd": "resume a session that it created",
    "replay.one-at-a-time": "request a replay",
    "sysprompt.text-only": "pass a system prompt",
    "list.cursor-opaque": "ask for a second page of session/list",
    "mode.set-listed": "call session/set_mode",
    "config.set-valid": "set a config option",
    "config.over-modes": "set a config option",
}


@case(*_UNCONDITIONAL_RULES, *_ACTIONS_BY_RULE)
async def test_a_plain_turn(context: ClientContext) -> None:
    await context.runner.get_smoke_run()
    for rule, action in _ACTIONS_BY_RULE.items():
        _skip_missing_action(context, rule, action)


@case("auth.after-logout")
async def test_a_prompt_after_logout(context: ClientContext) -> None:
    """The client may log in again or exit. It may not repeat the prompt indefinitely."""
    rule = "auth.after-logout"
    _skip_missing_action(context, rule, "prompt after a logout")
    for agent in (await context.runner.get_smoke_run()).agents:
        connection, indexes = context.create_connection(agent.peer), agent.auth_error_indexes
        if len(indexes) > MAX_AUTH_ERRORS:
            got = f"the prompt again, {MAX_AUTH_ERRORS} times"
            connection.report_violation(rule, "a login, or an exit", got, *indexes[:2])
        elif indexes:
            connection.exercised.add(rule)


def _skip_missing_action(context: ClientContext, rule: str, action: str) -> None:
    remedy = f"give a command that makes the client {action}"
    context.skip_rules(f"the client did not {action}", rule, remedy=remedy)
