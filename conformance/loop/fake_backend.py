"""An in-process scripted backend, and an event loop with a virtual clock.

An attempt's script is a list of steps. A step is a coroutine function that takes the backend. If it
returns an `Outcome`, the attempt ends with it; otherwise with `end_turn` after the last step.
"""

import asyncio
import json
import os
import selectors
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from acp_harness.backends.interface import BackendError, Failure, Outcome

MARKER = "CURSORLOOP_TASK_FULLY_COMPLETE"
MAX_ATTEMPTS = 200


class VirtualTimeEventLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock jumps to the next timer when nothing else is ready."""

    def __init__(self):
        self.now = 0.0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if not (ready := super().select(0)):
                    assert timeout is not None, "the run would hang"
                    loop.now += timeout
                return ready

        super().__init__(Selector())

    def time(self):
        return self.now


class SentPrompt(NamedTuple):
    at: float
    prompt: str


class FakeBackend:
    """Both the backend and its one conversation. The last script repeats."""

    def __init__(self, workspace):
        self.directory = workspace
        self.scripts = [[send_text("Working.")]]
        self.handshake_steps = []
        self.loads_sessions = self.may_report_cost = True
        self.session_id = None
        self.total = self.billed = Decimal(0)  # Of this session, and of all.
        self.opened, self.sent, self.cancels, self.permission_responses = [], [], [], []
        self.closed_at = None

    def set_scripts(self, *scripts):
        self.scripts = [script if isinstance(script, list) else [script] for script in scripts]

    @property
    def prompt_intervals(self):
        """The seconds from each attempt to the next."""
        times = [sent.at for sent in self.sent]
        return [round(later - earlier, 6) for earlier, later in pairwise(times)]

    async def open_conversation(self, *, model=None, resume=None):
        self.opened.append((model, resume))
        self.cancelled = asyncio.Event()
        for run_step in self.handshake_steps:
            if outcome := await run_step(self):
                raise BackendError(outcome.failure)
        self.resumed = bool(resume and self.loads_sessions)
        if not self.resumed:  # Like an agent that numbers its sessions anew in each process.
            self.session_id, self.total = "session-1", Decimal(0)
        return self

    async def send_prompt(self, prompt, listener, permit):
        assert len(self.sent) < MAX_ATTEMPTS, "the run does not end"
        self.sent.append(SentPrompt(get_time(), prompt))
        self.listener, self.permit, self.cancelled = listener, permit, asyncio.Event()
        for run_step in self.scripts.pop(0) if len(self.scripts) > 1 else self.scripts[0]:
            if outcome := await run_step(self):
                return outcome
        return Outcome("end_turn")

    def cancel_turn(self):
        if not self.cancelled.is_set():
            self.cancels.append(get_time())
            self.cancelled.set()

    async def close(self):
        self.closed_at = get_time()


def get_time():
    return round(asyncio.get_running_loop().time(), 6)


def send_update(kind, **fields):
    return lambda agent: agent.listener([{"sessionUpdate": kind} | fields])


def send_text(text):
    return send_update("agent_message_chunk", content={"type": "text", "text": text})


def send_thought(text):
    return send_update("agent_thought_chunk", content={"type": "text", "text": text})


def send_tool_call(**fields):
    return send_update("tool_call", toolCallId="t", title="A tool", **fields)


def send_keepalive(agent):
    return agent.listener([])


def build_verdict_block(complete=False, **fields):
    return f"```cursorloop-verdict\n{json.dumps({'complete': complete} | fields)}\n```"


def send_verdict(complete=False, **fields):
    return send_text(build_verdict_block(complete, **fields))


def report_cost(amount, currency="USD"):
    return send_update(
        "usage_update", used=1, size=9, cost={"amount": amount, "currency": currency}
    )


def spend_dollars(amount, *, reported=True):
    """Return a step that spends `amount` and, if `reported`, sends the session total."""

    async def run_step(agent):
        agent.total += Decimal(str(amount))
        agent.billed += Decimal(str(amount))
        if reported:
            await report_cost(float(agent.total))(agent)

    return run_step


def call_function(action):
    async def run_step(agent):
        action()

    return run_step


def tick_items(count=1):
    """Return a step that ticks the first `count` open boxes."""

    async def run_step(agent):
        plan = agent.directory / "plan.md"
        plan.write_text(plan.read_text().replace("[ ]", "[x]", count))

    return run_step


def edit_file(name, content):
    """Return a step that writes a file and reports the tool call."""

    async def run_step(agent):
        (agent.directory / name).write_text(content)
        await send_tool_call(rawInput={"path": name, "content": content})(agent)

    return run_step


def wait_for_cancel(seconds):
    """Return a step that is silent for `seconds`, or until the attempt is cancelled."""

    async def run_step(agent):
        with suppress(TimeoutError):
            await asyncio.wait_for(agent.cancelled.wait(), seconds)
            return Outcome("cancelled")

    return run_step


def schedule_step(seconds, run_step):
    """Return a step that runs `run_step` after `seconds`, even if the attempt has ended."""

    async def start_task(agent):
        async def run_after_delay():
            await asyncio.sleep(seconds)
            await run_step(agent)

        agent.background = asyncio.create_task(run_after_delay())

    return start_task


def request_permission(*kinds):
    async def run_step(agent):
        options = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in kinds]
        agent.permission_responses.append(await agent.permit({"options": options}))

    return run_step


def send_signal_to_self(number):
    async def run_step(agent):
        os.kill(os.getpid(), number)
        await asyncio.sleep(0.001)

    return run_step


def end_turn(stop_reason="end_turn", **fields):
    async def run_step(agent):
        return Outcome(stop_reason, **fields)

    return run_step


def fail_turn(text="It broke.", **fields):
    return end_turn(None, failure=Failure(text, **fields))


def fail_with_rate_limit(retry_after=None):
    return fail_turn("Too many requests", retry_after=retry_after)


hang = wait_for_cancel(10**7)
finish = [tick_items(99), send_verdict(True, summary="All three are done.")]
