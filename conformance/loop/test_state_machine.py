"""For any agent behaviour, the run ends and exceeds no limit."""

import signal
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from acp_harness.backends.interface import Failure, Outcome
from acp_harness.loop.policy.exit_reasons import EXIT_CODES, ExitReason
from acp_harness.loop.policy.plan import parse_plan
from acp_harness.loop.policy.state_machine import ClockSample, LoopStateMachine, Wait
from acp_harness.settings.loop import LoopSettings
from conformance.loop import fake_backend as steps
from conformance.loop.workspace_fixture import LoopWorkspace

TEXTS = [
    *(
        "Working.",
        " ",
        steps.MARKER,
        steps.build_verdict_block(True),
        steps.build_verdict_block(remaining_work=["wait"]),
    ),
    *("\n\nError: RetriableError", "\n\nSlow down"),
]
FAILURES = [Failure(text) for text in ("agent_busy", "RetriableError", "?", "slow down", "billing")]
OUTCOMES = (
    [Outcome("end_turn")] * 5 + [Outcome("cancelled")] + [Outcome(failure=f) for f in FAILURES]
)
MAX_WAIT, TURN_TIMEOUT, STALL_TIMEOUT = 40, 100, 60
MAX_ATTEMPTS_PER_TURN = 1 + 8 + 8 + 2 + 3  # A probe is at least 15 s after the last.


class LoopModel(RuleBasedStateMachine):
    """Drives the state machine like the driver, and tracks the agent's true spend."""

    @initialize(max_turns=st.integers(1, 6), cap=st.integers(1, 9), price=st.none() | st.just(1))
    def start_run(self, max_turns, cap, price):
        flags = {"max_turns": max_turns, "max_dollars": cap, "turn_cost": price}
        flags |= {"max_wait_seconds": MAX_WAIT, "turn_timeout_seconds": TURN_TIMEOUT}
        self.settings = LoopSettings({}, flags | {"stall_timeout_seconds": STALL_TIMEOUT})
        self.machine = LoopStateMachine(self.settings)
        self.plan = parse_plan(b"- [ ] a\n- [ ] b")
        self.now = self.attempts = self.session_total = self.reported = 0
        self.attempt = self.end = None
        self.send_attempt()

    def send_attempt(self):
        self.end = self.machine.check_limits()
        if self.end is None:
            budget = self.machine.budget
            assert self.reported <= budget.spend < budget.cap
            assert budget.spend + budget.estimate <= budget.cap
            assert not budget.has_unknown_cost
            self.attempt, self.sent_at = self.machine.begin_attempt(self.plan, self.now), self.now
            self.last_message_at = self.now
            self.attempts += 1

    def receive_update(self, update):
        self.attempt.handle_updates([update], self.now)
        self.machine.record_cost_reports([update], attempt_open=True)
        self.last_message_at = self.now

    @precondition(lambda self: self.attempt)
    @rule(text=st.sampled_from(TEXTS))
    def receive_text(self, text):
        self.receive_update({"sessionUpdate": "agent_message_chunk", "content": {"text": text}})

    @precondition(lambda self: self.attempt)
    @rule(amount=st.sampled_from([0, 0.5, 1, 3]))
    def receive_cost_report(self, amount):
        self.session_total += amount
        self.reported += Decimal(amount)
        spend_dollars = {"amount": self.session_total, "currency": "USD"}
        self.receive_update({"sessionUpdate": "usage_update", "cost": spend_dollars})
        assert self.machine.must_cancel or self.reported < self.settings.max_dollars

    @precondition(lambda self: self.attempt)
    @rule()
    def tick_item(self):
        self.plan = parse_plan(
            self.plan.text.replace("[ ]", "[x]", 1).encode(), self.plan.required_items
        )

    @precondition(lambda self: self.attempt)
    @rule(seconds=st.sampled_from([1, 45, 59]))
    def advance_time(self, seconds):
        self.now += seconds
        self.machine.check_timeouts(self.attempt, self.now)
        if (
            self.now - self.sent_at >= TURN_TIMEOUT
            or self.now - self.last_message_at >= STALL_TIMEOUT
        ):
            assert self.machine.must_cancel

    @precondition(lambda self: self.attempt)
    @rule(outcome=st.sampled_from(OUTCOMES))
    def receive_outcome(self, outcome):
        cancelled = self.machine.must_cancel
        step = self.machine.finish_attempt(
            self.attempt, outcome, self.plan, ClockSample(self.now)
        ).step
        self.attempt = None
        if isinstance(step, ExitReason):
            assert step.reason != "done" or not self.plan.open_items
            self.end = step
            return
        assert not cancelled
        if isinstance(step, Wait):
            assert 0 < step.seconds <= 300
            self.now += step.seconds
            assert step.cause != "window" or self.now - self.machine.turn.limited_since <= MAX_WAIT
        self.send_attempt()

    @rule(same_session=st.booleans())
    def crash_and_resume(self, same_session):
        turns, saved = self.machine.turn_count, self.machine.budget.to_json()
        self.machine, self.attempt = LoopStateMachine(self.settings), None
        self.machine.turn_count = turns
        self.machine.budget.restore_from_json(saved)
        if not same_session:
            self.machine.budget.restart_counter()
            self.session_total = 0
        self.send_attempt()

    @invariant()
    def check_bounds(self):
        assert self.machine.turn_count <= self.settings.max_turns
        assert self.attempts <= self.machine.turn_count * MAX_ATTEMPTS_PER_TURN
        assert self.machine.budget.spend >= self.reported

    def teardown(self):
        """From any state, an agent that always fails ends the run."""
        while getattr(self, "attempt", None):
            self.receive_outcome(Outcome(failure=FAILURES[self.attempts % 4]))
            self.check_bounds()


TestLoop = LoopModel.TestCase
TestLoop.settings = settings(max_examples=150, stateful_step_count=40)

any_step = st.sampled_from(
    [
        *map(steps.send_text, TEXTS),
        *(
            steps.send_tool_call(),
            steps.tick_items(),
            steps.wait_for_cancel(45),
            steps.hang,
            steps.end_turn("cancelled"),
        ),
        *(steps.fail_turn(failure.text, retry_after=0) for failure in FAILURES),
        steps.send_signal_to_self(signal.SIGTERM),
    ]
)


@pytest.mark.covers("B-1", "B-3", "R-7", "A-3", "E-1", "E-2", "E-4")
@settings(max_examples=40)
@given(st.lists(st.lists(any_step, max_size=4), min_size=1, max_size=8), st.booleans())
def test_arbitrary_runs_end_within_limits(scripts, loads_sessions):
    flags = f"--max-turns 4 --max-dollars 5.5 --max-wait {MAX_WAIT} --turn-timeout {TURN_TIMEOUT}"
    with LoopWorkspace() as workspace:
        workspace.agent.loads_sessions = loads_sessions
        result = workspace.run_plan(
            *([steps.spend_dollars(1), *script] for script in scripts), flags=flags
        )
        if result.code:
            result = workspace.resume_run()
        last = workspace.read_json_lines("audit.jsonl")[-1]
        assert (last["event_type"], EXIT_CODES[last["reason"]]) == ("finished", result.code)
        assert last["turns_spent"] <= 4
        assert last["dollars_spent"] == workspace.agent.billed <= 5.5
        assert result.code or "[ ]" not in workspace.plan.read_text()
        assert not workspace.hooks.parent.exists()
