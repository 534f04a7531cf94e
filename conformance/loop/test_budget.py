"""Turns and dollars, within a run and across `resume`."""

import signal
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from acp_harness.loop.policy.budget import Budget, format_dollars, parse_reported_cost
from conformance.loop.fake_backend import (
    end_turn,
    fail_turn,
    fail_with_rate_limit,
    finish,
    hang,
    report_cost,
    schedule_step,
    send_signal_to_self,
    send_text,
    send_thought,
    send_update,
    spend_dollars,
)
from conformance.loop.workspace_fixture import LoopWorkspace

covers = pytest.mark.covers
working = send_text("Working.")
cents = st.integers(1, 300).map(lambda count: Decimal(count) / 100)


@covers("B-1", "S-3", "R-2")
@settings(max_examples=8)
@given(limit=st.integers(1, 12))
def test_no_turn_exceeds_max_turns(limit):
    with LoopWorkspace(CURSORLOOP_MAX_TURNS=str(limit), CURSORLOOP_MAX_IDLE_TURNS="0") as workspace:
        assert workspace.run_plan(fail_turn(), working).reason == "max_turns"
        assert (len(workspace.agent.sent), workspace.meta["turns_spent"]) == (limit + 1, limit)
        assert workspace.resume_run().reason == "max_turns"
        assert len(workspace.agent.opened) == 1


@covers("B-2", "B-3", "B-6", "S-4", "S-13", "X-1", "X-2")
@settings(max_examples=15)
@given(
    price=cents, turns=st.integers(1, 5), spare=st.sampled_from([0, 0.5]), reported=st.booleans()
)
@example(price=Decimal("0.1"), turns=3, spare=0, reported=True)
@example(price=Decimal("0.1"), turns=3, spare=0, reported=False)
@example(price=Decimal(2), turns=2, spare=0.5, reported=True)
def test_turn_count_fits_dollar_cap(price, turns, spare, reported):
    with LoopWorkspace(CURSORLOOP_MAX_DOLLARS=str(price * (turns + Decimal(spare)))) as workspace:
        workspace.env["CURSORLOOP_TURN_COST"] = "" if reported else str(price)
        workspace.env["CURSORLOOP_MAX_IDLE_TURNS"] = "0"
        assert (
            workspace.run_plan([working, spend_dollars(price, reported=reported)]).reason
            == "max_dollars"
        )
        assert (len(workspace.agent.sent), workspace.meta["dollars_spent"]) == (
            turns,
            float(price * turns),
        )


@covers("B-2")
@given(st.lists(st.lists(cents, min_size=1, max_size=4), min_size=1, max_size=3))
def test_a_lower_report_is_a_restarted_counter(sessions):
    budget = Budget(None, None)
    for rises in sessions:
        total = 0.0  # Summed in binary, as agents do.
        for rise in [0, *rises]:
            total += float(rise)
            budget.record_session_total(
                parse_reported_cost({"cost": {"amount": total, "currency": "USD"}})
            )
    assert budget.spend == sum(map(sum, sessions))
    assert Decimal(format_dollars(budget.spend)[1:]) == budget.spend


@covers("B-2", "B-4")
@settings(max_examples=10)
@given(
    st.sampled_from(
        [
            report_cost(1, "EUR"),
            report_cost(-1),
            report_cost("1"),
            report_cost(True),
            report_cost(None),
            report_cost(float("nan")),
            report_cost(float("inf")),
            send_update("usage_update", cost=1),
        ]
    )
)
def test_invalid_cost_report_is_ignored(step):
    with LoopWorkspace() as workspace:
        assert workspace.run_plan([working, step], flags="--max-dollars 5").reason == "cost_unknown"


CASES = {
    "B-3 the most expensive turn is the estimate": (
        [[working, spend_dollars(c)] for c in (1, 3, 0.5)],
        "7",
    ),
    "B-3 a resend is part of its turn": (
        [[working, spend_dollars(1), fail_turn()], [working, spend_dollars(1)]],
        "3.5",
    ),
    "B-3 a resend must fit too": ([[working, spend_dollars(2), fail_with_rate_limit()]], "3"),
    "B-3 a first turn that cannot fit": ([working], "1 --turn-cost 1.01"),
    "B-3 the price is the least estimate": ([[working, spend_dollars(0.5)]], "2.4 --turn-cost 2"),
    "B-4 no report": ([working], "5"),
    "B-4 no report but done": ([finish], "5"),
    "B-4 reports that cease": ([[working, spend_dollars(1)], working], "5"),
    "B-4 a late report": ([[working, schedule_step(0.9, spend_dollars(2))]], "5"),
    "B-4 a report too late": ([[working, schedule_step(1.1, spend_dollars(2))]], "5"),
    "B-4 work before a failure": ([[send_thought("Hm."), fail_with_rate_limit()]], "5"),
    "B-4 text before a failure": ([[working, fail_with_rate_limit()]], "5"),
    "B-5 cancelled at the cap": ([[spend_dollars(4.99), spend_dollars(0.01), hang]], "5"),
    "B-5 the true spend": ([[spend_dollars(7), hang]], "5"),
    "B-5 done all the same": ([[spend_dollars(7), *finish]], "5"),
    "B-5 done but cancelled": ([[spend_dollars(7), *finish, end_turn("cancelled")]], "5"),
    "B-5 done but cut off": ([[spend_dollars(7), *finish, end_turn("max_tokens")]], "5"),
    "B-6 a report replaces bookings": (
        [working, working, [report_cost(0.5), *finish]],
        "5 --turn-cost 1",
    ),
    "B-6 a failure is free": (
        [fail_with_rate_limit(0), send_text("\n\nError: ?"), finish],
        "5 --turn-cost 1",
    ),
    "B-6 and leaves the cost known": ([fail_with_rate_limit(0), [spend_dollars(1), *finish]], "5"),
    "B-8 a total that stands still": ([[working, report_cost(2)]], "7"),
    "B-8 and then catches up": ([[working, report_cost(t)] for t in (1, 1, 1.5, 2, 3, 4)], "4"),
    "B-8 an old total before a late one": (
        [[spend_dollars(0), working, schedule_step(0.9, spend_dollars(2))]],
        "5",
    ),
    "B-8 a model without a price": ([[working, report_cost(0)]], "5 --turn-cost 2"),
}


