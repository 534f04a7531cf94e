"""Performs the actions of a sequence on an agent, and checks the invariants after each."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final

from acp_conformance.peer import Call, Expect
from acp_conformance.peer.connection import Condition
from acp_conformance.peer.errors import ResponseTimeoutError
from acp_conformance.peer.permission_policy import CANCELLED_OUTCOME, select_option
from acp_conformance.suites.agent.sequences import invariants
from acp_conformance.suites.agent.sequences.invariants import HONOURED, INDEPENDENT, USABLE
from acp_conformance.suites.agent.sequences.model import (
    BLOCKED,
    CLOSED,
    IDLE,
    STREAMING,
    TABLE,
    SessionModel,
    TaggedTurn,
    Tags,
)
from acp_conformance.suites.agent.support.actions import (
    build_touch_step,
    check_cancelled,
    list_sessions,
    wait_for_model_reply,
)
from acp_conformance.suites.agent.support.case_connection import PROMPT, AgentConnection
from acp_conformance.suites.agent.support.case_context import AgentContext
from acp_conformance.suites.agent.support.session import Exchange, Step
from acp_conformance.suites.agent.support.session_setup import build_setup_params
from acp_conformance.suites.sequences import Action, ActionSequence
from acp_fake_agent import cues
from acp_harness.client.results import ConfigOption

_CLOSE: Final = "session/close"
_RESUME: Final = "session/resume"
_SET_OPTION: Final = "session/set_config_option"
_CONCURRENT_RESPONSE: Final = "a response while another session has an open turn"


async def run_sequence(
    context: AgentContext, sequence: ActionSequence, agent: AgentConnection | None = None
) -> None:
    """Run `sequence` in new sessions, by default on the shared process."""
    is_scripted = await context.is_scripted()
    agent = agent or await context.connect_shared()
    executor = SequenceExecutor(context, agent, is_scripted=is_scripted)
    for action in sequence:
        await executor.run_action(action)


class SequenceExecutor:
    """Skips an action that the agent does not advertise, or that the session's state forbids."""

    def __init__(self, context: AgentContext, agent: AgentConnection, *, is_scripted: bool) -> None:
        self._context, self._agent, self._is_scripted = context, agent, is_scripted
        self._models: dict[str, SessionModel] = {}
        self._states = TABLE.create_states()
        self._checked_index = agent.next_index
        self._handlers: dict[str, Callable[[SessionModel], Awaitable[None]]] = {
            "prompt": self._run_plain_turns,
            "abort": self._abort_turn,
            "stream": self._start_streaming_turn,
            "tool": self._start_tool_turn,
            "approve": partial(self._answer_permission, is_allowed=True),
            "reject": partial(self._answer_permission, is_allowed=False),
            "cancel": self._cancel_session,
            "close": self._close_session,
            "load": partial(self._restore_session, replays=True),
            "resume": partial(self._restore_session, replays=False),
            "configure": self._change_option,
        }

    async def run_action(self, action: Action) -> None:
        """Perform `action`, and check the invariants once the agent has processed it."""
        agent, models = self._agent, self._models
        if not TABLE.is_enabled(action, self._states):
            return
        if action.verb == "new":
            session = await self._context.open_session(agent)
            models[action.target] = SessionModel(
                action.target, session, last_call_index=session.setup.index
            )
        elif action.verb == "prompt-all":
            await self._run_plain_turns(*(each for each in models.values() if each.state == IDLE))
        elif action.target:
            await self._handlers[action.verb](models[action.target])
        elif agent.supports_feature("session/list"):
            await list_sessions(agent, cwd=str(agent.cwd))
            agent.exercised.add("list.succeeds")
        await agent.wait_until_processed()
        for model in models.values():
            if model.has_open_turn:
                invariants.check_turn_is_open(model, models.get(action.target))
            invariants.check_unapproved_commands(model)
            self._states[model.name] = model.state
        invariants.check_routing(models.values(), self._checked_index)
        self._checked_index = agent.next_index

    async def _start_turn(
        self, model: SessionModel, tags: Tags, *steps: Step, **options: Any
    ) -> TaggedTurn:
        text = f"{tags.prompt}\n{cues.prompt(*steps)}"
        turn = await model.session.start_turn(*steps, text=text, **options)
        model.last_call_index = turn.call.index
        model.turns.append(TaggedTurn(turn, tags))
        return model.turns[-1]

    async def _run_plain_turns(self, *models: SessionModel) -> None:
        previous_indexes = [model.last_call_index for model in models]
        for model in models:
            await self._start_turn(model, tags := Tags(), {"say": tags.reply})
        for model, previous_index in zip(models, previous_indexes, strict=True):
            await self._wait_for_turn(model, cause_index=previous_index)
            tagged = model.turns[-1]
            expects_reply = self._expects_reply(model)
            if expects_reply and tagged.turn.stop_reason == "end_turn":
                await self._wait_for_late_reply(tagged)
            invariants.check_plain_turn(
                model,
                tagged,
                previous_index,
                is_scripted=self._is_scripted,
                expects_reply=expects_reply,
            )

    def _expects_reply(self, model: SessionModel) -> bool:
        """Return whether the latest turn has to contain its cued reply.

        The mock model gives another reply if the agent has rewritten the cue. A real model may
        give any, but one that has followed an earlier cue is not expected to send nothing.
        """
        pool, tagged = self._context.pool, model.turns[-1]
        if not self._is_scripted:
            is_empty = not tagged.turn.get_text() and tagged.turn.stop_reason == "end_turn"
            return is_empty and any(earlier.is_completed for earlier in model.turns)
        is_mocked = pool.mock and not pool.config.free_prompts
        if is_mocked and tagged.turn.get_text():
            return pool.count_model_replies(tagged.tags.reply) > 0
        return True

    async def _wait_for_late_reply(self, tagged: TaggedTurn) -> None:
        await self._agent.wait_optional(lambda: tagged.has_reply(is_scripted=self._is_scripted))

    async def _abort_turn(self, model: SessionModel) -> None:
        """The agent may finish before it reads the cancel, so only an error is a violation."""
        tagged = await self._start_turn(model, tags := Tags(), {"say": tags.reply}, cancel=True)
        model.last_call_index += 1
        await self._wait_for_turn(model)
        if not tagged.turn.has_succeeded:
            self._check_cancelled(model, "cancel.stop-reason")

    async def _start_streaming_turn(self, model: SessionModel) -> None:
        tags, count_replies = Tags(), self._context.pool.count_model_replies
        steps: list[Step] = [{"say": tags.reply}, {"stream": 200}, *["stall"] * self._is_scripted]
        tagged = await self._start_turn(model, tags, *steps)
        turn = tagged.turn

        def has_output() -> bool:
            if self._is_scripted:
                return tags.reply in turn.get_text()
            return bool(turn.get_updates("agent_message_chunk", "agent_thought_chunk"))

        await self._wait_for_turn(model, lambda: has_output() or count_replies(tags.reply))
        await wait_for_model_reply(turn, tags.reply, has_output)
        if not turn.has_ended:
            model.state, tagged.is_endless = STREAMING, self._is_scripted

    async def _start_tool_turn(self, model: SessionModel) -> None:
        tags, session = Tags(), model.session
        marker_file = session.workspace / tags.file_name
        session.on_permission = session.hold_permission
        tagged = await self._start_turn(
            model, tags, build_touch_step(marker_file), {"say": tags.reply}
        )
        await self._wait_for_turn(model, lambda: session.held_requests)
        session.on_permission = session.reject_permission
        if tagged.turn.has_ended:
            session.cancel_permission_requests()
            self._context.skip_rules("the agent requested no permission", HONOURED)
            return
        model.state, tagged.is_endless = BLOCKED, self._is_scripted
        if len(tagged.turn.tool_calls) <= 1:  # Another tool may have created the file.
            tagged.marker_file = marker_file
            model.unapproved_turns.append(tagged)

    async def _answer_permission(self, model: SessionModel, *, is_allowed: bool) -> None:
        agent, session, tagged = self._agent, model.session, model.turns[-1]
        approvals: list[bool] = []

        def select_outcome(request: dict[str, Any]) -> dict[str, Any]:
            decide = session.allow_permission if is_allowed else session.reject_permission
            outcome = decide(request)
            approvals.append(outcome == select_option(request, "allow_once") != CANCELLED_OUTCOME)
            return outcome

        answer_index, session.on_permission = agent.next_index, select_outcome
        if not is_allowed:
            tagged.turn.call.expect = Expect.RESULT_OR_REFUSAL
        while session.held_requests:
            request = session.held_requests.pop(0)
            agent.peer.send_response(request["id"], select_outcome(request))
        model.state = IDLE
        await self._wait_for_turn(model)
        session.on_permission = session.reject_permission
        is_other_tool = len(tagged.turn.tool_calls) > 1
        if tagged in model.unapproved_turns and (any(approvals) or is_other_tool):
            model.unapproved_turns.remove(tagged)
        if all(approvals):
            invariants.check_approved_command(model, answer_index)

    async def _cancel_session(self, model: SessionModel) -> None:
        model.last_call_index = model.session.cancel_turn()
        if model.has_open_turn:
            await self._wait_for_cancelled_turn(model, "cancel.stop-reason")
        model.state = IDLE

    async def _close_session(self, model: SessionModel) -> None:
        if not self._agent.supports_feature(_CLOSE):
            return
        call = model.session.send_request(_CLOSE)
        model.session.cancel_permission_requests()
        if (await self._wait_for_call(model, call)).ok:
            if model.has_open_turn:
                await self._wait_for_cancelled_turn(model, "close.cancels")
            model.state = CLOSED
        else:
            model.is_undefined = True
            await self._cancel_session(model)

    async def _wait_for_cancelled_turn(self, model: SessionModel, rule: str) -> None:
        cause_index = model.last_call_index
        expected = f"the turn's end after {invariants.get_method(self._agent, cause_index)}"
        timeout_rule = "cancel.stops-work" if rule == "cancel.stop-reason" else rule
        tagged = model.turns[-1]
        with self._agent.attribute_failure_to(
            timeout_rule, expected, cause_index, exercises=tagged.is_endless
        ):
            await tagged.turn.wait_for_end()
        if model.state == STREAMING and tagged.is_endless:  # The checker covers `BLOCKED`.
            self._check_cancelled(model, rule)

    def _check_cancelled(self, model: SessionModel, rule: str) -> None:
        tagged = model.turns[-1]
        check_cancelled(tagged.turn, rule, model.last_call_index, is_certain=tagged.is_endless)

    async def _restore_session(self, model: SessionModel, *, replays: bool) -> None:
        """An agent may refuse an active session, and need not store one without a turn."""
        agent, session, protocol = self._agent, model.session, self._agent.protocol
        method = protocol.load_method if replays else _RESUME
        if not agent.supports_feature(method):
            if replays:
                self._context.mark_not_applicable(
                    agent.describe_unsupported(method), invariants.HISTORY
                )
            return
        params = build_setup_params(session.cwd, sessionId=session.id)
        params = protocol.build_load_params(session.id, params) if replays else params
        previous_index = model.last_call_index
        call = await self._wait_for_call(
            model, agent.send_request(method, params, Expect.ANY_RESPONSE)
        )
        if model.state == IDLE:
            model.is_undefined |= not (call.ok and protocol.has_upserts)
        elif not call.ok and any(tagged.is_completed for tagged in model.turns):
            expected = f"a result for {method} after {_CLOSE}"
            agent.report_response(USABLE, expected, call, previous_index, clause="restore")
        if call.ok:
            model.state = IDLE
            session.sent_methods.discard(_CLOSE)
        if call.ok and replays:
            await agent.wait_until_processed()
            invariants.check_history(model, call)

    async def _change_option(self, model: SessionModel) -> None:
        """Change the thought level and change it back. Without one, select the current model.

        Another mode may skip permission requests, and another model may not be the mock. An agent
        on a real model has the user's home directory, and might store the value there.
        """
        config = self._context.config
        options = {option.category: option for option in _get_current_options(model)}
        option = options.get("thought_level") or options.get("model")
        if not (config.scripted and option and option.current_value in option.choices):
            return
        choices = option.choices if option.category != "model" or config.free_prompts else []
        value = next((each for each in choices if each != option.current_value), None)
        if value is None:
            await self._set_option(model, option.id, option.current_value)
            return
        others = [
            other
            for other in self._models.values()
            if other is not model
            and other.state != CLOSED
            and _find_value(_get_current_options(other), option.id) != value
        ]
        if (change := await self._set_option(model, option.id, value)).ok:
            for other in others:
                await self._check_option_unchanged(other, change)
            await self._set_option(model, option.id, option.current_value)

    async def _check_option_unchanged(self, model: SessionModel, change: Call) -> None:
        """Setting another option to its current value makes the agent return all options."""
        option_id, value = (change.request["params"][key] for key in ("configId", "value"))
        for probe in _get_current_options(model):
            if probe.id != option_id and probe.current_value in probe.choices:
                call = await self._set_option(model, probe.id, probe.current_value)
                options = ConfigOption.wrap_all(call.result.get("configOptions"))
                if _find_value(options, option_id) == value:
                    self._agent.report_violation(
                        INDEPENDENT,
                        f"no change in session {model.name} after {_SET_OPTION} for another",
                        f"the option {option_id!r} at the other session's value {value!r}",
                        *(change.index, call.index, call.response_index),
                        clause="config",
                    )
                return

    async def _set_option(self, model: SessionModel, option_id: str, value: Any) -> Call:
        params = self._agent.protocol.build_set_config_params(model.session.id, option_id, value)
        call = self._agent.send_request(_SET_OPTION, params, Expect.RESULT_OR_REFUSAL)
        return await self._wait_for_call(model, call)

    async def _wait_for_call(self, model: SessionModel, call: Call) -> Call:
        model.last_call_index = call.index
        await self._wait_beside_open_turns(model, call, lambda: call.done)
        return await self._agent.wait_for_response(call)

    async def _wait_for_turn(
        self, model: SessionModel, condition: Condition = lambda: False, cause_index: int = -1
    ) -> None:
        """Wait for `condition`, or for the end of the latest turn."""
        turn = model.turns[-1].turn
        await self._wait_beside_open_turns(model, turn.call, lambda: turn.has_ended or condition())
        if cause_index < 0 or not self._is_scripted:
            await turn.wait_until(condition)
            return
        method = invariants.get_method(self._agent, cause_index)
        expected = f"a completed turn for {PROMPT} after {method}"
        clause = "unconfirmed" if model.is_undefined else ""
        with self._agent.attribute_failure_to(USABLE, expected, cause_index, clause=clause):
            await turn.wait_until(condition)

    async def _wait_beside_open_turns(
        self, model: SessionModel, call: Call, condition: Condition
    ) -> None:
        """If `condition` times out beside other sessions' turns, cancel them and wait again.

        That distinguishes an agent that runs one turn at a time, which only warns, from a hang.
        A prompt that stays silent on a real model only warns too: the model may be rate limited.
        """
        agent, timeouts = self._agent, self._agent.timeouts
        others = [
            other for other in self._models.values() if other is not model and other.has_open_turn
        ]
        if not others:
            return
        timeout = timeouts.get_timeout(_CONCURRENT_RESPONSE)
        if await agent.wait_optional(condition, timeout) or agent.peer.close_reason:
            return
        for other in others:
            await self._cancel_session(other)
        has_recovered = await agent.wait_optional(condition, timeout)
        needs_real_model = call.method == PROMPT and not self._is_scripted
        is_unconfirmed = needs_real_model and not (has_recovered or agent.peer.close_reason)
        if (has_recovered or is_unconfirmed) and timeout == timeouts.response:
            timeouts.record_timeout(_CONCURRENT_RESPONSE)
            until = "until" if has_recovered else "nor after"
            agent.report_violation(
                INDEPENDENT,
                _CONCURRENT_RESPONSE,
                f"no progress of {call.method} for {timeout:g} s, {until} that turn was cancelled",
                *(others[0].turns[-1].turn.call.index, call.index),
                clause="blocked",
            )
        if is_unconfirmed:
            reason = f"timed out waiting for {_CONCURRENT_RESPONSE}"
            raise ResponseTimeoutError(reason, _CONCURRENT_RESPONSE)


def _get_current_options(model: SessionModel) -> list[ConfigOption]:
    """Return the options that the agent reported last, in a response or an update."""
    session = model.session
    reports = Exchange(session, session.setup).get_updates("config_option_update", late=True)
    for call in session.agent.calls:
        is_own = call is session.setup or call.request["params"].get("sessionId") == session.id
        if is_own and "configOptions" in call.result:
            reports[call.response_index] = call.result
    return ConfigOption.wrap_all(reports[max(reports)].get("configOptions")) if reports else []


def _find_value(options: list[ConfigOption], option_id: str) -> Any:
    return next((option.current_value for option in options if option.id == option_id), None)
