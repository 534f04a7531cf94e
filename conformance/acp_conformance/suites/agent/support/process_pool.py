"""Starts the agent's processes and shares them, because a real agent takes seconds to start."""

import asyncio
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NoReturn, TypeVar

from acp_conformance.peer import Call, Peer
from acp_conformance.peer.client_capabilities import FULL, CapabilityProfile
from acp_conformance.peer.connection import ONE_RESPONSE, has_unreadable_response, limit_level
from acp_conformance.peer.errors import CaseSkippedError, SubjectUnavailableError
from acp_conformance.peer.formatting import describe_response, format_output_tails
from acp_conformance.peer.results import Violation
from acp_conformance.peer.timeouts import TimeoutPolicy
from acp_conformance.run.config import RunConfig
from acp_conformance.run.mock import start_mock_model
from acp_conformance.suites.agent.support.process import AgentProcess
from acp_conformance.suites.agent.support.remote import deny_local_access
from acp_conformance.suites.agent.support.session_masking import SessionMasker
from acp_harness.protocol import VERSIONS, ProtocolVersion
from acp_harness.protocol.builders import build_prompt_params
from acp_harness.rules import Finding, Level
from acp_harness.rules.common.initialization import is_version_echoed
from acp_harness.transport.errors import SpawnError
from acp_harness.transport.remote import open_transport
from acp_harness.transport.remote.endpoint import Endpoint
from acp_harness.wire.json_access import get_integer
from acp_harness.wire.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
)
from acp_harness.wire.transcript import AGENT, Junk, Message

if TYPE_CHECKING:
    from acp_fake_agent.model import Mocked

T = TypeVar("T")

MAX_CONCURRENT_CASES: Final = 12
"""Some agents start a process for each session."""
STARTUP_LOAD_FACTOR: Final = 10
"""Later processes start on a busy machine. Their timeout grows by this multiple of the first
process's start-up time."""