@pytest.mark.parametrize(
    ("scripts", "cap"),
    [pytest.param(*case, id=name, marks=covers(name[:3])) for name, case in CASES.items()],
)
def test_dollar_cap_cases(workspace, snapshot, scripts, cap):
    assert (
        workspace.summarize_run(
            workspace.run_plan(*scripts, flags=f"--max-idle-turns 0 --max-dollars {cap}")
        )
        == snapshot
    )


@covers("B-8")
def test_zero_cost_continues_with_warning(workspace, snapshot):
    assert (
        workspace.run_plan([working, report_cost(0)], flags="--max-dollars 5 --max-turns 3").err
        == snapshot
    )


@covers("B-4", "C-4", "X-1")
def test_resume_sends_nothing_while_cost_is_unknown(workspace, snapshot):
    assert workspace.run_plan(working, flags="--max-dollars 5").reason == "cost_unknown"
    assert (workspace.resume_run().reason, len(workspace.agent.sent)) == ("cost_unknown", 1)
    assert workspace.summarize_run(workspace.resume_run(flags="--turn-cost 2")) == snapshot


@covers("C-4", "X-25")
@pytest.mark.parametrize("source", ["flag", "variable", "file"])
@settings(max_examples=2)
@given(loads_sessions=st.booleans())
def test_resume_restores_cap_from_every_source(source, loads_sessions):
    with LoopWorkspace() as workspace:
        workspace.agent.loads_sessions = loads_sessions
        workspace.write_file(
            "~/.config/cursorloop/config.toml", "" if source == "file" else "max_dollars=99"
        )
        file = workspace.write_file(
            "cursorloop.toml", "max_dollars = 5" if source == "file" else ""
        )
        workspace.env["CURSORLOOP_MAX_DOLLARS"] = "5" if source == "variable" else ""
        flags = "--max-turns 1" + (" --max-dollars 5" if source == "flag" else "")
        workspace.run_plan([working, spend_dollars(1)], flags=flags)
        file.unlink()
        del workspace.env["CURSORLOOP_MAX_DOLLARS"]
        assert workspace.resume_run(flags="--max-turns 2").reason == "max_turns"
        assert workspace.resume_run(flags="--max-turns 99").reason == "max_dollars"
        assert (
            workspace.agent.billed
            == workspace.meta["dollars_spent"]
            == workspace.meta["turns_spent"]
            == 5
        )
        assert workspace.resume_run(flags="--max-dollars 6").reason == "max_dollars"
        assert workspace.agent.billed == 6


@covers("B-7")
@pytest.mark.parametrize("loads_sessions", [True, False])
@pytest.mark.parametrize("abort_method", ["crash", "signal"])
@settings(max_examples=3)
@given(observed=st.sampled_from([None, 0.25, 1]))
def test_interrupted_turn_reserves_estimated_cost(loads_sessions, abort_method, observed):
    with LoopWorkspace() as workspace:
        workspace.agent.loads_sessions = loads_sessions
        aborted_steps = [
            working,
            *([spend_dollars(observed)] if observed else []),
            spend_dollars(1 - (observed or 0), reported=False),
        ]
        if abort_method == "crash":
            workspace.run_until_crash(
                [working, spend_dollars(1)], aborted_steps, flags="--max-dollars 4"
            )
        else:
            workspace.run_plan(
                [working, spend_dollars(1)],
                [*aborted_steps, send_signal_to_self(signal.SIGINT)],
                flags="--max-dollars 4",
            )
        assert workspace.meta["dollars_spent"] == 1 + (observed or 0)
        assert workspace.resume_run([working, spend_dollars(1)]).reason == "max_dollars"
        # A single report for both turns looks like one expensive turn.
        assert workspace.agent.billed == (3 if loads_sessions and observed != 1 else 4)
        assert not loads_sessions or workspace.meta["dollars_spent"] == workspace.agent.billed


@covers("B-6", "B-7")
def test_crashed_turn_is_charged_turn_cost(workspace, snapshot):
    workspace.run_until_crash(working, [working], flags="--max-dollars 3 --turn-cost 1")
    assert workspace.summarize_run(workspace.resume_run(working)) == snapshot


@covers("B-7")
def test_aborted_turn_reserves_cost_beyond_last_report(workspace, snapshot):
    workspace.run_until_crash(
        [working, spend_dollars(1)], [working, spend_dollars(0.25)], flags="--max-dollars 2.5"
    )
    assert workspace.resume_run(working).exit_line == snapshot
