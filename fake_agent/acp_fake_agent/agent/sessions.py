"""Session storage, turn execution and cancellation for every scripted agent."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from acp_fake_agent.agent.params import build_invalid_params_error
from acp_fake_agent.agent.server import IncomingCall, RpcServer
from acp_fake_agent.agent.session import Session
from acp_fake_agent.runtime.tasks import Task, TaskGenerator, Wait
from acp_fake_agent.scenario.steps import ScenarioError, Step
from acp_fake_agent.scenario_context import ScenarioContext
from acp_harness.protocol import V1, ProtocolVersion
from acp_harness.protocol.builders import build_update, build_update_notification
from acp_harness.protocol.version import has_capability
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.turns.base import Turn

MCP_HANDSHAKE_SECONDS = 2.0
_DRAFT_UPDATE_CAPABILITIES = {
    "cursor_update": ("session.cursors", "session.rewind"),
    "prompt_suggestions_update": ("session.promptSuggestions",),
}
"""Any one of them enables the update. v2 does not gate cursors, but only some clients use them."""
MODES = {"agent": "Uses every tool", "plan": "Plans before it acts", "ask": "Only answers"}


def build_select_option(
    id: str, current: str, options: list[Message], category: str, description: str
) -> Message:
    """Return a config option of type `select`."""
    head = {"id": id, "name": id.capitalize(), "description": description, "category": category}
    return head | {"type": "select", "currentValue": current, "options": options}


def build_mode_state(session: Session) -> Message:
    listed = [
        {"id": id, "name": id.title(), "description": description}
        for id, description in MODES.items()
    ]
    return {"currentModeId": session.settings["mode"], "availableModes": listed}


def build_mode_option(session: Session) -> Message:
    values = [{"value": id, "name": id.title(), "description": text} for id, text in MODES.items()]
    return build_select_option(
        "mode", session.settings["mode"], values, "mode", "How the agent works"
    )


def build_model_option(current: str, models: dict[str, str]) -> Message:
    values = [{"value": id, "name": name} for id, name in models.items()]
    return build_select_option("model", current, values, "model", "Which model answers")


class SessionAgent(RpcServer):
    """The base of the default agent and of Cursor's."""

    def __init__(self, script: ScenarioContext) -> None:
        super().__init__(script)
        self.protocol: ProtocolVersion = V1
        self.client: Message | None = None
        """The client's capabilities, once it has initialized."""
        self.sessions_by_id: dict[str, Session] = {}
        self.active_session_ids: set[str] = set()
        self.running_tasks: dict[str, Task] = {}
        """The task of the running turn or subagent, by session id."""
        self._reported_save_error = False

    def create_turn(self, session: Session, request_id: Any) -> "Turn":
        raise NotImplementedError

    def get_active_session(self, call: IncomingCall) -> Session:
        """Return the active session that `call` names, or raise `RpcError`."""
        raise NotImplementedError

    @property
    def reports_state(self) -> bool:
        """Whether the protocol version has `state_update`."""
        return "state_update" in self.protocol.update_kinds

    def supports_feature(self, feature: str) -> bool:
        """Return whether the client accepts `feature`; see `ProtocolVersion.supports_feature`."""
        return self.protocol.supports_feature(self.client, feature)

    def supports_update(self, kind: str) -> bool:
        """Return whether the client accepts updates of `kind`."""
        if paths := _DRAFT_UPDATE_CAPABILITIES.get(kind):
            return any(has_capability(self.client, path) for path in paths)
        return self.supports_feature(f"update.{kind}")

    def convert_update(self, update: Message) -> Iterable[Message]:
        """Return the updates that express `update`, which has v1's shape, on this connection."""
        return (update,)

    def send_update(self, session_id: str, kind: str, /, **fields: Any) -> None:
        for update in self.convert_update(build_update(kind, **fields)):
            self.link.send_message(build_update_notification(session_id, update))

    def report_state(self, session: Session, state: str, **fields: Any) -> None:
        """Send a `state_update` with the session's background work, if the version has one."""
        if self.reports_state:
            session.state = state
            background = [work.reference for work in session.background_work.values()]
            self.send_update(
                session.id, "state_update", state=state, background=background, **fields
            )

    def switch_mode(self, session: Session, mode: str) -> None:
        session.settings["mode"] = mode
        self.send_update(session.id, "current_mode_update", currentModeId=mode)

    def find_session(self, session_id: str) -> Session | None:
        """Return the session with `session_id` from memory or from the state directory."""
        if session_id not in self.sessions_by_id and (
            info := self.script.state.get_session_info(session_id)
        ):
            self.sessions_by_id[session_id] = Session.from_stored_info(info)
        return self.sessions_by_id.get(session_id)

    def list_newest_first(self, cwd: str | None) -> list[Session]:
        stored = map(
            Session.from_stored_info, self.script.state.iter_sessions(exclude=self.sessions_by_id)
        )
        sessions = [
            session
            for session in (*stored, *self.sessions_by_id.values())
            if cwd in (None, session.cwd)
        ]
        return sorted(sessions, key=lambda session: (session.updated, session.id), reverse=True)

    def save_session(self, session: Session) -> None:
        """Store `session`. If that fails, it remains usable in this process only."""
        try:
            if session.root.id in self.sessions_by_id:
                session.root.save_state(self.script.state)
        except OSError as error:
            if not self._reported_save_error:
                self.link.queue_stderr(f"acp-fake-agent: sessions will not be kept: {error}\n")
            self._reported_save_error = True

    def activate_session(
        self, session: Session, params: Message, *, interrupt: bool = True
    ) -> None:
        """Make `session` ready for prompts, with the roots and MCP servers of `params`."""
        if interrupt:
            self.interrupt_turn(session.id)
        session.close_mcp_servers()
        session.cwd, session.roots = params["cwd"], params.get("additionalDirectories") or []
        self.sessions_by_id[session.id] = session
        self.active_session_ids.add(session.id)
        for config in params.get("mcpServers") or ():
            from acp_fake_agent.steps.mcp import McpServer

            try:
                session.servers.append(McpServer(self.link, config, session.cwd))
            except (OSError, ValueError, KeyError, TypeError) as error:
                cause = type(error).__name__  # The error message may contain the server's secrets.
                self.link.queue_stderr(f"acp-fake-agent: an MCP server is not used ({cause})\n")
        if session.servers:
            self.link.start_task(_close_servers_on_exit(session)).advance_generator()

    def interrupt_turn(self, session_id: str) -> None:
        if task := self.running_tasks.get(session_id):
            from acp_fake_agent.steps.executor import TurnStopped

            task.advance_generator(TurnStopped())

    def cancel_turn(self, call: IncomingCall) -> None:
        self.interrupt_turn(call.params["sessionId"])

    def prepare_turn(self, session: Session, call: IncomingCall) -> tuple["Turn", list[Step]]:
        """Return the turn for the prompt `call` and its steps. Raise -32602 for an invalid cue."""
        turn = self.create_turn(session, call.id)
        texts = (block["text"] for block in call.params["prompt"] if block["type"] == "text")
        try:
            return turn, self.script.select_steps("\n".join(texts), turn)
        except ScenarioError as error:
            raise build_invalid_params_error(f"bad cue: {error}") from None

    def run_turn(self, turn: "Turn", steps: list[Step]) -> TaskGenerator[str]:
        """Execute `steps` and return the stop reason."""
        from acp_fake_agent.steps.executor import TurnStopped

        try:
            if turn.is_first and (
                handshakes := [server.handshake for server in turn.session.servers]
            ):
                yield Wait(
                    lambda: all(job.done for job in handshakes), seconds=MCP_HANDSHAKE_SECONDS
                )
            yield from turn.run_steps(steps)
        except TurnStopped as stop:
            return stop.reason
        finally:
            self.save_session(turn.session)
        return "end_turn"

    def run_prompt(self, call: IncomingCall) -> TaskGenerator[Message]:
        """Serve a v1 `session/prompt`, whose response ends the turn. It cancels a running turn."""
        session = self.get_active_session(call)
        turn, steps = self.prepare_turn(session, call)
        self.interrupt_turn(session.id)
        self.running_tasks[session.id] = call.task
        try:
            turn.insert_prompt(call.params["prompt"])
            self.save_session(session)
            return {"stopReason": (yield from self.run_turn(turn, steps))}
        finally:
            if self.running_tasks.get(session.id) is call.task:
                del self.running_tasks[session.id]

    def run_hook_steps(
        self, call: IncomingCall, result: Any, steps: list[Step]
    ) -> TaskGenerator[None]:
        from acp_fake_agent.steps.executor import TurnStopped

        named = (part.get("sessionId") for part in (result, call.params) if isinstance(part, dict))
        session_id = next((candidate for candidate in named if isinstance(candidate, str)), "")
        if (session := self.find_session(session_id)) is None:
            session = Session("", {})
            session.id = session_id
        turn = self.create_turn(session, call.id)
        turn.values = turn.get_placeholders()
        try:
            yield from turn.execute_steps(steps)
        except TurnStopped:
            return


def _close_servers_on_exit(session: Session) -> TaskGenerator[None]:
    """Close the MCP servers of `session` when the process exits."""
    try:
        yield Wait(lambda: not session.servers)
    except GeneratorExit:
        session.close_mcp_servers()
        raise