class AgentProcessPool:
    """The processes of one run, and the facts about the agent that all cases share."""

    def __init__(self, config: RunConfig, directory: Path) -> None:
        self.config = config
        self.protocol = VERSIONS[config.protocol_version]
        self.timeouts = TimeoutPolicy(config.timeout, config.startup_timeout)
        self.directory = directory.resolve()
        self.shares_files = config.transport == "stdio" or config.shared_files
        self.mock: Mocked | None = None
        self.processes: list[AgentProcess] = []
        self.case_slots = asyncio.Semaphore(MAX_CONCURRENT_CASES)
        self.locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.invalid_session_ids: set[str] = set()
        """Sessions created from invalid params. A listing may repeat those, so it omits them."""
        self.answers_extensions: bool | None = None
        self.unclaimed_violations: list[Violation] = []
        """Violations in work that all cases share: process starts, first session, smoke turn."""
        self.exercised: set[str] = set()
        """The rules that this shared work exercised."""
        self.deferred_error: SubjectUnavailableError | None = None
        """A fatal error that is raised after the cases that it does not affect have run."""
        self._start_slots = asyncio.Semaphore(os.cpu_count() or 1)
        self._named_processes: dict[str, AgentProcess] = {}
        self._jobs: dict[str, asyncio.Future[Any]] = {}
        self._start_error: CaseSkippedError | None = None

    @contextmanager
    def serve_mock_model(self) -> Iterator[None]:
        """Run the mock model during the block, if the configuration asks for it."""
        if not self.config.mock_model:
            yield
            return
        loop = asyncio.get_running_loop()
        with start_mock_model(self.config) as self.mock:
            self.mock.server.on_reply = lambda: loop.call_soon_threadsafe(self.notify_waiters)
            yield

    async def run_once(self, name: str, job: Callable[[], Awaitable[T]]) -> T:
        """Return the result of `job`, which runs only for the first caller with this `name`."""
        if name not in self._jobs:
            self._jobs[name] = asyncio.ensure_future(job())
        result: T = await asyncio.shield(self._jobs[name])
        return result

    async def get_first_process(self) -> AgentProcess:
        """Return the first process. It starts alone, because it may create shared files."""
        return await self.run_once("first process", self._start_first_process)

    async def get_process(self, name: str, profile: CapabilityProfile) -> AgentProcess:
        """Return the initialized process called `name`, and replace it if it is unusable."""
        await self.get_first_process()
        async with self.locks[f"start {name}"]:
            process = self._named_processes.get(name)
            if not process or process.is_retired or process.peer.close_reason:
                process = self._named_processes[name] = await self.start_process(profile)
            return process

    async def start_process(self, profile: CapabilityProfile) -> AgentProcess:
        """Return a new initialized process. A failed start is reported, and tried once more."""
        await self.get_first_process()
        async with self._start_slots:
            if self._start_error:
                raise self._start_error
            failed = await self.spawn_and_initialize(profile)
            if failed.handshake[0].ok:
                return failed
            await failed.close(force=True)
            process = await self.spawn_and_initialize(profile)
        if process.handshake[0].ok:
            self._report_start_failure(failed, "init.response", "a result on every start", "SHOULD")
            return process
        await process.close(force=True)
        reason = f"a second process did not start: {self._describe_start_failure(process)}"
        if profile is FULL:
            expected = "a result in a second process, as in the first"
            self._report_start_failure(process, "init.response", expected, "SHOULD")
            self._start_error = CaseSkippedError(reason, "let several processes run at once")
            raise self._start_error
        await (await self.start_process(FULL)).close()
        rule = "init.any-capabilities" if process.handshake[0].done else ONE_RESPONSE
        expected = f"a result for initialize from a client that advertises {profile.name}"
        self._report_start_failure(process, rule, expected, "MUST")
        raise CaseSkippedError(reason)

    async def spawn_process(self) -> AgentProcess:
        """Return a new process to which nothing has been sent."""
        command = self.mock.command if self.mock else self.config.command
        environment = self.mock.env if self.mock else self.config.build_environment()
        try:
            if self.config.transport == "stdio":
                peer = await Peer.start_process(command, cwd=self.config.cwd, env=environment)
            else:
                peer = Peer(open_transport(self._endpoint))
        except SpawnError as error:
            raise SubjectUnavailableError(str(error)) from None
        cwd = self.create_directory() if self.shares_files else Path(self.config.remote_cwd)
        process = AgentProcess(peer, self.protocol, environment, cwd)
        if not self.shares_files:
            deny_local_access(peer)
        masker = SessionMasker(self.directory, process.is_own_session, self.invalid_session_ids)
        peer.filter_message = masker.mask_message
        self.processes.append(process)
        return process

    @cached_property
    def _endpoint(self) -> Endpoint:
        """Shared by all connections, so that its cookies route them to one backend."""
        return self.config.create_endpoint()

    def require_shared_files(self) -> None:
        """End the case unless the agent sees our files."""
        if not self.shares_files:
            reason = "the case needs a file system that the agent shares"
            raise CaseSkippedError(reason, "run the agent on this machine, and pass --shared-files")

    def create_directory(self) -> Path:
        """Create an empty directory whose parent also belongs to the run."""
        self.require_shared_files()
        directory = Path(tempfile.mkdtemp(prefix="", dir=self.directory), "project")
        directory.mkdir()
        return directory

    def count_model_replies(self, text: str) -> int:
        """Return the number of mock model replies that began with `text`."""
        return self.mock.server.served[text] if self.mock else 0

    def notify_waiters(self) -> None:
        """Make every wait re-evaluate its condition, after a reply of the mock model."""
        for process in self.processes:
            process.peer.notify_waiters()

    async def close(self, *, force: bool = False) -> None:
        """Terminate every process."""
        for job in self._jobs.values():
            job.cancel()
        await asyncio.gather(*self._jobs.values(), return_exceptions=True)
        await asyncio.gather(*(process.close(force=force) for process in self.processes))

    async def _start_first_process(self) -> AgentProcess:
        start_time = time.monotonic()
        process = await self.spawn_and_initialize(FULL)
        call = process.handshake[0]
        if call.code == UNSUPPORTED_VERSION:
            await self._discard_process(process)
            raise self._build_version_error(describe_response(call))
        if call.code in (INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS):
            self.deferred_error = process.build_fatal_error(self._describe_start_failure(process))
            raise CaseSkippedError(self._describe_start_failure(process))
        if not call.ok:
            error = process.build_fatal_error(self._describe_start_failure(process))
            if not _has_sent_json(process):  # A usage message or a login prompt is not ACP traffic.
                await self._discard_process(process)
            raise error
        self.timeouts.startup += int(STARTUP_LOAD_FACTOR * (time.monotonic() - start_time))
        version = call.result.get("protocolVersion")
        if type(version) is int and version != self.protocol.number:
            await self._reject_other_version(process, version)
        if is_version_echoed(call.result):  # The checker reports it. Other findings would follow.
            reason = "the agent selects version 2 but speaks v1"
            raise CaseSkippedError(reason, "answer version 1, or pass --protocol-version 1")
        self._named_processes[FULL.name] = process
        return process

    async def spawn_and_initialize(
        self, profile: CapabilityProfile = FULL, protocol: ProtocolVersion | None = None
    ) -> AgentProcess:
        """Return a new process that was offered `protocol`, whatever its response."""
        process = await self.spawn_process()
        peer, params = process.peer, profile.build_initialize_params(protocol or self.protocol)
        call = peer.send_request("initialize", params)
        process.handshake.append(call)
        await peer.wait_optional(
            lambda: call.done or has_unreadable_response(peer, call), self.timeouts.startup
        )
        # The malformed message may have been something else, with the response right after it.
        if has_unreadable_response(peer, call):
            await peer.wait_optional(lambda: call.done, self.timeouts.optional)
        process.initialize_result = call.result
        return process

    @staticmethod
    def is_version_declined(call: Call) -> bool:
        """Return whether the response to `initialize` selects another version or rejects ours."""
        selected = get_integer(call.result, "protocolVersion")
        is_other = selected not in (None, call.request["params"]["protocolVersion"])
        return is_other or call.code in (UNSUPPORTED_VERSION, INVALID_REQUEST, INVALID_PARAMS)

    def _build_version_error(self, response: str) -> SubjectUnavailableError:
        return SubjectUnavailableError(
            f"the agent does not negotiate ACP version {self.protocol.number}: it answered "
            f"initialize with {response}; select another with --protocol-version"
        )

    def _describe_start_failure(self, process: AgentProcess) -> str:
        call, peer = process.handshake[0], process.peer
        if call.done:
            return f"the agent answered initialize with {describe_response(call)}"
        if has_unreadable_response(peer, call):
            return "the agent's response to initialize is malformed, so no further case could run"
        if peer.close_reason and peer.close_reason != "was stopped":
            return f"before it answered initialize, the agent {peer.close_reason}"
        timeout = f"{self.timeouts.startup:g} s (--startup-timeout)"
        return f"the agent did not answer initialize within {timeout}{format_output_tails(peer)}"

    def _report_start_failure(
        self, process: AgentProcess, rule: str, expected: str, max_level: Level
    ) -> None:
        call = process.handshake[0]
        entries = (call.index, call.response_index) if call.done else (call.index,)
        clause = "timeout" if rule == ONE_RESPONSE else ""
        got = self._describe_start_failure(process)
        version = self.protocol.number
        finding = Finding(rule, AGENT, expected, got, entries, clause=clause, version=version)
        self.unclaimed_violations.append(process.build_violation(limit_level(finding, max_level)))

    async def _reject_other_version(self, process: AgentProcess, version: int) -> NoReturn:
        """Another version is a legal response, unless the agent then speaks ours after all."""

        async def call_method(method: str, params: Any) -> Call:
            call = process.peer.send_request(method, params)
            await process.peer.wait_optional(lambda: call.done, self.timeouts.response)
            return call

        params: Message = {"cwd": str(process.cwd), "mcpServers": []}
        if (
            version > self.protocol.number
            and (setup := await call_method("session/new", params)).ok
        ):
            params = build_prompt_params(setup.result.get("sessionId", ""), "Say hi.")
            if "stopReason" in (await call_method("session/prompt", params)).result:
                raise CaseSkippedError(f"the agent answered initialize with version {version}")
        await self._discard_process(process)
        raise self._build_version_error(f"version {version}")

    async def _discard_process(self, process: AgentProcess) -> None:
        """Terminate `process` and ignore its findings."""
        await process.close(force=True)
        self.processes.remove(process)


def _has_sent_json(process: AgentProcess) -> bool:
    events = (entry.message for entry in process.peer.transcript if entry.sender == AGENT)
    return any(
        isinstance(event, dict) or (isinstance(event, Junk) and b"{" in event.data)
        for event in events
    )
