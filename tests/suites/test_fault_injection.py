"""Property: a hang, an exit or an error at any request of a run gives a finding about it.

A reference run against a conforming subject lists the request positions: the call stack that sends
a request, and how often that stack has sent one before. Each fault is injected once, so it is
intermittent and does not recur in the confirmation, which is the harder condition to report.

By default a seeded sample of the positions is tested. INJECT_ALL_FAULTS=1 tests all of them.
"""

import asyncio
import os
import random
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from acp_conformance.peer import Expect, Peer
from acp_harness.wire.jsonrpc import INTERNAL_ERROR, RpcError, build_error
from tests.suites.agent import runner as agent_runner
from tests.suites.client import runner as client_runner
from tests.suites.client.reference.variants import build_client_command
from tests.suites.clock import JumpingLoop

SAMPLE_SIZE = 8
SHARED_WORK_CASES = {"agent": "test_a_resource_link", "client": "test_ids_of_every_kind"}
"""By side, the case in which to inject a fault outside any case, such as in the handshake."""


class Position(NamedTuple):
    case_name: str | None
    stack: tuple[str, ...]
    count: int


class FaultInjector:
    """Drops the request at `position`, and reacts to it as `fault` says."""

    def __init__(self, fault=None, position=None):
        self.fault, self.position = fault, position
        self.calls_by_position = {}
        self.injected_request = None
        self._counts = Counter()

    def intercept_calls(self, peer, calls):
        for call in calls:
            location = get_call_location()
            self._counts[location] += 1
            self.calls_by_position[position := Position(*location, self._counts[location])] = call
            if position == self.position:
                self._inject_fault(peer, call.request)

    def _inject_fault(self, peer, request):
        self.injected_request, stream = request, peer.transport.stream
        stream.write = lambda data: vars(stream).pop("write")  # Drops one write.
        if self.fault == "error":
            response = build_error(request["id"], RpcError(INTERNAL_ERROR, "injected"))
            asyncio.get_running_loop().call_soon(peer._handle_events, [response])
        elif self.fault == "exit" and peer.subject_side == "agent":
            peer.transport.abort()
        elif self.fault == "exit":
            stream._client.signal(signal.SIGKILL)


def get_call_location():
    """Return the name of the running case, if any, and the suites' frames of the call stack."""
    frame, stack, case_name = sys._getframe(), [], None
    while frame := frame.f_back:
        if "acp_conformance/suites" in (code := frame.f_code).co_filename:
            stack.append(f"{Path(code.co_filename).name}:{frame.f_lineno}")
            case_name = code.co_name if code.co_name.startswith("test_") else case_name
    return case_name, tuple(stack)


def run_with_injector(side, version, injector, case_name=None):
    """Return the violations of one case, or of all, and whether the run had a fatal error."""
    record_sent = Peer._record_sent

    def record_and_intercept(peer, events, writes):
        injector.intercept_calls(peer, calls := record_sent(peer, events, writes))
        return calls

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as name:
        patch.setattr(Peer, "_record_sent", record_and_intercept)
        patch.setattr(asyncio, "new_event_loop", JumpingLoop)
        directory = Path(name).resolve()
        if side == "agent":
            cases = [
                case for case in agent_runner.ALL_CASES if case_name in (None, case.body.__name__)
            ]
            command = agent_runner.build_fake(directory)
            results = [
                agent_runner.run_cases(directory, command, cases=cases, protocol_version=version)
            ]
        else:
            # The preceding case opens the turn that they share.
            names = [case.name for case in client_runner.CASES.values() if version in case.versions]
            selectors = names[: names.index(case_name) + 1][-2:] if case_name else ()
            command = build_client_command("sound", version)
            _, results = client_runner.collect_results(
                directory, command, *selectors, protocol_version=version
            )
    violations = [violation for result in results for violation in result.violations]
    return violations, any(result.fatal_error for result in results)


@pytest.fixture(scope="module", params=["agent-1", "agent-2", "client-1", "client-2"])
def reference_run(request):
    """The side, the version, and the reference call at each position."""
    side, version = request.param.split("-")
    injector = FaultInjector()
    assert run_with_injector(side, int(version), injector) == ([], False)
    calls = injector.calls_by_position
    return side, int(version), {key: calls[key] for key in calls if key.case_name or key.count == 1}


def is_fault(side, fault, call):
    """A client may refuse, or wait for its user. A failing request may get any error."""
    if fault == "error":
        is_model_error = call.method == "session/prompt" and call.expect is Expect.ANY_RESPONSE
        return side == "agent" and call.ok and not is_model_error
    return call.expect is not Expect.NOTHING or side == "agent"


def is_reported(request, violations):
    cited = (
        transcript[i].message for finding, transcript, _ in violations for i in finding.entries
    )
    return any(message is request for message in cited)


@pytest.mark.timeout(3600 if os.environ.get("INJECT_ALL_FAULTS") else 300)
def test_every_injected_fault_is_reported(reference_run):
    side, version, calls = reference_run
    injections = sorted(
        (
            (fault, position)
            for position, call in calls.items()
            for fault in ("hang", "exit", "error")
            if is_fault(side, fault, call)
        ),
        key=str,
    )
    assert len(injections) > 60
    if not os.environ.get("INJECT_ALL_FAULTS"):
        injections = random.Random(version).sample(injections, SAMPLE_SIZE)
    missed, reached_count = [], 0
    for fault, position in injections:
        injector, case_name = FaultInjector(fault, position), position.case_name
        violations, is_fatal = run_with_injector(
            side, version, injector, case_name or SHARED_WORK_CASES[side]
        )
        # A case that runs alone does not pass every position that it passes beside others.
        if request := injector.injected_request:
            reached_count += 1
            if not (is_fatal or is_reported(request, violations)):
                missed.append((fault, request["method"], position))
    assert missed == []
    assert reached_count >= len(injections) / 2
