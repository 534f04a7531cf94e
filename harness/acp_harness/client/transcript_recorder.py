"""Passes the events of one connection to the checker and, optionally, into a transcript."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

from acp_harness.cassette.redact import Redactor
from acp_harness.protocol.transports import TransportKind
from acp_harness.rules import Checker, Finding
from acp_harness.rules.common.remote import adapt_finding
from acp_harness.transport.chunk_batches import ChunkBatch, expand_batches
from acp_harness.wire.transcript import Entry, Event, Side, Transcript

log = logging.getLogger("acp_harness.client")


class TranscriptRecorder:
    """Receives each event in order. `findings` and `transcript` are redacted with `redactor`."""

    def __init__(self, redactor: Redactor, *, keep_transcript: bool, check: bool) -> None:
        self.redactor = redactor
        self._keep_transcript = keep_transcript
        self._check = check
        self.clear_events()

    def clear_events(self, transport: TransportKind = "stdio") -> None:
        """Discard all events, for a new connection on `transport`."""
        self._transport = transport
        self._checker = Checker() if self._check else None
        self._entries: Transcript = []
        self._start_time = time.monotonic()

    def record_event(self, sender: Side, event: Event) -> None:
        """Record one event."""
        self.record_events(sender, (event,))

    def record_events(self, sender: Side, events: Sequence[Event | ChunkBatch]) -> list[bool]:
        """Record the events of one read. Return for each whether it is known as a valid update."""
        elapsed = time.monotonic() - self._start_time
        if self._keep_transcript:
            self._entries += [Entry(sender, event, elapsed) for event in expand_batches(events)]
        if not (checker := self._checker):
            return [False] * len(events)
        are_valid_updates = []
        for event in events:
            try:
                if not isinstance(event, ChunkBatch):
                    is_valid = checker.feed_event(sender, event, elapsed)
                elif not (is_valid := checker.skip_repeated_chunks(len(event.texts))):
                    for message in event.iter_messages():
                        checker.feed_event(sender, message, elapsed)
            except Exception:  # A bug in the checker must not fail the user's turn.
                log.exception("the checker failed on a message")
                is_valid = False
            are_valid_updates.append(is_valid)
        return are_valid_updates

    def run_final_checks(self) -> None:
        """Run the checks that require the complete transcript."""
        if self._checker:
            self._checker.finish()

    @property
    def findings(self) -> list[Finding]:
        """The rule violations so far."""
        redact = self.redactor.redact_text
        return [
            replace(finding, expected=redact(finding.expected), got=redact(finding.got))
            for original in (self._checker.findings if self._checker else ())
            if (finding := adapt_finding(original, self._transport))
        ]

    @property
    def transcript(self) -> Transcript:
        """The entries so far; empty without `keep_transcript`."""
        return self.redactor.transcript(self._entries)
