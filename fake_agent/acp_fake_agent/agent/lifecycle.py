"""The default agent's session methods that all versions share, from `session/new` to deletion."""

from acp_fake_agent.agent.config import ConfigurableAgent
from acp_fake_agent.agent.dialects import Dialect
from acp_fake_agent.agent.params import build_invalid_params_error
from acp_fake_agent.agent.server import Handler, IncomingCall
from acp_fake_agent.agent.session import CHILD_ID_INFIX, Session, is_subagent_update
from acp_fake_agent.scenario_context import ScenarioContext
from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

PAGE_SIZE = 20
MAX_TITLE_LENGTH = 1000

_ARCHIVED_FILTERS = {"exclude": (False,), "include": (False, True), "only": (True,)}


class LifecycleAgent(ConfigurableAgent):
    """Creates, restores, lists and closes sessions."""

    dialect: Dialect

    def __init__(self, script: ScenarioContext) -> None:
        super().__init__(script)
        self._page_ends: dict[str, tuple[float, str]] = {}
        """The sort key of the last listed session, by cursor."""

    def build_session_handlers(self) -> dict[str, Handler]:
        return {
            "session/new": self._create_session,
            "session/resume": lambda call: self.open_session(self.get_existing_session(call), call),
            "session/fork": self._fork_session,
            "session/options": self._preview_options,
            "session/status": self._get_session_status,
            "session/list": self._list_sessions,
            "session/close": self._close_session,
            "session/delete": self._delete_session,
            "session/archive": self._set_archived,
            "session/unarchive": self._set_archived,
            "session/set_title": self._set_title,
            "session/set_config_option": self.set_config_option,
        }

    def get_active_session(self, call: IncomingCall) -> Session:
        session = self.get_existing_session(call)
        if session.id not in self.active_session_ids:
            raise RpcError(jsonrpc.NOT_FOUND, data={"sessionId": session.id})
        return session

    def get_existing_session(self, call: IncomingCall) -> Session:
        """Return the active or stored session that `call` names, or raise -32002."""
        if (session := self._find_root_session(call)) is None:
            raise RpcError(jsonrpc.NOT_FOUND, data={"sessionId": call.params["sessionId"]})
        return session

    def open_session(
        self, session: Session, call: IncomingCall, *, interrupt: bool = True
    ) -> Message:
        """Apply the setup request `call` to `session`, and return the setup result."""
        if (system_prompt := call.params.get("systemPrompt")) is not None:
            block_types = {block["type"] for block in system_prompt["content"]}
            if system_prompt["mode"] != "append" or block_types != {"text"}:
                raise build_invalid_params_error(
                    "systemPrompt needs the mode append and text blocks"
                )
        self.apply_initial_values(session, call.params.get("configOptions") or [])
        self.activate_session(session, call.params, interrupt=interrupt)
        self.dialect.handle_session_opened(session, call)
        return self.dialect.build_setup_result(session)

    def cancel_turn(self, call: IncomingCall) -> None:
        if session := self.sessions_by_id.get(call.params["sessionId"]):
            self.dialect.stop_session_work(session, is_closing=False)
        super().cancel_turn(call)

    def _deactivate_session(self, session: Session) -> None:
        self.dialect.stop_session_work(session, is_closing=True)
        self.interrupt_turn(session.id)
        self.active_session_ids.discard(session.id)
        session.close_mcp_servers()

    def _create_session(self, call: IncomingCall) -> Message:
        session = Session(call.params["cwd"], self.build_default_settings())
        return {"sessionId": session.id, **self.open_session(session, call)}

    def _fork_session(self, call: IncomingCall) -> Message:
        source = self.get_existing_session(call)
        stored = source.read_history(self.script.state)
        history = [params["update"] for params in stored if not is_subagent_update(params)]
        if (cursor := call.params.get("cursorId")) is not None:
            cursors = [update.get("cursorId") for update in history]
            if cursor not in cursors:
                raise build_invalid_params_error("unknown cursorId")
            del history[cursors.index(cursor) + 1 :]
        session = Session(call.params["cwd"], dict(source.settings))
        session.counter = source.counter
        for update in history:
            session.append_history(update)
        return {"sessionId": session.id, **self.open_session(session, call)}

    def _preview_options(self, call: IncomingCall) -> Message:
        if call.params.get("sessionId") is None:
            session = Session(call.params["cwd"], self.build_default_settings())
        else:
            session = self.get_existing_session(call)
        return self.dialect.build_setup_result(session)

    def _get_session_status(self, call: IncomingCall) -> Message:
        is_active = self.get_existing_session(call).id in self.active_session_ids
        return {"status": "open" if is_active else "saved"}

    def _list_sessions(self, call: IncomingCall) -> Message:
        archived = call.params.get("archived")
        archived_values = _ARCHIVED_FILTERS.get("exclude" if archived is None else archived)
        if archived_values is None:
            raise build_invalid_params_error(
                f"archived must be one of {', '.join(_ARCHIVED_FILTERS)}"
            )
        sessions = self.list_newest_first(call.params.get("cwd"))
        sessions = [session for session in sessions if session.archived in archived_values]
        if (cursor := call.params.get("cursor")) is not None:
            if (page_end := self._page_ends.get(cursor)) is None:
                raise build_invalid_params_error("unknown cursor")
            sessions = [session for session in sessions if (session.updated, session.id) < page_end]
        result: Message = {"sessions": list(map(_build_list_entry, sessions[:PAGE_SIZE]))}
        if len(sessions) > PAGE_SIZE:
            last = sessions[PAGE_SIZE - 1]
            result["nextCursor"] = f"after {last.id} {last.updated}".encode().hex()
            self._page_ends[result["nextCursor"]] = last.updated, last.id
        return result

    def _close_session(self, call: IncomingCall) -> Message:
        if session := self._find_root_session(call):
            self._deactivate_session(session)
        return {}

    def _delete_session(self, call: IncomingCall) -> Message:
        self._close_session(call)
        self.sessions_by_id.pop(call.params["sessionId"], None)
        self.script.state.delete_session(call.params["sessionId"])
        return {}

    def _set_archived(self, call: IncomingCall) -> Message:
        session = self.get_existing_session(call)
        session.archived = call.method == "session/archive"
        if session.archived:
            self._deactivate_session(session)
        self.save_session(session)
        return {}

    def _set_title(self, call: IncomingCall) -> Message:
        session, title = self.get_existing_session(call), call.params["title"].strip()
        if not 0 < len(title) <= MAX_TITLE_LENGTH:
            raise build_invalid_params_error(f"title must have 1 to {MAX_TITLE_LENGTH} characters")
        session.title = title
        self.save_session(session)
        if session.id in self.active_session_ids and self.reports_state:
            self.send_update(session.id, "session_info_update", title=title)
        return {"title": title}

    def _find_root_session(self, call: IncomingCall) -> Session | None:
        if CHILD_ID_INFIX in call.params["sessionId"]:
            raise build_invalid_params_error("a subagent's session can only be cancelled")
        return self.find_session(call.params["sessionId"])


def _build_list_entry(session: Session) -> Message:
    roots = {"additionalDirectories": session.roots} if session.roots else {}
    return session.to_list_entry() | roots | {"archived": session.archived}
