"""A session with the agent: turns, modes and config options."""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any, Self

from acp_harness.client.agent_proxy import AgentProxy
from acp_harness.client.connection import ResultConverter
from acp_harness.client.errors import ClientClosedError, ProtocolError, UnsupportedError
from acp_harness.client.flow_control import JobFuture
from acp_harness.client.permissions import Permissions
from acp_harness.client.request_params import Prompt, build_content_blocks
from acp_harness.client.results import ConfigOption, JsonView, PromptResult, Update
from acp_harness.client.router import Router
from acp_harness.client.session_receiver import Listener, SessionReceiver
from acp_harness.client.terminals import Terminals
from acp_harness.client.turn_collector import TurnCollector
from acp_harness.protocol import Turn
from acp_harness.protocol.builders import build_prompt_params
from acp_harness.wire.transcript import Message


class Session(SessionReceiver):
    """Created by `Client.new_session`, `load_session` or `resume_session`.

    The prompts of one session run sequentially. Different sessions run concurrently.
    """

    def __init__(
        self,
        agent: AgentProxy,
        router: Router,
        terminals: Terminals,
        id: str,
        roots: tuple[Path, ...],
        permissions: Permissions,
        listener: Listener | None,
    ) -> None:
        super().__init__(agent.connection, id, roots, permissions, listener)
        self.info = JsonView()
        """The result of the request that opened the session."""
        self.last_result: PromptResult | None = None
        """The result of the latest turn, streamed or not."""
        self._agent, self._router, self._terminals = agent, router, terminals
        self._turn_lock = asyncio.Lock()
        self._is_closed = False

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    async def prompt(
        self, prompt: Prompt, *, timeout: float | None = None, collect: bool = True
    ) -> PromptResult:
        """Run one turn. Cancelling the task or reaching `timeout` sends `session/cancel`.

        With `collect=False` the result has no text or tool calls, and memory use is constant.
        """
        with _TurnScope(self) as scope:
            turn = await self._start_turn(scope, prompt, timeout, collect=collect)
            await turn.wait_for_batch()
            result = self.last_result = self._build_result(turn)
            return result

    async def stream(
        self, prompt: Prompt, *, timeout: float | None = None
    ) -> AsyncGenerator[Update, None]:
        """Run one turn and yield its updates. Afterwards the result is in `last_result`.

        A slow loop applies backpressure to the agent. Leaving the loop early cancels the turn.
        """
        with _TurnScope(self) as scope:
            turn = await self._start_turn(scope, prompt, timeout, stream=True)
            while batch := await turn.wait_for_batch():
                self.callback_queue.enter_current_job()  # The loop body may await another turn.
                for update in batch:
                    yield update
                if turn.is_abandoned:
                    return
                turn.release_batch()
            self.last_result = self._build_result(turn)

    def cancel(self) -> None:
        """Send `session/cancel`, and dismiss the turn's pending requests for user input.

        Returns immediately. The turn then ends with the stop reason `cancelled`.
        """
        if not self.is_cancelling() and not self._is_closed:
            self.send_cancel()

    async def set_mode(self, mode: str) -> None:
        """Switch to `mode`, through the config option if the agent has one."""
        if (option := self.state.find_option("mode")) and mode in option.choices:
            await self.set_config_option(option.id, mode)
            return
        choices = [item.id for item in self.state.modes] or (option.choices if option else [])
        _require_choice("mode", mode, choices)

        def store_mode(_: Any) -> None:
            self.state.mode = mode

        params = {"sessionId": self.id, "modeId": mode}
        await self._call_method("session/set_mode", params, store_mode)

    async def set_model(self, model: str) -> None:
        """Set the config option that selects the model."""
        if not (option := self.state.find_option("model")):
            raise UnsupportedError("the agent offers no choice of model")
        await self.set_config_option(option.id, model)

    async def set_config_option(self, id: str, value: str | bool) -> list[ConfigOption]:
        """Set one of `state.config_options`, and return the updated list."""
        options = {option.id: option for option in self.state.config_options}
        _require_choice("config option", id, list(options))
        _require_choice(id, value, options[id].choices)
        params = self._agent.version.build_set_config_params(self.id, id, value)
        await self._call_method("session/set_config_option", params, self.state.apply_options)
        return self.state.config_options

    async def set_title(self, title: str) -> str:
        """Rename the session, and return the title that the agent stored."""
        self.state.title = await self._agent.set_session_title(self.id, title)
        return self.state.title

    async def close(self) -> None:
        """Call `forget`, send `session/close` if supported, and release the terminals."""
        if self._is_closed:
            return
        self.forget()
        try:
            if self._connection.alive and self._agent.supports_feature("session/close"):
                await self._agent.end_session("session/close", self.id)
        finally:
            for receiver in self.list_subtree():
                self._connection.turn_tracker.remove_session(receiver.id)
                await self._terminals.close(receiver.id)

    def forget(self) -> None:
        """Cancel an open turn and free the client's state for this session, without waiting."""
        self.cancel_open_turn()
        if self._turn and not self._turn.is_abandoned:
            self._turn.set_error(ClientClosedError("the session is closed"))
        self._is_closed = True
        self._router.remove_receiver(self)

    def apply_setup_result(self, result: Any) -> None:
        """Process the result of the request that opens the session. It ends a replay."""
        self.info = JsonView.wrap_value(result)
        self.state.apply_setup_result(self.info)
        for receiver in self.list_subtree():
            receiver.is_replaying = False

    async def _call_method(self, method: str, params: Message, convert: ResultConverter) -> None:
        self._require_open()
        await self._agent.call_method(method, params, convert)

    def _require_open(self) -> None:
        self._connection.require_open()
        if self._is_closed:
            raise ClientClosedError("the session is closed")

    async def _start_turn(
        self,
        scope: "_TurnScope",
        prompt: Prompt,
        timeout: float | None,
        *,
        collect: bool = False,
        stream: bool = False,
    ) -> TurnCollector:
        """Wait for the previous turn, send `prompt`, and register the new turn in `scope`."""
        self._require_open()
        if isinstance(prompt, str):
            params = build_prompt_params(self.id, prompt)
        else:
            params = build_prompt_params(self.id, *build_content_blocks(self._agent, prompt))
            self._agent.validate_request("session/prompt", params)
        deadline = _compute_deadline(timeout)
        connection = self._connection
        await self._acquire_turn_lock(deadline, timeout)
        has_upserts = connection.version.has_upserts
        turn = TurnCollector(
            self._release_session, collect=collect, stream=stream, has_upserts=has_upserts
        )
        try:
            connection.process_arrived_messages()
            self._require_open()
            turn.protocol_turn = connection.start_turn(params, turn)
        except BaseException:
            self._turn_lock.release()
            raise
        self._router.active_receivers.add(self)
        self._turn = scope.turn = turn
        self.last_result = None
        if deadline is not None:
            loop = asyncio.get_running_loop()
            scope.timer = loop.call_at(deadline, self._expire_turn, turn, timeout)
        return turn

    async def _acquire_turn_lock(self, deadline: float | None, timeout: float | None) -> None:
        """Wait for the previous turn to end, so that its text is not attributed to the next."""
        if self._turn and self._turn.consumer_task is asyncio.current_task():
            self._abandon_turn(self._turn)  # The caller left its loop, or would deadlock in it.
        if self.is_cancelling() and deadline is None:
            timeout = self._agent.timeout
            deadline = _compute_deadline(timeout)
        try:
            if deadline is None:  # `timeout_at(None)` costs as much as the rest of this method.
                await self._turn_lock.acquire()
            else:
                async with asyncio.timeout_at(deadline):
                    await self._turn_lock.acquire()
        except TimeoutError:
            raise self._connection.build_timeout_error("end the previous turn", timeout) from None

    def _release_session(self) -> list[JobFuture]:
        """Allow the next turn, and return the callback jobs that the ended one waits for."""
        self._router.active_receivers.remove(self)
        self._turn_lock.release()
        shared_queue = self._connection.flow.shared_queue
        return self.callback_queue.get_pending_futures() + shared_queue.get_pending_futures()

    def _abandon_turn(self, turn: TurnCollector) -> None:
        turn.abandon_turn()
        if turn is self._get_open_turn():
            self.cancel_open_turn()

    def _expire_turn(self, turn: TurnCollector, timeout: float | None) -> None:
        turn.set_error(self._connection.build_timeout_error("end the turn", timeout))

    def _build_result(self, collector: TurnCollector) -> PromptResult:
        """Return the result of an ended turn, or raise its error."""
        version, outcome = self._connection.version, collector.outcome
        if not isinstance(outcome, Turn):
            raise outcome or ClientClosedError("the turn has not ended")
        result, error = version.get_turn_outcome(outcome)
        if error is not None:
            raise self._connection.build_agent_error("session/prompt", error)
        if version.requires_stop_reason and type(result.get("stopReason")) is not str:
            raise ProtocolError("the agent's answer to session/prompt has no stopReason")
        return collector.build_result(result)


class _TurnScope:
    """A caller's wait for one turn. On exit, the turn is cancelled if it is still open."""

    turn: TurnCollector | None = None
    timer: asyncio.TimerHandle | None = None

    def __init__(self, session: Session) -> None:
        self._session = session

    def __enter__(self) -> Self:
        self._waiter = self._session._connection.flow.add_waiter(self._session.callback_queue)
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._session._connection.flow.remove_waiter(self._waiter)
        if self.timer:
            self.timer.cancel()
        if self.turn:
            self._session._abandon_turn(self.turn)


def _compute_deadline(timeout: float | None) -> float | None:
    return None if timeout is None else asyncio.get_running_loop().time() + timeout


def _require_choice(name: str, value: str | bool, choices: list[Any]) -> None:
    if value not in choices:
        raise UnsupportedError(f"the agent offers no {name} {value!r}; it offers {choices}")
