"""`--record`: proxy between a client and a real agent that records the traffic.

Clients often stop their agent with SIGKILL, so the process that they start is only a supervisor. A
detached worker outlives it and buffers the raw traffic in memory. At the end it sends the recording
to the pytest plugin or writes the redacted cassette.
"""

import os
import re
import shutil
import sys

from acp_fake_agent.options import Options
from acp_fake_agent.record import supervisor
from acp_fake_agent.record.collector import CollectorClient, TimedRecording
from acp_fake_agent.record.ignore_rules import PathFilter
from acp_fake_agent.record.proxy import Proxy
from acp_fake_agent.record.recorder import TranscriptRecorder
from acp_fake_agent.runtime.errors import UsageError
from acp_harness.cassette.format import HEAD


def main(options: Options) -> int:
    """Record one agent process and return its exit status."""
    path = os.path.abspath(options.get("--record") or "")
    if "--fault" in options:
        raise UsageError("--fault cannot be combined with --record; use it with --replay")
    path_filter = PathFilter(options.get_all("--include"), options.get_all("--exclude"))
    try:
        path_filter.validate_patterns()
    except ValueError as error:
        raise UsageError(f"--include or --exclude: {error}") from None
    if collector_directory := options.get("--collector"):
        argv = [options.get("--program") or "agent", *options.get_command()]
        return _record_for_plugin(CollectorClient(collector_directory), argv, path_filter)
    argv = command = options.get_command()
    secrets: list[str | re.Pattern[str]] = [*options.get_all("--redact")]
    if "--url" in options:
        from acp_fake_agent.remote.relay import build_relay_command, parse_endpoint

        endpoint = parse_endpoint(options)
        argv, command = [endpoint.redacted_url], build_relay_command(options)
        secrets += endpoint.list_secrets()
    if not command:
        raise UsageError("--record needs the agent's command after `--`, such as: -- agent acp")
    if not shutil.which(command[0]):
        raise UsageError(f"{command[0]}: no such program")
    check_output_path(path)
    roots = options.get_roots()
    secrets += map(re.compile, options.get_patterns("--redact-pattern"))

    def record_process(channel: supervisor.SupervisorChannel) -> int:
        recorder = TranscriptRecorder(argv, dict(os.environ), path_filter)
        status = Proxy(command, recorder.environ, recorder).run_agent(channel)
        from acp_fake_agent.record.store import store_standalone

        warnings = store_standalone(
            path,
            recorder.build_recording(),
            roots,
            secrets,
            append="--append" in options,
            keep_personal_data="--keep-personal-data" in options,
        )
        for warning in warnings:
            print(f"acp-fake-agent: {warning}", file=sys.stderr, flush=True)
        return status

    return supervisor.run_detached(record_process)


def _record_for_plugin(collector: CollectorClient, argv: list[str], path_filter: PathFilter) -> int:
    def record_process(channel: supervisor.SupervisorChannel) -> int:
        recorder = TranscriptRecorder(argv, dict(os.environ), path_filter)
        try:
            command = collector.build_command(argv[0], argv[1:])
            proxy = Proxy(command, collector.build_environment(recorder.environ), recorder)
            status = proxy.run_agent(channel, stop_descriptor=collector.fileno())
        except OSError as error:
            status, recorder.failure = 2, f"the agent could not be started: {error}"
            print(f"acp-fake-agent: {recorder.failure}", file=sys.stderr, flush=True)
        channel.release_client(status)
        collector.send_recording(TimedRecording(recorder.build_recording(), recorder.start_time))
        return status

    return supervisor.run_detached(record_process)


def check_output_path(path: str) -> None:
    """Raise `UsageError` before recording if `path` is not writable or is not a cassette."""
    directory = os.path.dirname(os.path.realpath(path))
    os.makedirs(directory, exist_ok=True)
    if not os.access(directory, os.W_OK):
        raise UsageError(f"{directory}: the directory cannot be written to")
    if os.path.isdir(path):
        raise UsageError(f"{path}: --record takes a file, and this is a directory")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            header = file.read(4096)
        if header.strip() and HEAD[1:] not in header:
            raise UsageError(f"{path}: not a cassette, and --record replaces only cassettes")
