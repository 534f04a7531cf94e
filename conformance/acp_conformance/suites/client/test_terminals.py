"""Terminals. They run `echo`, or a stub of ours that prints what a case tells it."""

import os

from acp_conformance.peer.connection import ONE_RESPONSE
from acp_conformance.suites.client.support.case import case
from acp_conformance.suites.client.support.case_context import ClientContext
from acp_conformance.suites.client.support.terminal import (
    CREATE_RULE,
    get_output,
    prepare_terminal,
    run_terminal,
)
from acp_conformance.suites.client.support.terminal_stub import TEST_VARIABLE
from acp_harness.rules import NONEXISTENT_MARKER
from acp_harness.wire.json_access import get_nested


@case(CREATE_RULE, "schema.empty-result")
async def test_args_env_and_cwd(context: ClientContext) -> None:
    turn = await context.open_turn("terminal")
    (cwd := turn.workspace / "a directory").mkdir(exist_ok=True)
    args, value = ["two words", "$ACP_NO_SUCH", "it's", ""], "a b=c"
    env = [{"name": TEST_VARIABLE, "value": value}]
    async with run_terminal(turn, args=args, env=env, cwd=str(cwd)) as terminal:
        entries = terminal.creation.index, terminal.creation.response_index
        for name, expected in {"args": args, "env": value, "cwd": os.path.realpath(cwd)}.items():
            if (actual := terminal.start_info[name]) != expected:
                texts = f"the command to get the {name} {expected!r}", repr(actual)
                turn.report_violation(CREATE_RULE, *texts, *entries, clause="parameters")
        await terminal.exit_with(0)


@case(CREATE_RULE)
async def test_a_program_with_a_space_in_its_path(context: ClientContext) -> None:
    turn = await context.open_turn("terminal")
    async with run_terminal(turn) as terminal:
        await terminal.exit_with(0)
    async with prepare_terminal(turn, "my tools/command") as terminal:
        with turn.attribute_failure_to(CREATE_RULE, "the program to run, with its path unsplit"):
            call = await terminal.create_terminal()
            has_started = await terminal.wait_for_start()
        turn.assert_rule(has_started, CREATE_RULE, "the program to run", call)
        await terminal.release_terminal()


@case("rpc.survives-errors", "terminal.wait", ONE_RESPONSE, versions=(1,))
async def test_a_missing_program_and_a_shell_line(context: ClientContext) -> None:
    """Agents send both. The client may refuse, but a terminal that it creates has to exit."""
    turn = await context.open_turn("terminal")
    for command in (f"{NONEXISTENT_MARKER}-tool", "echo a && echo b"):
        async with prepare_terminal(turn) as terminal:
            with turn.attribute_failure_to("rpc.survives-errors", f"responses after {command!r}"):
                await terminal.create_terminal(command=command)
                await turn.wait_until_processed()
            if terminal.id:
                expected = f"a response to terminal/wait_for_exit for {command!r}"
                index = terminal.creation.index
                with turn.attribute_failure_to("terminal.wait", expected, index, exercises=False):
                    await terminal.call_method("wait_for_exit")
                await terminal.call_method("output")
            await terminal.release_terminal()


@case("terminal.output")
async def test_output_before_and_after_the_exit(context: ClientContext) -> None:
    turn, rule = await context.open_turn("terminal"), "terminal.output"
    async with run_terminal(turn) as terminal:
        terminal.send_instruction("first\n")
        with turn.attribute_failure_to(rule, expected := "the output so far, while it runs"):
            call = await terminal.poll_output(lambda call: "first" in get_output(call), expected)
        turn.assert_rule(call.ok, rule, expected, call)
        is_running = call.result.get("exitStatus") is None
        turn.assert_rule(is_running, rule, "no exitStatus while it runs", call, "exit-status")
        terminal.send_instruction("last\n")
        await terminal.exit_with(3)
        await terminal.call_method("wait_for_exit")
        with turn.attribute_failure_to(rule, expected := "all output, after the exit"):
            call = await terminal.poll_output(lambda call: "last" in get_output(call), expected)
        turn.assert_rule("firstlast" in get_output(call), rule, expected, call)
        exit_code = get_nested(call.result, "exitStatus", "exitCode")
        turn.assert_rule(exit_code == 3, rule, "the exit code 3", call, "exit-status")


@case("terminal.truncate")
async def test_output_over_the_limit(context: ClientContext) -> None:
    """The byte limit falls inside a character."""
    turn, rule = await context.open_turn("terminal"), "terminal.truncate"
    text, expected = f"start{'界' * 100}end", "the end of the output"
    async with run_terminal(turn, outputByteLimit=64) as terminal:
        terminal.send_instruction(text)
        await terminal.exit_with(0)
        await terminal.call_method("wait_for_exit")
        with turn.attribute_failure_to(rule, expected, clause="limit"):
            call = await terminal.poll_output(
                lambda call: get_output(call).endswith("end") or get_output(call)[:5] == "start",
                expected,
            )
        output = get_output(call)
        turn.assert_rule(set(output) <= set(text), rule, "only whole characters", call)
        turn.assert_rule(output.endswith("end"), rule, expected, call, "limit")
        is_flagged = call.result.get("truncated") is True
        turn.assert_rule(is_flagged, rule, "truncated to be true", call, "flag")


@case("terminal.wait")
async def test_waiting_for_the_exit(context: ClientContext) -> None:
    turn, rule = await context.open_turn("terminal"), "terminal.wait"
    async with run_terminal(turn) as terminal:
        with turn.attribute_failure_to(rule, "other responses during a wait, then its own"):
            wait = terminal.send_request("wait_for_exit")
            await turn.wait_until_processed()
            await terminal.call_method("output")
            turn.assert_rule(not wait.done, rule, "no response while the command runs", wait)
            if not wait.done:
                await terminal.exit_with(3)
                await turn.wait_for_response(wait)
                turn.assert_rule(wait.ok, rule, "a result after the exit", wait)
                exit_code = wait.result.get("exitCode")
                turn.assert_rule(exit_code == 3, rule, "the exit code 3", wait, "exit-status")


@case("terminal.kill")
async def test_killing(context: ClientContext) -> None:
    turn, rule = await context.open_turn("terminal"), "terminal.kill"
    async with run_terminal(turn) as terminal:
        with turn.attribute_failure_to(rule, "the command to exit, and its terminal to remain"):
            call = await terminal.call_method("kill")
            turn.assert_rule(call.ok, rule, "terminal/kill to succeed", call)
            if call.ok:
                await turn.wait_until(lambda: terminal.has_exited, "the exit of a killed command")
                await terminal.call_method("wait_for_exit")
                await terminal.call_method("output")


@case("terminal.release-kills", "error.not-found")
async def test_releasing_a_command_that_runs(context: ClientContext) -> None:
    turn, rule = await context.open_turn("terminal"), "terminal.release-kills"
    async with run_terminal(turn) as terminal:
        with turn.attribute_failure_to(rule, "the command to exit"):
            call = await terminal.call_method("release")
            turn.assert_rule(call.ok, rule, "terminal/release to succeed", call)
            if call.ok:
                await turn.wait_until(lambda: terminal.has_exited, "the exit of a released command")
        turn.is_warning_only = True
        with turn.attribute_failure_to("rpc.survives-errors", "an error for an unknown terminal"):
            await terminal.call_method("output")
            await turn.call_session_method("terminal/output", terminalId=NONEXISTENT_MARKER)
