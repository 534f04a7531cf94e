"""The checker alone: messages a second by kind of stream, and memory over a million updates."""

import resource
import time

from acp_harness.rules import Checker
from tests.bench.measure import measure_interleaved, print_figures
from tests.rules.transcript_builder import TranscriptBuilder

COUNT = 30_000
STREAMS = {
    "text chunks": lambda t, n: t.send_chunk(text=f"word {n}"),
    "chunks of two sessions in turn": lambda t, n: t.send_chunk(session="sz"[n % 2], messageId="m"),
    "tool calls and their updates": lambda t, n: (
        t.send_tool_update(f"t{n - 1}") if n % 2 else t.send_tool_call(f"t{n}")
    ),
}


def create_checker():
    checker = Checker()
    for entry in (
        TranscriptBuilder()
        .start_turn()
        .create_session("z")
        .send_prompt(session="z")
        .send_chunk()
        .entries
    ):
        checker.feed(entry)
    return checker


def build_stream(step, numbers):
    builder = TranscriptBuilder()
    for number in numbers:
        step(builder, number)
    return builder.entries


def measure_rate(entries):
    checker, start = create_checker(), time.process_time()
    for sender, message, *_ in entries:
        checker.feed_event(sender, message)
    assert not checker.findings
    return len(entries) / (time.process_time() - start)


def main():
    checker, peaks = create_checker(), {}
    for block in range(1000):
        numbers = range(block * 1000, (block + 1) * 1000)
        for entry in build_stream(lambda t, n: t.send_chunk(messageId=f"m{n}"), numbers):
            checker.feed(entry)
        if block in (99, 999):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            peaks[f"after {numbers.stop:,} message ids"] = peak
    print_figures("Checker, peak memory", peaks, unit="MB")
    streams = {name: build_stream(step, range(COUNT)) for name, step in STREAMS.items()}
    measures = {
        name: lambda entries=entries: measure_rate(entries) for name, entries in streams.items()
    }
    print_figures(
        "Checker, with validation", measure_interleaved(measures, rounds=3), unit="updates/s"
    )


if __name__ == "__main__":
    main()
