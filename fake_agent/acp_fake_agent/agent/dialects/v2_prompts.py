"""The v2 prompt lifecycle: insertion, held prompts, idempotency keys and foreground work."""

from collections import defaultdict, deque
from hashlib import sha256
from typing import TYPE_CHECKING

from acp_fake_agent.agent.params import build_invalid_params_error
from acp_fake_agent.agent.server import IncomingCall, RequestCancelledError
from acp_fake_agent.agent.session import Session
from acp_fake_agent.runtime.tasks import TaskGenerator, Wait
from acp_fake_agent.scenario.steps import Step
from acp_harness.wire import jsonrpc
from acp_harness.wire.jsonrpc import RpcError
from acp_harness.wire.transcript import Message

if TYPE_CHECKING:
    from acp_fake_agent.agent.default import DefaultAgent
    from acp_fake_agent.agent.turns.base import Turn

_KEY_RECORD = "_idempotency_key"
"""The kind of the history entries that store keys. No version replays this kind."""
_BLOCK_TYPES = ("text", "resource_link", "image", "audio", "resource")


class PromptScheduler:
    """Inserts each session's prompts in order, and runs their turns one after another."""

    def __init__(self, agent: "DefaultAgent") -> None:
        self._agent = agent
        self._held_prompts: dict[str, list[IncomingCall]] = defaultdict(list)
        self._inserted_turns: dict[str, deque[tuple[Turn, list[Step]]]] = defaultdict(deque)
        self._message_ids: dict[str, dict[str, str]] = {}
        """For each session, the message id by digest of the idempotency key."""

    def accept_prompt(self, call: IncomingCall) -> TaskGenerator[Message]:
        """Return the result of `session/prompt` once its user message is inserted."""
        agent, blocks = self._agent, call.params["prompt"]
        session = agent.get_active_session(call)
        if not blocks or any(block["type"] not in _BLOCK_TYPES for block in blocks):
            raise build_invalid_params_error(f"prompt needs blocks of {', '.join(_BLOCK_TYPES)}")
        key = call.params.get("idempotencyKey")
        digest = None if key is None else sha256(key.encode()).hexdigest()[:24]
        message_ids = {} if digest is None else self._load_message_ids(session)
        held_prompts = self._held_prompts[session.id]

        def can_respond() -> bool:
            is_busy = session.id in agent.running_tasks
            must_hold = is_busy and agent.scenario.concurrent_prompts == "hold"
            return digest in message_ids or (held_prompts[0] is call and not must_hold)

        held_prompts.append(call)
        try:
            if not can_respond():
                yield Wait(can_respond)
        finally:
            held_prompts.remove(call)
        if digest in message_ids:
            return {"messageId": message_ids[digest]}
        turn, steps = agent.prepare_turn(session, call)
        message_id = turn.insert_prompt(blocks)["messageId"]
        if digest is not None:
            message_ids[digest] = message_id
            session.append_history({"sessionUpdate": _KEY_RECORD, "ids": {digest: message_id}})
        agent.save_session(session)
        agent.send_update(session.id, "user_message", messageId=message_id, content=blocks)
        self._inserted_turns[session.id].append((turn, steps))
        call.after_response.append(lambda: self._start_foreground_work(session))
        return {"messageId": message_id} | call.build_trace_context()

    def cancel_held_prompts(self, session: Session) -> None:
        for call in list(self._held_prompts[session.id]):
            call.task.advance_generator(RequestCancelledError())

    def _load_message_ids(self, session: Session) -> dict[str, str]:
        if session.id not in self._message_ids:
            self._message_ids[session.id] = {
                digest: message_id
                for params in session.read_history(self._agent.script.state)
                if params["update"]["sessionUpdate"] == _KEY_RECORD
                for digest, message_id in params["update"]["ids"].items()
            }
        return self._message_ids[session.id]

    def _start_foreground_work(self, session: Session) -> None:
        if session.id not in self._agent.running_tasks:
            task = self._agent.link.start_task(self._run_inserted_turns(session))
            self._agent.running_tasks[session.id] = task
            task.advance_generator()

    def _run_inserted_turns(self, session: Session) -> TaskGenerator[None]:
        """Turns that were inserted while one ran share its `idle`."""
        agent, turns = self._agent, self._inserted_turns[session.id]
        agent.report_state(session, "running")
        outcome: Message = {"stopReason": "end_turn"}
        try:
            while turns and outcome["stopReason"] == "end_turn":
                outcome["stopReason"] = yield from agent.run_turn(*turns.popleft())
        except (RpcError, OSError, ValueError) as error:
            error_object = jsonrpc.build_error(None, _to_rpc_error(error))["error"]
            outcome = {"stopReason": "error", "error": error_object}
        turns.clear()
        del agent.running_tasks[session.id]
        agent.report_state(session, "idle", **outcome)


def _to_rpc_error(error: Exception) -> RpcError:
    if isinstance(error, RpcError):
        return error
    return RpcError(jsonrpc.INTERNAL_ERROR, data={"details": str(error)})
